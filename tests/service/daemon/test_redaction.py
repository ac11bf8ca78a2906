"""No topic but `events` and `labels`, which users write, holds a redacted field."""

import json

import pytest

from labelsieve import Sieve
from labelsieve.service.jobs import export
from labelsieve.service.settings import Settings
from labelsieve.service.topics import open_transport
from labelsieve.streams.decoding.redaction import Redactor
from labelsieve.streams.messages import Message
from tests.logs import bodies, contents
from tests.service.daemon.test_daemon import send, work_off
from tests.service.world import two_blobs

REDACT = {"redact": ["email", "user.name", "cards.number", "*_ssn"]}
PRIVATE = {"email": "secret@example.com", "user": {"name": {"first": "secret"}, "age": 3}, "own_ssn": "secret"}
NESTED = PRIVATE | {"cards": [{"number": "secret", "kind": "visa"}]}
BAD = [
    b'{"email": "secret"',
    b'[{"email": "secret"}]',
    b'{"id": {}, "email": "secret"}',
    b'"{\\"email\\": \\"secret\\"}"',
]


def leaks(settings, log, topics):
    return [
        short
        for short in topics
        if any(b"secret" in (each.value or b"") for each in contents(log, settings.topic(short)))
    ]


@pytest.mark.parametrize("private", [{"email": "secret"}, NESTED], ids=["flat", "nested"])
def test_a_redacted_field_never_leaves_the_scorer(tmp_path, monkeypatch, private):
    settings = Settings(data_dir=tmp_path, budget="10%", machine={"budget": "20%"}, events=REDACT)
    with open_transport(settings) as log:
        monkeypatch.setattr(log, "trim", lambda positions: None)
        send(log, "events", [each | private for each in two_blobs(300)])
        work_off(settings, log)
        log.append([Message(f"labelsieve.{topic}", None, each) for each in BAD for topic in ("events", "labels")])
        asked = bodies(log, "labelsieve.requests")
        send(log, "labels", [{"id": each["id"], "label": "up", "event": each["event"] | private} for each in asked[:9]])
        send(log, "labels", [{"id": "own", "label": label, "event": {"a": 1} | private} for label in ("down", {})])
        send(
            log,
            "labels",
            [{"id": "waits", "label": "up"} | private, {"id": "x", "label": "up", "event": json.dumps(private)}],
        )
        status = work_off(settings, log)
        assert (status.outcomes["learned"] + status.outcomes["held_out"], status.waiting_labels) == (9, 1)
        assert len(bodies(log, "labelsieve.rejected")) == 2 * len(BAD) + 2
        assert leaks(settings, log, settings.short_topics) == ["events", "labels"]
        assert all(contents(log, settings.topic(short)) for short in settings.short_topics)


def test_a_field_that_is_redacted_later_leaves_the_state_and_the_examples(tmp_path):
    settings = Settings(data_dir=tmp_path, budget="10%")
    with open_transport(settings) as log:
        send(log, "events", [each | NESTED | {"long": "x" * 3000} for each in two_blobs(200)])
        work_off(settings, log)
        send(log, "labels", [{"id": each["id"], "label": "up"} for each in bodies(log, "labelsieve.requests")[:9]])
        work_off(settings, log)
        assert leaks(settings, log, ["state", "examples"]) == ["state", "examples"]
        settings = Settings(data_dir=tmp_path, budget="10%", events=REDACT)
        assert "secret" not in str(list(export.examples(settings, log, flat=False)))
        assert work_off(settings, log).label_counts == {"up": 9}
        assert leaks(settings, log, ["state", "model", "examples"]) == []


def test_the_rest_of_the_event_stays_and_a_repeated_key_hides_nothing():
    redact = Redactor(REDACT["redact"]).event
    assert json.loads(redact(json.dumps(NESTED | {"user.name.last": 1}).encode())) == {
        "user": {"age": 3},
        "cards": [{"kind": "visa"}],
    }
    assert redact(b'{"user":{"name":"secret"},"user":1}') == b'{"user":1}'


def test_python_keeps_it_out_of_requests_and_examples():
    sieve = Sieve(events=REDACT)
    sieve.process([each | PRIVATE for each in two_blobs(50)])
    sieve.teach([{"a": 1} | PRIVATE], ["up"])
    assert "secret" not in str([sieve.take_requests(), sieve.examples()])


@pytest.mark.parametrize("others", [{"baseline": {"field": "email"}}, {"targets": {"where": {"user.name.first": "a"}}}])
def test_a_field_that_has_to_be_passed_on_cannot_be_redacted(others):
    with pytest.raises(ValueError, match="has to pass on"):
        Settings(events=REDACT, **others)
