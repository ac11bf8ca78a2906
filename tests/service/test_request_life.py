"""The learner and the labellers' view agree on every request, whatever the answers and their order."""

import random
from contextlib import closing

import pytest

from labelsieve.service.labelling.open_requests import OpenRequests
from labelsieve.service.request_life import Move, Outcome, Stage, after
from labelsieve.service.topics import open_transport
from labelsieve.streams.messages import Message
from tests.service.world import World, two_blobs

ANSWERS = {
    "up": {"label": "up"},
    "down": {"label": "down"},
    "undeclared": {"label": "sideways"},
    "null": {"label": None},
    "undo": {"label": None, "reopen": True},
    "forget": {"forget": True},
}


class Office:
    """A learner whose outputs reach the log only when told, as a busy one's do."""

    def __init__(self, world, log):
        self.world, self.log, self._unsent = world, log, []
        self._process(world.records("candidates", self._reports(two_blobs(100))))
        self.publish()

    def answer(self, identifier, kind, **about):
        (record,) = self.world.records("labels", [{"id": identifier} | ANSWERS[kind] | about])
        self.log.append([Message(record.topic, None, record.value)])
        self._process([record])

    def publish(self):
        self.log.append(self._unsent)
        self._unsent = []

    def _reports(self, events):
        messages = self.world.scorer.process(self.world.records("events", events))
        return [each.value for each in messages if each.topic.endswith("candidates")]

    def _process(self, records):
        self._unsent += self.world.learner.process(records, 0)


@pytest.fixture
def office(tmp_path):
    world = World(budget="0%", advance=6, data_dir=tmp_path, labels={"classes": ["up", "down"]})
    with open_transport(world.settings) as log:
        yield Office(world, log)


def view(office):
    return closing(OpenRequests(office.world.settings, office.log))


TEAM = [{}, {"labeller": "ana"}, {"labeller": "ben"}, {"source": "machine"}, {"source": "outcome"}]


@pytest.mark.parametrize("labellers", [[{}], TEAM], ids=["one", "several"])
@pytest.mark.parametrize("seed", range(10))
def test_the_learner_a_running_view_and_a_new_one_have_the_same_requests_open(office, seed, labellers):
    draw = random.Random(seed)
    with view(office) as running:
        running.refresh()
        names = list(running.open)
        assert len(names) == 6
        for _ in range(40):
            office.answer(
                draw.choice(names), draw.choices(list(ANSWERS), [4, 4, 2, 3, 6, 1])[0], **draw.choice(labellers)
            )
            if draw.random() < 0.5:
                office.publish()
            with view(office) as new:
                new.refresh()
            running.refresh()
            assert list(running.open) == list(new.open)
            assert set(new.open) == set(office.world.learner._ledger.people.open)


@pytest.mark.parametrize("first", ["up", "null"])
def test_an_undone_answer_is_open_again_across_a_restart_and_its_next_answer_is_not_late(first):
    world = World(budget="0%", advance=3, requests={"expire_seconds": 100})
    world.send_events(two_blobs(50))
    undone, *_ = (each["id"] for each in world.requests)
    world.wait(60)
    world.send_labels({"id": undone} | ANSWERS[first], {"id": undone} | ANSWERS["undo"])
    world.restart()
    world.wait(60)
    status = world.learner.status()
    assert (status.open_requests, status.expired, status.label_counts) == (1, 2, {})
    world.send_labels({"id": undone, "label": "down"})
    assert world.outcomes == {"reopened": 1} | ({"learned": 2} if first == "up" else {"skipped": 1, "learned": 1})


def test_an_undone_request_is_shown_when_its_answers_are_gone_as_after_a_restore(office):
    with view(office) as before:
        before.refresh()
        undone = next(iter(before.open))
    office.answer(undone, "up")
    office.answer(undone, "undo")
    office.publish()
    office.log.trim(office.log.ends([office.world.settings.topic("labels")]))
    with view(office) as later:
        later.refresh()
        assert undone in later.open


def test_a_label_that_nobody_requested_is_retracted_and_opens_no_request():
    world = World()
    world.send_labels({"id": "old", "label": "up", "event": {"a": 1}}, {"id": "old"} | ANSWERS["undo"])
    assert (world.outcomes, world.learner.status().open_requests) == ({"unrequested": 1, "retracted": 1}, 0)


def test_nothing_brings_back_what_is_forgotten_and_any_other_request_takes_a_label():
    assert {after(Stage.FORGOTTEN, move)[0] for move in Move} == {Stage.FORGOTTEN}
    for stage in set(Stage) - {Stage.FORGOTTEN}:
        reached, outcome = after(stage, Move.LABEL)
        assert (reached, outcome is Outcome.DUPLICATE) == (Stage.LABELLED, False)
