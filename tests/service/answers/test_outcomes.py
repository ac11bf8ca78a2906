import json
from contextlib import closing
from itertools import count

import numpy as np
import pytest

from labelsieve.service.daemon.learning_session import LearningSession
from labelsieve.service.daemon.looking_back import LookBack
from labelsieve.service.daemon.threads import Daemon
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.messages import Message
from tests.logs import bodies
from tests.service.answers.team import Team, careful
from tests.service.daemon.test_daemon import NEVER_STOP
from tests.service.world import two_blobs


def send(settings, log, topic, messages):
    log.append([Message(settings.topic(topic), None, json.dumps(each).encode()) for each in messages])


def outcomes(names):
    return [{"id": name, "label": "fraud", "source": "outcome"} for name in names]


@pytest.mark.parametrize("transport", ["embedded", "kafka-python", "confluent-kafka"])
def test_late_outcomes_are_joined_with_their_events_by_a_daemon_that_never_saw_them(tmp_path, request, name, transport):
    kafka = (
        {}
        if transport == "embedded"
        else {"bootstrap_servers": request.getfixturevalue("bootstrap_servers"), "client": transport}
    )
    settings = Settings(name=name, data_dir=tmp_path, budget="0%", advance=0, kafka=kafka, events={"redact": ["shop"]})
    events = two_blobs(12_000)
    with open_transport(settings) as log:
        send(settings, log, "events", events)
        Daemon(settings).run(exit_when_idle=0)
        send(settings, log, "labels", outcomes([*(each["id"] for each in events[::60]), "nobody"]))
        (daemon := Daemon(settings)).run(exit_when_idle=0)
        examples = {each["id"]: each["event"] | {"shop": "x"} for each in bodies(log, settings.topic("examples"))}
    assert examples == {each["id"]: each for each in events[::60]}
    assert daemon.status().learner.waiting_labels == 1
    assert daemon.status().learner.outcomes["joined"] > 150


@pytest.fixture
def search(tmp_path):
    def search(values, sought, **settings):
        settings = Settings(data_dir=tmp_path, **settings)
        with open_transport(settings) as log, closing(LookBack(settings, log, clock=lambda: 0.0)) as looking:
            log.append([Message("labelsieve.events", None, each) for each in values])
            return looking.step(lambda: (set(sought), 0.0), idle=True).found

    return search


def test_ids_are_read_as_the_scorer_reads_them(search):
    values = [b'{"id": 7.0}', b'{"id": 8}', b'{"x": 1}', b'{"id": "nan", "x": NaN}', b"{", None, b'{"id": "", "x": 2}']
    assert search(values, ["7", "8", "0-2", "nan", "0-4", "0-6"]).keys() == {"7", "8", "0-2", "nan", "0-6"}


def test_a_nested_id_is_found(search):
    assert search([b'{"meta": {"uuid": "a"}}'], ["a"], events={"id_field": "meta.uuid"}) == {
        "a": b'{"meta": {"uuid": "a"}}'
    }


def test_a_resend_is_one_event_and_others_with_one_id_are_not_guessed_between(search):
    values = [b'{"id": "a", "x": 1}', b'{"x": 1.0, "id": "a"}', b'{"id": "b", "x": 1}', b'{"id": "b", "x": 2}']
    assert search(values, "ab") == {"a": values[0], "b": None}


def test_it_looks_no_further_back_than_it_is_told_to(search):
    values = [b'{"id": "%d"}' % number for number in range(100)]
    assert search(values, ["79", "80"], requests={"look_back": 20}).keys() == {"80"}


def test_beside_a_busy_scorer_it_takes_a_small_share_of_the_time(tmp_path, monkeypatch):
    settings, now = Settings(data_dir=tmp_path), [0.0]
    monkeypatch.setattr(LookBack, "_take", lambda *_: now.__setitem__(0, now[0] + 0.03))
    with open_transport(settings) as log, closing(LookBack(settings, log, clock=lambda: now[0])) as looking:
        log.append([Message("labelsieve.events", None, b"{}")] * 10)
        for _ in range(1000):
            now[0] += 0.1
            looking.step(lambda: ({"nobody"}, 0.0), idle=False)
    assert 0.03 < (now[0] - 100) / now[0] < 0.08


def test_a_label_is_given_up_only_after_a_last_search_which_finds_an_event_that_came_late(tmp_path):
    settings, ticks = Settings(data_dir=tmp_path, requests={"unmatched_seconds": 35}), count(0, 10)
    with (
        open_transport(settings) as log,
        closing(LearningSession(settings, log, NEVER_STOP, clock=lambda: now)) as session,
    ):
        send(settings, log, "labels", outcomes(["late", "never"]))
        for now in (next(ticks) for _ in range(8)):
            session.step(timeout=0)
            if now == 30:
                send(settings, log, "events", [{"id": "late", "x": 1}])
        assert [each["id"] for each in bodies(log, "labelsieve.examples")] == ["late"]
        assert [json.loads(each["payload"])["id"] for each in bodies(log, "labelsieve.rejected")] == ["never"]


def with_outcomes(chance_by_class):
    team, draw = (
        Team({"ana": careful}, budget="5%", quiz_share=0.3, model={"strategy": "frozen"}),
        np.random.default_rng(0),
    )
    for part in range(10):
        events = two_blobs(300, part, noise=0.7, prefix=f"{part}-")
        team.send_events(events)
        known = (each for each in events if draw.random() < chance_by_class.get(each["label"], 0))
        team.send_labels(
            *({"id": each["id"], "label": each["label"], "event": each, "source": "outcome"} for each in known)
        )
        team.answer()
    return team


@pytest.mark.parametrize("chances", [{"up": 0.8}, {"up": 0.6, "down": 0.4}])
def test_outcomes_skew_neither_the_probabilities_nor_the_figures(chances):
    team, probes = with_outcomes(chances), two_blobs(1000, 99, noise=0.7)
    assert sum(team.learner.status().label_counts.values()) > 1000
    assert team.probabilities(probes)[:, 1].mean() == pytest.approx(0.5, abs=0.06)
    figures = team.figures()
    assert figures.served.low <= team.error() <= figures.served.high
    assert (figures.against, figures.answered_share) == ("people", 1)


def test_an_outcome_answers_no_request():
    team = Team({}, quiz_share=0.5)
    team.send_events(two_blobs(200))
    team.send_labels(*outcomes(each["id"] for each in team.requests))
    assert (team.learner.status().open_requests, team.figures().served) == (len(team.requests), None)


def test_outcomes_teach_a_class_that_people_have_not_met():
    team = Team({"ana": careful})
    team.run(two_blobs(500))
    frauds = [each | {"c": each["c"] + 8} for each in two_blobs(60, 1, prefix="fraud")]
    team.send_labels(*(outcomes([each["id"]])[0] | {"event": each} for each in frauds[:50]))
    assert set(team.scorer.model.fitted.predict(frauds[50:]).values) == {"fraud"}
