"""`decisions.max_error`, through the scorer's and the learner's real messages."""

import copy

import numpy as np
import pytest

from labelsieve import Model, Sieve
from tests.service.world import World, two_blobs

SETTINGS = {"budget": "14%", "quiz_share": 0.5, "decisions": {"max_error": 0.1}, "model": {"members": ["plain"]}}
OTHER = {"up": "down", "down": "up"}


def automatic(world, last=None):
    """Whether each automatic prediction was wrong."""
    served = world.topics["predictions"][-(last or 0) :]
    return np.array([each["prediction"] != world.truth[each["id"]] for each in served if each["auto"]])


def flipped(events, share):
    flips = np.random.default_rng(0).random(len(events)) < share
    return [each | {"label": OTHER[each["label"]]} if flip else each for each, flip in zip(events, flips, strict=True)]


@pytest.fixture(scope="module")
def certified():
    world = World(**SETTINGS)
    world.run(two_blobs(3000, noise=0.35), batch=100)
    world.save()
    return world


def continued(certified, **settings):
    world = World(**SETTINGS | settings)
    world.saved, world.now = certified.saved, certified.now
    world.truth, world.learner = copy.copy(certified.truth), type(world.learner)(world.settings, certified.saved.copy())
    world.deliver([])
    return world


def test_nothing_is_automatic_at_first_and_then_the_surest_within_the_limit(certified):
    served, status = certified.topics["predictions"], certified.learner.status(fresh=True)
    assert {each["auto"] for each in served[:400]} == {False}
    assert automatic(certified).mean() < 0.1 < certified.error(last=2000)
    assert len(automatic(certified)) == status.automation.events > 600
    assert len(automatic(certified, 500)) / 500 == pytest.approx(status.automation.share, abs=0.12)
    assert status.figures.auto.low <= automatic(certified).mean() <= status.figures.auto.high
    assert (status.automation.quizzes_needed, status.automation.least_confidence > 0.5) == (0, True)


def test_it_says_how_many_quizzes_a_first_certificate_needs_at_least():
    world, events, needed = World(**SETTINGS), two_blobs(2000), []
    for start in range(0, 2000, 50):
        world.run(events[start : start + 50])
        status = world.learner.status()
        needed.append((status.requests["quiz"], status.automation.quizzes_needed))
    first = next(quizzes for quizzes, more in needed if not more)
    assert 35 <= needed[0][1] <= 90
    assert all(quizzes + 0.6 * more <= first + 3 for quizzes, more in needed if more)


def test_quizzes_go_where_they_certify():
    shares = []
    for decisions in ({}, {"max_error": 0.05}):
        world = World(**SETTINGS | {"decisions": decisions})
        world.run(two_blobs(2000, noise=0.7), batch=100)
        confidence = {each["id"]: each["confidence"] for each in world.topics["predictions"][500:]}
        quizzes = [each["id"] for each in world.requests if each["kind"] == "quiz" and each["id"] in confidence]
        shares.append(np.mean([confidence[name] > np.median(list(confidence.values())) for name in quizzes]))
    assert shares[0] < 0.5 < 0.6 < shares[1]


def test_an_error_above_the_limit_everywhere_earns_no_certificate():
    world = World(**SETTINGS)
    world.run(flipped(two_blobs(3000), 0.15), batch=100)
    assert not len(automatic(world))


@pytest.mark.parametrize("skipped", [True, False], ids=["skipped", "left open"])
def test_labellers_who_avoid_the_mistakes_earn_none_either(skipped):
    world, events = World(**SETTINGS), two_blobs(3000)
    clean = {each["id"]: each["label"] for each in events}

    def label_of(name):
        if clean[name] == world.truth[name]:
            return clean[name]
        world.send_labels({"id": name, "label": None}) if skipped else None
        return None

    world.run(flipped(events, 0.2), batch=100, label_of=label_of)
    assert not len(automatic(world))


def test_late_answers_certify_later_and_as_safely():
    world, events = World(**SETTINGS), two_blobs(3000, noise=0.25)
    for start in range(0, 3000, 100):
        due = {request["id"] for request in world.requests if int(request["id"][1:]) < start - 500} - world.answered
        world.answered |= due
        world.send_labels(*({"id": name, "label": world.truth[name]} for name in sorted(due)))
        world.send_events(events[start : start + 100])
    assert len(automatic(world)) > 200
    assert automatic(world).mean() < 0.1


@pytest.mark.parametrize("share", [1, 0.4], ids=["classes swap", "labels turn noisy"])
def test_the_flag_is_withdrawn_on_drift(certified, share):
    world = continued(certified)
    world.run(flipped(two_blobs(600, 1, 0.35, "later"), share))
    assert world.topics["predictions"][0]["model"] > 0
    assert len(automatic(world)) > 0
    assert not len(automatic(world, last=200))
    assert world.learner.status().automation.share == 0


def test_a_restart_keeps_the_certificate_unless_the_limit_is_another(certified):
    assert continued(certified).learner.status().automation == certified.learner.status().automation
    stricter, without = continued(certified, decisions={"max_error": 0.09}), continued(certified, decisions={})
    for world in (stricter, without):
        world.run(two_blobs(100, 1, prefix="later"))
    assert {each["auto"] for each in stricter.topics["predictions"]} == {False}
    assert not any("auto" in each for each in without.topics["predictions"])


def test_python_and_an_exported_model_say_the_same(tmp_path):
    sieve, events = Sieve(**SETTINGS), two_blobs(2200, noise=0.25)
    for start in range(0, 2000, 100):
        sieve.process(events[start : start + 100])
        sieve.learn({each.id: each.event["label"] for each in sieve.take_requests()})
    sieve.model().save(tmp_path / "model")
    sieve.save(tmp_path / "sieve")
    flags = [each.auto for each in Model.load(tmp_path / "model").predict([*events[2000:], {"other": 1}])]
    assert flags[:-1] == [each.auto for each in Sieve.load(tmp_path / "sieve").process(events[2000:])]
    assert (set(flags), flags[-1]) == ({True, False}, False)
