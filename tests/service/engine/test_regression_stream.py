import numpy as np
import pytest

from labelsieve.service.engine.learner import Learner
from labelsieve.service.replay.run import Replay
from labelsieve.service.settings import Settings
from labelsieve.streams.errors import UserError
from tests.service.world import World


def curve(count, seed=0, several=False, scale=1.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 2))
    y = scale * (50 + np.sin(x[:, 0]) + x[:, 1] + 0.2 * random.normal(size=count))
    labels = np.stack([y, -y], axis=1) if several else y
    return [
        {"id": f"e{row}", "a": a, "b": b, "label": label}
        for row, ((a, b), label) in enumerate(zip(x.tolist(), labels.tolist(), strict=True))
    ]


@pytest.mark.parametrize("several", [False, True])
def test_numbers_are_predicted_with_intervals_across_a_restart(several):
    world, events = World(task="regression", quiz_share=0.4), curve(2000, several=several)
    world.run(events[:1000], batch=100)
    world.restart()
    world.run(events[1000:], batch=100)
    served = world.topics["predictions"][100:]
    truth = np.array([each["label"] for each in events[100:]])
    mean, low, high = (np.array([each[key] for each in served]) for key in ("prediction", "low", "high"))
    assert 0.8 < ((low <= truth) & (truth <= high))[-1000:].mean() < 0.97
    figures = world.figures()
    assert figures.served.estimate == pytest.approx(((mean - truth) ** 2).mean(), rel=0.5)
    assert figures.served_absolute.estimate == pytest.approx(np.abs(mean - truth).mean(), rel=0.25)
    assert world.topics["examples"][0]["label"] == world.truth[world.topics["examples"][0]["id"]]


def test_the_intervals_of_squared_and_absolute_error_hold_the_truth():
    shares = []
    for seed in range(12):
        settings = Settings(task="regression", budget="10%", quiz_share=0.4, seed=seed, model={"strategy": "frozen"})
        summary = Replay(settings, batch=100).run([curve(2000, seed)])
        figures, absolute = summary.learner.figures, summary.other_errors["absolute_error"]
        shares.append([np.divide(figures.served, summary.error), np.divide(figures.served_absolute, absolute)])
    estimates, lows, highs = np.transpose(shares)
    assert (((lows < 1) & (highs > 1)).sum(axis=1) >= 10).all()
    np.testing.assert_allclose(estimates.mean(axis=1), 1, atol=0.25)


@pytest.mark.parametrize("label", ["high", True, [1, 2]])
def test_a_label_that_is_not_one_number_is_rejected_and_the_request_stays_open(label):
    world = World(task="regression")
    world.send_events(curve(50))
    world.send_labels({"id": world.requests[0]["id"], "label": "1.5"}, {"id": world.requests[1]["id"], "label": label})
    assert world.outcomes == {"learned": 1, "rejected": 1}
    assert world.topics["rejected"][0]["reason"] == "bad_label"
    assert world.learner.status().open_requests == len(world.requests) - 1


def test_replay_gives_the_same_decisions_at_any_scale_of_label():
    small, large = (Replay(Settings(task="regression", budget="5%", model={"strategy": "frozen"})) for _ in range(2))
    errors = small.run([curve(1000, scale=2**-20)]).error, large.run([curve(1000, scale=2**20)]).error
    assert small.requested == large.requested
    assert errors[1] / errors[0] == pytest.approx(2**80, rel=1e-3)


def test_stored_classes_are_not_read_as_numbers():
    world = World()
    world.save()
    with pytest.raises(UserError, match="stored labels are for classification"):
        Learner(Settings(task="regression"), world.saved)
