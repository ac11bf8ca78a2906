import numpy as np
import torch
from structlog.testing import capture_logs

from labelsieve.learners.classification.member_weights import TEST, MemberWeights, Schedule


def board(**schedules):
    scoreboard = MemberWeights(schedules)
    for name in scoreboard.due(0):
        scoreboard.enter(name)
    return scoreboard


def race(handicap, seed, labels=300):
    scoreboard, random = board(good=Schedule(), other=Schedule()), np.random.default_rng(seed)
    for learned in range(10, labels + 1, 10):
        losses = random.exponential(size=10)
        scoreboard.record({"good": losses, "other": losses + random.normal(handicap, 0.5, size=10)})
        if beaten := scoreboard.eliminate(learned, spared=""):
            return scoreboard, beaten, learned
    return scoreboard, [], labels


def test_a_worse_member_is_eliminated_logged_and_due_again_with_half_more_labels():
    with capture_logs() as logs:
        scoreboard, beaten, learned = race(handicap=0.4, seed=0)
    assert beaten == ["other"]
    assert (logs[-1]["member"], logs[-1]["test"]) == ("other", TEST)
    assert scoreboard.eliminations() == {("other", TEST): 1}
    assert list(scoreboard.weights()) == ["good"]
    assert scoreboard.due(learned * 3 // 2 - 1) == []
    assert scoreboard.due(learned * 3 // 2) == ["other"]


def test_an_equal_member_is_seldom_eliminated():
    assert sum(bool(race(handicap=0.0, seed=seed)[1]) for seed in range(100)) <= 10


def test_the_spared_member_stays_however_far_behind():
    scoreboard = board(good=Schedule(), bad=Schedule())
    scoreboard.record({"good": np.zeros(100), "bad": np.ones(100)})
    assert scoreboard.eliminate(100, spared="bad") == []


def test_a_latecomer_starts_behind_and_can_take_the_lead():
    scoreboard = board(early=Schedule(), late=Schedule(joins_at=50))
    scoreboard.record({"early": np.ones(50)})
    scoreboard.enter(*scoreboard.due(50))
    assert scoreboard.weights()["late"] == np.exp(-0.18 * 8)
    scoreboard.record({"early": np.ones(30), "late": np.full(30, 0.5)})
    assert next(iter(scoreboard.weights())) == "late"


def test_a_short_memory_eliminates_nobody_and_soon_loses_its_lead():
    scoreboard = board(lasting=Schedule(), hasty=Schedule(short_memory=True))
    scoreboard.record({"lasting": np.ones(500), "hasty": np.zeros(500)})
    assert scoreboard.eliminate(500, spared=None) == []
    assert next(iter(scoreboard.weights())) == "hasty"
    scoreboard.record({"lasting": np.zeros(3), "hasty": np.full(3, 4.0)})
    assert next(iter(scoreboard.weights())) == "lasting"


def test_on_noisy_labels_faint_scores_do_not_beat_true_ones():
    random, scoreboard = np.random.default_rng(0), board(true=Schedule(), faint=Schedule())
    chance = random.uniform(0.15, 0.85, 3000)
    leads = {"true": chance - 0.5, "faint": 0.4 * (chance - 0.5 + random.normal(0, 0.15, 3000))}
    scores = {name: torch.tensor(np.c_[-lead, lead]) for name, lead in leads.items()}
    scoreboard.judge(scores, torch.tensor(random.random(3000) < chance).long(), 5.0, movement=0.0, held=5000)
    assert scoreboard.shares()["faint"] < 0.7
