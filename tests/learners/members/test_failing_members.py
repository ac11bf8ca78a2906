import numpy as np
import pytest
import torch

from labelsieve.learners.classification.member_weights import FAILURE
from labelsieve.learners.kernels.metric_family import MetricFamily
from labelsieve.learners.members.kernel import KernelMember
from labelsieve.learners.transforms.views import principal_view
from tests.learners.classification.helpers import blobs, error, fitted, teach
from tests.service.world import World, two_blobs


def fail(*_):
    raise torch.linalg.LinAlgError("not positive-definite")


def break_smooth(monkeypatch, method):
    sound = getattr(KernelMember, method)
    monkeypatch.setattr(
        KernelMember, method, lambda self, *more: (fail if self._design.base is principal_view else sound)(self, *more)
    )


@pytest.mark.parametrize("method", ["refit", "extend"])
def test_a_member_that_fails_is_set_aside_counted_and_tried_again(monkeypatch, method):
    x, y = blobs(600)
    sampler = fitted(x[:60], y[:60], members=["smooth", "plain"])
    break_smooth(monkeypatch, method)
    teach(sampler, x[60:80], y[60:80], 60, batch=2)
    assert sampler.status().eliminations == {("smooth", FAILURE): 1}
    assert sampler.status().weights == {"smooth": 0, "plain": 1}
    assert error(sampler, x[200:], y[200:]) < 0.08
    monkeypatch.undo()
    teach(sampler, x[80:140], y[80:140], 80)
    assert sampler.status().weights["smooth"] > 0


def test_with_every_member_failing_it_predicts_nothing_and_goes_on_asking(monkeypatch):
    break_smooth(monkeypatch, "refit")
    x, y = blobs(200)
    sampler = fitted(x[:40], y[:40], members=["smooth"])
    assert sampler.predictor() is None
    assert len(sampler.rank(x[100:], x[:0], 5).rows) == 5
    assert (sampler.widths(x[100:]) > 0).all()


@pytest.mark.parametrize("columns", [1, 40, 300])
def test_identical_rows_with_differing_labels_make_no_member_fail(columns):
    x = np.tile(np.random.default_rng(0).normal(size=columns).astype(np.float32), (60, 1))
    sampler = fitted(x, np.arange(60) % 2)
    assert not [member for member, test in sampler.status().eliminations if test == FAILURE]
    assert sampler.predictor().score(x).probabilities == pytest.approx(0.5, abs=0.2)


def test_regression_goes_on_with_a_fixed_kernel_in_place_of_members_that_fail(monkeypatch):
    monkeypatch.setattr(MetricFamily, "improved", fail)
    world, events = World(task="regression"), [each | {"label": each["a"]} for each in two_blobs(600)]
    world.run(events[:500])
    world.restart()
    assert set(world.learner.status().eliminations) == {(name, FAILURE) for name in ("scaled", "rotated", "stepped")}
    world.send_events(events[500:])
    assert np.std([each["prediction"] - world.truth[each["id"]] for each in world.topics["predictions"][500:]]) < 0.3
