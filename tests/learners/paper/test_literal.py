import numpy as np
import pytest
import safetensors.numpy
from scipy.stats import chisquare

from labelsieve.learners.loading import load_predictor
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.paper.model import PaperModel
from tests.learners.paper.helpers import (
    NO_ROWS,
    ONE_NUMBER,
    ask,
    drive,
    labelled,
    ramp,
    reference_kernel,
    reference_points,
    started,
    subset,
    teach,
)

PROBES = np.linspace(-1.5, 1.5, 31, dtype=np.float32)[:, None]
QUICK = {"noise_scale": 0.05, "complexity": 0.3, "horizon": 64, "steps": 50, "width": 16}
every_strategy = pytest.mark.parametrize("strategy", ["paper-frozen", "paper-gd", "paper-select"])


def stored(arrays):
    return safetensors.numpy.load(safetensors.numpy.save(arrays))


def test_the_frozen_rule_matches_a_round_by_round_calculation_on_explicit_features():
    events, noise_scale, complexity = ramp(150), 0.1, 0.5
    points = reference_points(events.x.repeat(2), [0, 1] * 150)
    values, vectors = np.linalg.eigh(reference_kernel(points, points))
    features = (vectors * np.sqrt(values.clip(0))).reshape(150, 2, -1)
    z, b, expected = np.eye(300), np.zeros(300), []
    for serial, (phi, label) in enumerate(zip(features, events.y, strict=True)):
        gamma = noise_scale * np.sqrt(np.linalg.slogdet(z)[1] + 2 * np.log(1 / 0.05)) + complexity
        solved = np.linalg.solve(z, phi.T).T
        widths = np.sqrt((phi * solved).sum(axis=1))
        bounds = solved @ b + gamma * widths
        action = bounds.argmax() if serial else 0
        if abs(bounds[action] - 0.5) <= 2 * gamma * widths[action]:
            expected.append(serial)
            z += np.outer(phi[action], phi[action])
            b += (action == label) * phi[action]
    assert 20 < len(expected) < 130
    assert drive(started("paper-frozen", noise_scale=noise_scale, complexity=complexity), events, batch=1) == expected


def test_with_the_full_gamma_true_rewards_lie_within_the_bounds_and_nearly_all_is_asked():
    sampler = started("paper-frozen", complexity=1.5)
    assert len(drive(sampler, ramp(600), batch=50)) == 600
    verdicts, h = sampler.predictor().all_verdicts(PROBES), (0.5 + PROBES[:, 0] / 2).clip(0, 1)
    rewards = np.where(verdicts.actions, h, 1 - h)
    assert (verdicts.upper_bounds - verdicts.thresholds <= rewards).all()
    assert (rewards <= verdicts.upper_bounds).all()


@pytest.mark.parametrize(
    ("strategy", "options"),
    [("paper-frozen", {}), ("paper-gd", {"complexity": 0.3, "width": 16}), ("paper-select", {"horizon": 2})],
)
def test_it_learns_to_skip_the_easy_events_and_predict_them(strategy, options):
    sampler, events = started(strategy, noise_scale=0.05, **options), ramp(1500)
    asked = np.isin(events.serials, drive(sampler, events, batch=50))[-500:]
    distance = np.abs(events.x[-500:, 0])
    assert asked[distance > 1].mean() < 0.2 < 0.6 < asked[distance < 0.1].mean()
    easy = PROBES[np.abs(PROBES[:, 0]) > 0.8]
    assert (sampler.predictor().score(easy).probabilities.argmax(axis=1) == (easy[:, 0] > 0)).all()


@every_strategy
@pytest.mark.parametrize("serve", ["latest", "random-round"])
def test_a_restored_sampler_continues_exactly_with_requests_still_open(strategy, serve):
    first, events = started(strategy, capacity=60, serve=serve, **QUICK), ramp(400)
    drive(first, subset(events, slice(200)), batch=20)
    late = ask(first, subset(events, slice(200, 220)))
    assert len(late.x)
    second = started(strategy, capacity=60, serve=serve, **QUICK)
    second.restore(stored(first.arrays()), ONE_NUMBER, NO_ROWS, subset(events, first.held()))
    asked = []
    for sampler in (first, second):
        teach(sampler, late)
        asked.append(drive(sampler, subset(events, slice(220, None)), batch=20))
    assert asked[0] == asked[1]
    assert first.status() == second.status()
    np.testing.assert_allclose(*(s.predictor().score(PROBES).probabilities for s in (first, second)), atol=1e-3)


