import numpy as np
import pytest
import safetensors.numpy
from scipy.stats import chisquare

from labelsieve.learners.loading import load_predictor
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.paper.elimination import outplayed
from labelsieve.learners.paper.rule import decide
from labelsieve.learners.paper.steered_model import GAP_FLOOR
from tests.learners.paper.helpers import NO_ROWS, ONE_NUMBER, labelled, ramp, reference_kernel, started, subset

PROBES = np.linspace(-1.5, 1.5, 31, dtype=np.float32)[:, None]
every_strategy = pytest.mark.parametrize("strategy", ["paper-frozen", "paper-gd", "paper-select"])


def steered(strategy, **options):
    return started(strategy, literal=False, width=16, **options)


def stored(arrays):
    return safetensors.numpy.load(safetensors.numpy.save(arrays))


def drive(sampler, events):
    """Label the best 5 of every 20. Returns their serials."""
    asked = []
    for start in range(0, len(events.x), 20):
        answers = subset(events, start + sampler.rank(events.x[start : start + 20], NO_ROWS, limit=5).rows)
        sampler.learn(answers)
        asked += answers.serials.tolist()
    return asked


def stripes(count):
    """Without noise, but too fine for a large ridge."""
    x = np.random.default_rng(0).uniform(-0.02, 0.02, count)
    return labelled(x, np.sin(300 * x) > 0)


def test_each_ratio_is_the_least_factor_at_which_the_papers_rule_asks_given_the_open_requests_and_earlier_picks():
    sampler, labels, pending, ridge = steered("paper-frozen"), ramp(30), np.float32([[0.1], [-0.2]]), 0.25
    sampler.learn(labels)

    def kernel(a, b):
        return reference_kernel(*(np.hstack([x, x * 0 + 1.0]) / np.hypot(x, 1.0) for x in map(np.float64, (a, b))))

    gram = kernel(labels.x, labels.x) + ridge * np.eye(30)
    gaps = np.abs(kernel(PROBES, labels.x) @ np.linalg.solve(gram, labels.y - 0.5)) + GAP_FLOOR
    gamma = np.sqrt(np.linalg.slogdet(gram / ridge)[1] + 2 * np.log(1 / 0.05)) + 1
    seen, left = np.vstack([labels.x, pending]), np.ones(len(PROBES), dtype=bool)
    rows, factors = sampler.rank(PROBES, pending, limit=4)
    assert len(rows) == 4
    for row, factor in zip(rows, factors, strict=True):
        cross = kernel(seen, PROBES)
        widths = np.sqrt(2 - (cross * np.linalg.solve(kernel(seen, seen) + ridge * np.eye(len(seen)), cross)).sum(0))
        means, widths = np.stack([0.5 - gaps, 0.5 + gaps]), np.stack([widths, widths])
        assert decide(means, widths, 1.01 * factor * gamma, slack=0).asks[row]
        assert not decide(means, widths, 0.99 * factor * gamma, slack=0).asks[left].any()
        seen, left[row] = np.vstack([seen, PROBES[row]]), False


@pytest.mark.parametrize("strategy", ["paper-frozen", "paper-select"])
def test_the_scorers_bound_is_under_each_ratio_and_finds_the_boundary(strategy):
    sampler = steered(strategy)
    drive(sampler, ramp(400))
    bounds, (rows, factors) = sampler.predictor().score(PROBES).ratio_bound, sampler.rank(PROBES, NO_ROWS, limit=99)
    assert sorted(rows) == list(range(len(PROBES)))
    assert (bounds[rows] <= factors).all()
    assert abs(PROBES[bounds.argmin()]) < 0.5


def test_a_learner_is_outplayed_only_beyond_chance_and_where_it_disagrees():
    mistakes = np.zeros((3, 1000), dtype=bool)
    mistakes[:, 100:] = np.random.default_rng(0).random(900) < 0.4
    mistakes[1, :5] = mistakes[2, :30] = True
    assert outplayed(mistakes, delta=0.05).tolist() == [False, False, True]


def test_selection_drops_too_small_an_s_and_a_restart_finds_that_again():
    sampler, labels = steered("paper-select"), stripes(400)
    assert max(sampler.status().weights.items(), key=lambda pair: pair[1])[0] == "S=1"
    for start in range(0, 400, 20):
        sampler.learn(subset(labels, slice(start, start + 20)))
    assert sampler.status().eliminations[("S=1", "observed-regret")] == 1
    assert sampler.status().weights["S=1"] == 0 < sampler.status().weights["S=4"]
    sampler.restart(ONE_NUMBER, NO_ROWS, labels)
    assert sampler.status().weights["S=1"] == 0


def test_untimely_labels_judge_no_learner():
    sampler, labels = steered("paper-select"), stripes(400)
    sampler.learn(labels._replace(untimely=labels.serials))
    assert not sampler.status().eliminations


