"""Each test fires on a real learner whose S or d is too small, and spares one for which they are large enough.

Labels are free of noise, so with `noise_scale=0` a learner's bound is sure to hold if S is at least the true one.
"""

import numpy as np
import pytest
from scipy.stats import chisquare

from labelsieve.learners.options import PaperOptions
from labelsieve.learners.paper.elimination import TESTS, EliminationSums, Grid, chance_lead
from labelsieve.learners.paper.rule import Verdicts
from tests.learners.paper.helpers import (
    NO_ROWS,
    ONE_NUMBER,
    ask,
    drive,
    ramp,
    started,
    subset,
    teach,
    true_complexity,
    two_points,
)

APART = 0.03
SOUND = 10.0


def frozen(complexity, labels):
    learner = started("paper-frozen", complexity=complexity, noise_scale=0)
    teach(learner, labels)
    return learner


def failures_when_first_is_drawn(learners, complexities, events, **options):
    """Who fails each test after `events`, on all of which the first learner is drawn."""
    grid = Grid(np.array(complexities), np.full(len(learners), np.inf))
    evidence, alive = EliminationSums.none(len(learners)), np.ones(len(learners), dtype=bool)
    events = events._replace(serials=10**6 + events.serials)
    for start in range(0, len(events.x), 50):
        batch = subset(events, slice(start, start + 50))
        each = [learner.predictor().all_verdicts(batch.x) for learner in learners]
        verdicts = Verdicts(*map(np.concatenate, zip(*each, strict=True)))
        rivals = evidence.note_rounds(grid, alive, verdicts, np.zeros(len(batch.x), dtype=np.int64))
        for row in np.flatnonzero(verdicts.asks[0]):
            mistaken = verdicts.actions[0, row] != batch.y[row]
            evidence.note_answer(0, rivals[:, row], verdicts.thresholds[0, row], mistaken)
        teach(learners[0], ask(learners[0], batch))
    return dict(zip(TESTS, evidence.failures(grid, PaperOptions(**options)).tolist(), strict=True)), evidence


@pytest.fixture(scope="module")
def function():
    assert true_complexity(APART) < SOUND
    learner = started("paper-frozen", complexity=SOUND, noise_scale=0)
    drive(learner, two_points(1500, APART), batch=100)
    assert not len(learner.rank(np.float32([[APART], [-APART]]), None, limit=2).rows)
    return learner


@pytest.mark.parametrize(("complexity", "fires"), [(1.0, True), (SOUND, False)])
def test_disagreement(function, complexity, fires):
    taught_one_class = frozen(complexity, two_points(200, APART, share=1))
    failed, _ = failures_when_first_is_drawn([taught_one_class, function], [complexity, SOUND], two_points(50, APART))
    assert failed["disagreement"] == [fires, False]


def test_two_sound_learners_that_are_both_sure_agree(function):
    failed, evidence = failures_when_first_is_drawn([function, function], [SOUND, SOUND], two_points(50, APART))
    assert evidence.asks[0] == 0
    assert failed["disagreement"] == [False, False]


@pytest.mark.parametrize(("complexity", "fires"), [(0.25, True), (SOUND, False)])
def test_observed_regret(function, complexity, fires):
    # Whether a learner is still asking when it goes wrong depends on its first labels.
    fired, duels = [], 0
    for seed in range(6):
        learners = [frozen(complexity, two_points(20, APART, seed)), function]
        failed, evidence = failures_when_first_is_drawn(learners, [complexity, SOUND], two_points(150, APART, 9 + seed))
        fired.append(failed["observed-regret"])
        duels += evidence.duels[0, 1]
    assert duels > 100
    assert np.any(fired, axis=0).tolist() == [fires, False]


@pytest.mark.parametrize(("apart", "fires"), [(1e-4, True), (0.3, False)])
def test_label_complexity(apart, fires):
    # No event has P(y | x) near 1/2, so any noise exponent is true, and many asks with a small B cannot be explained.
    assert (true_complexity(apart) > 2) == fires
    learner = frozen(2.0, two_points(2, apart))
    failed, evidence = failures_when_first_is_drawn([learner], [2.0], two_points(700, apart), noise_exponent=6)
    assert evidence.asks[0] > 40
    assert failed["label-complexity"] == [fires]