@every_strategy
def test_a_sampler_without_labels_has_no_predictor_and_can_be_restored(strategy):
    first, second = started(strategy, **QUICK), started(strategy, **QUICK)
    second.restore(stored(first.arrays()), ONE_NUMBER, NO_ROWS, labelled([], []))
    assert second.predictor() is None
    assert second.rank(PROBES, NO_ROWS, limit=3).rows.tolist() == [0, 1, 2]


@every_strategy
def test_ranking_changes_nothing(strategy):
    sampler = started(strategy, **QUICK)
    drive(sampler, ramp(100), batch=20)
    before = sampler.arrays()
    sampler.rank(PROBES, PROBES, limit=5)
    np.testing.assert_equal(sampler.arrays(), before)


@every_strategy
def test_memory_is_bounded_in_labels_and_in_unanswered_requests(strategy):
    sampler = started(strategy, capacity=50, steps=1, horizon=64)
    drive(sampler, ramp(300), batch=30)
    teach(sampler, ramp(200, first_serial=300))
    ask(sampler, ramp(200, first_serial=500))
    assert 0 < len(sampler.held()) <= 50
    assert sampler.held().min() >= 450
    assert sum(map(len, sampler.predictor().posteriors)) == len(sampler.held())
    assert len(sampler.arrays()["open/serial"]) == 50


def test_a_restart_keeps_each_label_with_the_action_that_asked_for_it():
    sampler, events = started("paper-frozen", **QUICK), ramp(200)
    drive(sampler, events, batch=10)
    before = sampler.predictor().score(PROBES).probabilities
    sampler.restart(ONE_NUMBER, NO_ROWS, subset(events, sampler.held()))
    np.testing.assert_allclose(sampler.predictor().score(PROBES).probabilities, before, atol=1e-4)


def test_one_class_is_always_predicted_and_a_third_is_refused():
    sampler = started("paper-frozen")
    teach(sampler, labelled([0.5], [0]))
    assert sampler.predictor().score(PROBES).probabilities.shape == (len(PROBES), 1)
    with pytest.raises(ValueError, match="third"):
        teach(sampler, labelled([0.1, 0.2], [1, 2], first_serial=1))
    assert sampler.held().tolist() == [0]


def test_the_batch_conversion_serves_the_model_of_a_uniformly_drawn_round():
    labels_of_served, rounds_by_model = [], np.array([1, 2, 5])
    for seed in range(200):
        sampler = started("paper-frozen", seed=seed, serve="random-round")
        for serial, rounds in enumerate(rounds_by_model):
            teach(sampler, labelled([0.1], [0], first_serial=serial))
            sampler.decided(PROBES[:rounds], np.full(rounds, -1))
        labels_of_served.append(len(sampler.predictor().posteriors[0]))
    assert chisquare(np.bincount(labels_of_served)[1:], 200 * rounds_by_model / 8).pvalue > 0.01


@every_strategy
def test_a_stored_predictor_scores_alike_and_a_damaged_one_is_refused(strategy):
    sampler = started(strategy, **QUICK)
    drive(sampler, ramp(100), batch=20)
    arrays = stored(sampler.predictor().arrays())
    loaded = PaperModel.from_arrays(arrays)
    np.testing.assert_allclose(
        loaded.score(PROBES).probabilities, sampler.predictor().score(PROBES).probabilities, atol=1e-4
    )
    damaged = [{name: array for name, array in arrays.items() if name != "counts"}]
    damaged += [arrays | {name: array[:-1]} for name, array in arrays.items()]
    damaged += [arrays | {name: array * np.nan} for name, array in arrays.items()]
    for broken in damaged:
        with pytest.raises(ValueError, match=r"lack|not finite|fit together"):
            load_predictor(broken, ModelOptions())