@every_strategy
@pytest.mark.parametrize("serve", ["latest", "random-round"])
def test_a_restored_sampler_continues_exactly(strategy, serve):
    first, second = (steered(strategy, capacity=60, serve=serve) for _ in range(2))
    events = ramp(600)
    drive(first, subset(events, slice(300)))
    second.restore(stored(first.arrays()), ONE_NUMBER, NO_ROWS, subset(events, first.held()))
    assert drive(first, subset(events, slice(300, None))) == drive(second, subset(events, slice(300, None)))
    assert 40 <= len(first.held()) <= 60
    np.testing.assert_equal(first.arrays(), second.arrays())
    np.testing.assert_allclose(*(s.predictor().score(PROBES).probabilities for s in (first, second)), atol=1e-6)


def test_an_eliminated_learner_stays_out_after_a_restore():
    first, second, labels = steered("paper-select"), steered("paper-select"), stripes(400)
    first.learn(labels)
    second.restore(stored(first.arrays()), ONE_NUMBER, NO_ROWS, labels)
    assert first.status() == second.status()
    assert second.status().weights["S=1"] == 0


@every_strategy
def test_asking_changes_nothing_so_there_is_nothing_to_save(strategy):
    sampler = steered(strategy)
    drive(sampler, ramp(100))
    before = sampler.arrays()
    sampler.rank(PROBES, PROBES, limit=5)
    sampler.decided(PROBES, 1000 + np.arange(len(PROBES)))
    np.testing.assert_equal(sampler.arrays(), before)


@every_strategy
def test_it_starts_without_labels_takes_more_than_it_can_hold_and_refuses_a_third_class(strategy):
    sampler = steered(strategy, capacity=50)
    sampler.restore(stored(steered(strategy).arrays()), ONE_NUMBER, NO_ROWS, labelled([], []))
    assert sampler.predictor() is None
    assert len(set(sampler.rank(PROBES, NO_ROWS, limit=3).rows)) == 3
    sampler.learn(labelled([0.5], [0]))
    assert sampler.predictor().score(PROBES).probabilities.shape == (len(PROBES), 1)
    sampler.learn(ramp(80, first_serial=1))
    with pytest.raises(ValueError, match="third"):
        sampler.learn(labelled([0.1], [2], first_serial=99))
    assert sampler.held().tolist() == list(range(31, 81))


@every_strategy
@pytest.mark.parametrize("options", [{"complexity": 0}, {"complexity": 1e9}, {"noise_scale": 0, "complexity": 0}])
def test_extreme_constants_give_finite_ratios_and_scores(strategy, options):
    sampler = steered(strategy, **options)
    drive(sampler, ramp(100))
    assert np.isfinite(sampler.rank(PROBES, NO_ROWS, limit=5).ratios).all()
    assert all(np.isfinite(part).all() for part in sampler.predictor().score(PROBES)[:2])


def test_the_batch_conversion_serves_the_model_that_met_a_uniformly_drawn_label():
    labels_of_served, batches = [], [1, 1, 2, 5]
    for seed in range(200):
        sampler = steered("paper-frozen", seed=seed, serve="random-round")
        for turn, count in enumerate(batches):
            sampler.learn(ramp(count, first_serial=10 * turn))
        labels_of_served.append(len(sampler.predictor().support))
    assert chisquare(np.bincount(labels_of_served)[[1, 2, 4]], 200 * np.array(batches[1:]) / 8).pvalue > 0.01


@every_strategy
def test_a_stored_predictor_scores_alike_and_a_damaged_one_is_refused(strategy):
    sampler = steered(strategy)
    drive(sampler, ramp(100))
    arrays = stored(sampler.predictor().arrays())
    np.testing.assert_equal(load_predictor(arrays, ModelOptions()).score(PROBES), sampler.predictor().score(PROBES))
    filled = {name: array for name, array in arrays.items() if array.size}
    damaged = [{name: array for name, array in arrays.items() if name != lost} for lost in ("spreads", "support")]
    damaged += [arrays | {name: array[:-1]} for name, array in filled.items()]
    damaged += [arrays | {name: array * np.nan} for name, array in filled.items()]
    for broken in damaged:
        with pytest.raises(ValueError, match=r"lack|not finite|fit together"):
            load_predictor(broken, ModelOptions())


@every_strategy
def test_a_state_of_the_literal_form_is_refused_so_that_the_labels_are_fitted_again(strategy):
    literal, labels = started(strategy, horizon=64, steps=1), ramp(20)
    literal.learn(labels)
    with pytest.raises(ValueError, match="literal"):
        steered(strategy).restore(stored(literal.arrays()), ONE_NUMBER, NO_ROWS, labels)
