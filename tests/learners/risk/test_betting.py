import itertools

import numpy as np
import pytest

from labelsieve.learners.risk import betting
from labelsieve.learners.risk.betting import LEVELS
from labelsieve.service.serving.gate import Gate


def test_at_the_limit_the_wealth_is_expected_to_stay_whatever_the_draw_favours():
    gate = Gate(tuple(np.linspace(0.05, 1, LEVELS)), tuple(np.linspace(0.8, 0.1, LEVELS)), aim=9, anchor=4)
    levels, favour = np.repeat(np.arange(LEVELS), 2), np.tile([1.0, 12.0], LEVELS)
    chance_wrong, masses = np.tile([0.18, 0.02], LEVELS), gate.masses(levels) * favour
    expected = np.zeros(LEVELS)
    for row, wrong in itertools.product(range(len(levels)), (0.0, 1.0)):
        stakes = np.array([gate.stakes(levels[row], masses[row])])
        chance = masses[row] / masses.sum() * (chance_wrong[row] if wrong else 1 - chance_wrong[row])
        expected += chance * np.exp(betting.log_wealth(stakes, np.array([wrong]), 0.1)[-1])
    assert expected == pytest.approx(np.ones(LEVELS))


@pytest.mark.parametrize(("error", "least", "most"), [(0.1, 0, 0.05), (0.03, 0.97, 1)])
def test_looking_after_every_quiz_certifies_a_broken_limit_at_most_one_time_in_twenty(error, least, most):
    random, stakes = np.random.default_rng(0), np.full((500, LEVELS), 0.6)
    runs = [betting.log_wealth(stakes, 1.0 * (random.random(500) < error), 0.1) for _ in range(1000)]
    assert least <= np.mean([betting.certified_level(wealth) >= 0 for wealth in runs]) <= most


def test_a_level_is_certified_only_after_all_stricter_ones():
    wealth = np.full((3, LEVELS), 5.0)
    assert betting.certified_level(wealth) == LEVELS - 1
    wealth[:, 6] = 2.9
    assert betting.certified_level(wealth) == 5


def test_the_bet_maximises_the_expected_growth():
    tried = np.linspace(0, 0.8, 801)
    growth = 0.04 * np.log1p(-0.9 * tried) + 0.96 * np.log1p(0.1 * tried)
    found = betting.bets(np.array([0.04, 0.2]), 0.1, np.ones(2))
    assert found == pytest.approx([tried[growth.argmax()], 0], abs=2e-3)


def test_the_quizzes_needed_are_those_that_a_run_without_a_mistake_takes():
    wealth = betting.log_wealth(np.full((200, LEVELS), 9.0), np.zeros(200), 0.05)
    assert np.argmax(wealth[:, 0] >= np.log(20)) == np.ceil(betting.quizzes_to_goal(0, 0.05))


def test_the_alarm_follows_a_few_mistakes_in_a_row_and_seldom_a_kept_limit():
    wrong = np.r_[np.zeros(100), np.ones(4), np.zeros(20)]
    assert betting.after_last_alarm(wrong, np.ones(124), 0.05) == 104
    random = np.random.default_rng(0)
    alarms = [betting.after_last_alarm(1.0 * (random.random(300) < 0.025), np.ones(300), 0.05) for _ in range(200)]
    assert np.count_nonzero(alarms) < 20
