"""Whichever rows of its state are damaged, a learner goes on."""

import numpy as np
import pytest

from labelsieve.service.engine.learner import Learner
from tests.service.world import World, two_blobs

SETTINGS = {"quiz_share": 0.5, "model": {"members": ["plain"]}}
EVENTS = [each | {"label": "up" if each["a"] * each["c"] > 0 else "down"} for each in two_blobs(1800)]


@pytest.fixture(scope="module")
def saved():
    world = World(**SETTINGS)
    world.run(EVENTS[:1500], batch=100)
    world.save()
    return world.saved


@pytest.mark.parametrize("every", [1, 2])
def test_figures_are_still_given_when_rows_of_any_table_are_damaged(saved, every):
    tables = sorted({key.partition("/")[0] for key in saved.entries})
    assert "chances" in tables
    for table in tables:
        damaged = dict.fromkeys([key for key in saved.entries if key.startswith(f"{table}/")][::every], b"damaged")
        world = World(**SETTINGS)
        world.learner = Learner(world.settings, saved._replace(entries=saved.entries | damaged))
        assert np.isfinite(world.figures().regret or 0).all(), table
        world.run(EVENTS[1500:], batch=100)
        assert np.isfinite([world.figures().served, world.figures().regret]).all(), table