def test_dimension_drops_a_small_d_and_spares_one_that_bounds_gamma_squared_log_det():
    learner, events = started("paper-frozen", complexity=1.5), ramp(600)
    drive(learner, events, batch=200)
    model, evidence = learner.predictor(), EliminationSums.none(2)
    evidence.learned_squares[:] = learner.arrays()["sums/learned_squares"]
    grid = Grid(np.full(2, 1.5), np.array([16, model.gammas[0] ** 2 * model.posteriors[0].log_det()]))
    assert evidence.failures(grid, PaperOptions())[TESTS.index("dimension")].tolist() == [True, False]


def dropped_by(test, pool):
    status = pool.status()
    dropped = [member for member, cause in status.eliminations if cause == test]
    assert all(status.weights[member] == 0 for member in dropped)
    assert sum(status.weights.values()) == pytest.approx(1)
    return dropped


@pytest.mark.parametrize(
    ("test", "phases"),
    [
        ("disagreement", [(100, 1, 10), (1000, 0, 50)]),
        ("observed-regret", [(100, 1, 10), (1500, 0.45, 100), (1500, 1, 1500)]),
    ],
)
def test_the_pool_applies_the_tests_between_learners(test, phases):
    """A phase is (events, share of class 1, batch). Learners that were sure early miss the change."""

    def pool_after_phases(seed):
        pool = started("paper-select", noise_scale=0, horizon=16, noise_exponent=0, seed=seed)
        for phase, (count, share, batch) in enumerate(phases):
            events = two_points(count, apart=0, seed=seed, share=share)
            drive(pool, events._replace(serials=10_000 * phase + events.serials), batch)
        return pool

    assert any(dropped_by(test, pool_after_phases(seed)) for seed in range(20))


def test_the_pool_applies_the_tests_of_one_learner():
    pool = started("paper-select", noise_scale=0, noise_exponent=4, horizon=32)
    drive(pool, two_points(1500, apart=1e-4), batch=20)
    assert "S=1 d=4" in dropped_by("label-complexity", pool)
    assert "S=32 d=1" in dropped_by("dimension", pool)


def test_with_noisy_labels_and_the_full_gamma_only_small_dimensions_are_dropped():
    pool = started("paper-select", horizon=1024)
    drive(pool, ramp(1500), batch=100)
    eliminations = pool.status().eliminations
    assert {cause for _, cause in eliminations} == {"dimension"}
    assert max(int(member.partition("d=")[2]) for member, _ in eliminations) <= 8


def test_the_pool_is_never_empty_and_a_restart_revives_it():
    pool, events = started("paper-select", horizon=2), ramp(300)
    drive(pool, events, batch=100)
    assert sorted(pool.status().weights.values()) == [0, 0, 0, 1]
    pool.restart(ONE_NUMBER, NO_ROWS, subset(events, slice(5)))
    assert min(pool.status().weights.values()) > 0


def test_learners_are_drawn_in_proportion_to_a_power_of_d():
    pool = started("paper-select", horizon=4, noise_exponent=0.5)
    teach(pool, ramp(2))
    counts = np.bincount(pool.predictor().draw(np.arange(20_000)))
    expected = np.tile(np.array([1.0, 2.0, 4.0]) ** -1.5, 3)
    assert chisquare(counts, 20_000 * expected / expected.sum()).pvalue > 0.01


def test_a_fair_walk_seldom_passes_the_chance_lead_but_often_passes_half_of_it():
    walks = np.random.default_rng(0).choice([-1, 1], (2000, 1000)).cumsum(axis=1)
    lead = chance_lead(np.arange(1.0, 1001), delta=0.05)
    assert (walks > lead).any(axis=1).mean() < 0.05 < (walks > lead / 2).any(axis=1).mean()
