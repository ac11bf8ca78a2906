"""Keys and headers go from the input to the predictions and the requests."""

import json

import pytest
from structlog.testing import capture_logs

from labelsieve.service.daemon.field_notes import FieldNotes
from labelsieve.service.engine.learner import Learner
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.settings import Settings
from labelsieve.streams.messages import Record
from tests.service.world import World, two_blobs

TRACE = [("traceparent", b"00-1"), ("empty", None)]


def scored(records, **events):
    settings = Settings(budget="50%", events=events, model={"strategy": "frozen"})
    messages = Scorer(settings).process([Record("in", 0, offset, *each) for offset, each in enumerate(records)])
    reports = [Record(each.topic, 0, 0, None, each.value) for each in messages if each.topic.endswith("candidates")]
    messages += Learner(settings).process(reports, 0)
    return [[each for each in messages if each.topic == settings.topic(short)] for short in ("predictions", "requests")]


@pytest.mark.parametrize("spoiler", [[], [(b"bad", b"{oops", TRACE)]], ids=["flat", "beside a rejection"])
def test_outputs_carry_the_key_where_there_is_one(spoiler):
    huge = b"k" * 5000, b'{"id": "c", "n": 3}', [("big", b"h" * 100_000)]
    predictions, requests = scored([*spoiler, (b"user-1", b'{"id": "a", "n": 1}', TRACE), (None, b'{"id": "b"}'), huge])
    assert [(each.key, each.headers) for each in predictions] == [(b"user-1", TRACE), (b"b", None), (b"c", None)]
    assert {json.loads(each.value)["id"]: each.key for each in requests} == {"a": b"user-1", "b": b"b", "c": b"c"}


@pytest.mark.parametrize("value", [b'{"id": "no", "n": 1}', b'{"n": {"deep": 1}}'])
@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (b"order-7", "order-7"),
        (b"007", "007"),
        (b'"order-7"', "order-7"),
        (b'{"schema": {}, "payload": {"id": 7}}', "7"),
        (b'{"shop": 1, "order": 7}', '{"shop":1,"order":7}'),
        ((7).to_bytes(8), "7"),
        (b"\xff\x00\x01", "ff0001"),
        (None, "0-0"),
    ],
)
def test_the_id_may_be_in_the_key(key, expected, value):
    (prediction,), _ = scored([(key, value)], id_field="@key")
    assert (json.loads(prediction.value)["id"], prediction.key) == (expected, key or b"0-0")


def test_a_key_that_is_no_id_rejects_its_own_record_alone():
    predictions, _ = scored([(b"k" * 600, b'{"n": 1}'), (b"good", b'{"n": 2}')], id_field="@key")
    assert [each.key for each in predictions] == [b"good"]


def test_the_log_says_once_what_is_left_out_leaned_on_and_leaked():
    world, notes = World(budget="50%", model={"strategy": "frozen"}), FieldNotes()
    events = [each | {"verdict": f"went {each['label']}", "row": row} for row, each in enumerate(two_blobs(500))]
    with capture_logs() as logs:
        for start in range(0, len(events), 50):
            world.run(events[start : start + 50])
            notes.write(world.learner.trainer)
    left_out, leak, leaning = (each for each in logs if "field" in each["event"])
    assert "counter" in left_out["why"]["row"]
    assert leak["fields"] == ["verdict"]
    assert next(iter(leaning["shares"])) == "verdict"
    assert "went" not in str(logs)
