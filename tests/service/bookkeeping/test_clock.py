"""A wrong clock neither stops nor inflates spending, and a lower budget binds at once."""

import pytest

from labelsieve.service.bookkeeping.clock import ClockBooks
from labelsieve.service.settings import Settings
from tests.service.world import World, two_blobs

HOUR, DAY, YEAR = 3600, 86_400, 365 * 86_400


def requests_after(wrong_by):
    """Twelve batches, ten minutes apart, under 24 an hour. Nobody answers."""
    world = World(budget="24/hour", advance=5, model={"strategy": "frozen"})
    for batch in range(12):
        world.now = 2 * YEAR + 600 * batch + wrong_by(batch)
        world.send_events(two_blobs(50, seed=batch, prefix=f"{batch}-"))
        if batch == 6:
            world.restart()
    assert world.learner.status().expired == 0
    return len(world.requests)


@pytest.mark.parametrize(
    "wrong_by",
    [
        pytest.param(lambda batch: YEAR * (batch == 3), id="one reading a year ahead"),
        pytest.param(lambda batch: -YEAR * (batch == 3), id="one reading a year behind"),
        pytest.param(lambda batch: -DAY * (batch >= 3), id="set back a day"),
        pytest.param(lambda batch: -DAY * (3 <= batch < 9), id="set back and put right"),
        pytest.param(lambda batch: -HOUR * (batch % 2), id="two clocks that differ"),
    ],
)
def test_spending_goes_on_within_the_ceiling(wrong_by):
    assert 40 <= requests_after(wrong_by) <= 5 + 24 * 11 / 6


def test_a_long_silence_counts_once_the_next_reading_bears_it_out():
    clock = ClockBooks()
    assert [clock.advance(reading) for reading in (0, DAY, 30 * DAY, 30 * DAY + 1)] == [0, DAY, DAY, 30 * DAY + 1]


@pytest.mark.parametrize(("budget", "most"), [("10/day", 0), ("1%", 5), ("20%", 1000)])
def test_a_lower_budget_does_not_spend_the_old_balance(budget, most):
    world = World(requests={"max_open": 30}, quiz_share=0.2, model={"strategy": "frozen"})
    for batch in range(6):
        world.send_events(two_blobs(500, seed=batch, prefix=f"{batch}-"))
    assert world.learner.status().balance > 250
    world.settings = Settings(budget=budget, model={"strategy": "frozen"})
    world.restart()
    world.send_events(two_blobs(500, seed=9, prefix="new"))
    assert (250 if most > 250 else 0) <= len(world.requests) - 30 <= most
