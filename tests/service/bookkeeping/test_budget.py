import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelsieve.service.bookkeeping.budget import Budget, BudgetBooks
from labelsieve.service.settings import Settings
from tests.service.world import World, two_blobs


def budget_for(**options):
    options = Settings(**{"quiz_share": 0, **options})
    return Budget(options, BudgetBooks.opening(options))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(["3%", "0.5%", "100%", "600/hour"]),
    st.sampled_from([0, 0.2, 1]),
    st.sampled_from([0, 20]),
    st.lists(st.tuples(st.integers(0, 3000), st.floats(0, 500), st.floats(0, 5)), max_size=60),
)
def test_requests_never_pass_the_ceiling(text, quiz_share, advance, steps):
    budget, rate = budget_for(budget=text, quiz_share=quiz_share, advance=advance), Settings(budget=text).rate
    budget.earn(0, 0.0)
    events = spent = now = 0
    for count, seconds, ratio in steps:
        events, now = events + count, now + seconds
        budget.earn(count, now)
        while (limit := budget.learning_due(steered=True)) is not None:
            spent += budget.admit([ratio] * limit, steered=True)
        while budget.quiz_due(0):
            budget.end_stratum(0, paid=True)
            spent += 1
        while budget.revisit_due:
            budget.end_revisit(paid=bool(count % 2))
            spent += count % 2
        assert spent <= advance + rate.per_event * events + rate.per_second * now + 1e-6


def test_one_label_in_100000_events_goes_to_the_best_of_each_interval():
    random, budget = np.random.default_rng(0), budget_for(budget="0.001%")
    waiting, paid = np.empty(0), []
    for _ in range(5000):
        budget.earn(2000, 0.0)
        waiting = np.sort(np.concatenate([waiting, random.random(2000)]))[:32]
        if (limit := budget.learning_due(steered=True)) is not None:
            paid += waiting[: budget.admit(waiting[:limit].tolist(), steered=True)].tolist()
            waiting = np.empty(0)
    assert 0.95 * 120 <= len(paid) <= 120
    # The least of 100,000 uniform numbers has a mean of 1e-5; the least of one batch has 5e-4.
    assert np.mean(paid[20:]) < 3e-5


@pytest.mark.parametrize(("budget", "batch", "quiz_share"), [("3%", 50, 0.2), ("3%", 2000, 0.2), ("1%", 7, 0)])
def test_a_share_is_nearly_all_spent_and_holds_in_event_order(budget, batch, quiz_share):
    world = World(budget=budget, quiz_share=quiz_share)
    world.run(two_blobs(6000, noise=0.3), batch)
    share = world.settings.rate.per_event
    assert len(world.requests) >= 0.95 * (20 + 6000 * share)
    # A quiz on a past disagreement is paid for when it is drawn, long after its event.
    revisits = {request["id"] for request in world.requests if "retrospective" in request}
    assert len(revisits) <= 0.2 * quiz_share * share * 6000
    assert len(world.requests) <= 20 + share * 6000
    rows = sorted(int(request["id"][1:]) for request in world.requests if request["id"] not in revisits)
    for count, row in enumerate(rows, 1):
        assert count <= 20 + share * (row // batch + 1) * batch + 1e-6


def test_a_rate_is_spent_on_a_burst_while_no_events_come():
    world = World(budget="240/day", quiz_share=0.2)
    world.send_events(two_blobs(3000, noise=0.3))
    assert len(world.requests) <= 20
    for _ in range(24 * 12):
        world.wait(300)
        world.answer()
    assert 0.95 * 260 <= len(world.requests) <= 260


def test_a_backlog_after_a_day_of_downtime_does_not_burn_the_day():
    world = World(budget="2000/day", quiz_share=0.2)
    world.run(two_blobs(200))
    before = len(world.requests)
    world.now += 86_400
    world.restart()
    world.run(two_blobs(5000, 1, prefix="late"), batch=1000, seconds=0.1)
    assert 10 <= len(world.requests) - before <= 30


def test_asking_pauses_at_the_cap_and_catches_up_afterwards():
    world = World(quiz_share=0.2, requests={"max_open": 30})
    events = two_blobs(2000, noise=0.3)
    for start in range(0, 2000, 50):
        world.send_events(events[start : start + 50])
    assert len(world.requests) == world.learner.status().open_requests == 30
    for _ in range(10):
        world.answer()
        assert world.learner.status().open_requests <= 30
    assert 0.95 * 220 <= len(world.requests) <= 220


def test_stop_when_sure_saves_labels_on_an_easy_stream():
    events = [each | {"a": each["a"] + (6 if each["label"] == "up" else -6)} for each in two_blobs(3000)]
    world = World(requests={"stop_when_sure": True})
    world.run(events)
    assert len(world.requests) < 0.4 * 320
    assert world.error(last=1000) < 0.01


@pytest.mark.parametrize("quiz_share", [0, 0.2])
def test_a_rate_saves_up_little_during_a_day_without_events(quiz_share):
    budget = budget_for(budget="2000/day", quiz_share=quiz_share)
    for now in range(0, 86_400, 10):
        budget.earn(0, now)
    assert budget.balance < 30


def test_a_high_rate_gets_several_quizzes_from_one_batch():
    world = World(budget="40/second", quiz_share=0.2)
    world.run(two_blobs(10_000, noise=0.3), batch=1000)
    requests = world.learner.status().requests
    assert requests["quiz"] >= 0.16 * sum(requests.values())
