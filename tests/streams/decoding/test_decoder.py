import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from labelsieve.streams.decoding.decoder import Answer, Decoder
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.options import EventOptions

DECODER = Decoder(EventOptions())


def reason(read, value):
    with pytest.raises(BadMessageError) as caught:
        read(value)
    return caught.value.reason


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, "tombstone"),
        (b"", "invalid_json"),
        (b'{"a": 1},{"a": 2}', "invalid_json"),
        (b'{"a": "\xff"}', "invalid_utf8"),
        (b"[1]", "not_an_object"),
        (b"NaN", "not_an_object"),
        (b'{"id": true}', "bad_id"),
        (b'{"id": {"a": 1}}', "bad_id"),
        (b'{"id": 1.2345678901234567e19}', "bad_id"),
        pytest.param(b'{"id": "%s"}' % (b"x" * 513), "bad_id", id="long id"),
        pytest.param(b'{"a": %s}' % (b"9" * 5000), "invalid_json", id="endless integer"),
        pytest.param(b'{"a": "%s"}' % (b"x" * 2**19), "too_large", id="large"),
        pytest.param(b'{"a":' * 33 + b"1" + b"}" * 33, "too_deep", id="deep"),
        pytest.param(b'{"a":' + b"[" * 200_000, "too_deep", id="bottomless"),
        pytest.param(json.dumps(dict.fromkeys(range(10_001), 1)).encode(), "too_many_fields", id="wide"),
        pytest.param(json.dumps({"a": {"b": [0] * 16_385}}).encode(), "vector_too_long", id="long"),
    ],
)
def test_an_unusable_event_is_refused_with_its_reason(value, expected):
    assert reason(DECODER.event, value) == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [("7", "7"), ('"7"', "7"), ("7.0", "7"), ('"007"', "007"), (str(2**70 + 1), str(2**70 + 1)), ("null", None)],
)
def test_events_and_answers_spell_an_id_alike(written, expected):
    message = b'{"id": %s, "label": 1}' % written.encode()
    assert DECODER.event(message)[0] == expected
    if expected:
        assert DECODER.answer(message).id == expected


def test_the_id_field_may_be_nested():
    decoder = Decoder(EventOptions(id_field="meta.uuid"))
    assert decoder.event(b'{"id": "no", "meta": {"uuid": 5}}')[0] == "5"
    assert decoder.event(b'{"meta.uuid": "flat"}')[0] == "flat"
    assert decoder.event(b'{"meta": 3}')[0] is None


def test_non_finite_numbers_become_null_and_the_event_is_kept():
    _, event, text = DECODER.event(b'\xef\xbb\xbf{"a": NaN, "b": -Infinity, "c": 1e999, "d": 2}')
    assert event == json.loads(text) == {"a": None, "b": None, "c": None, "d": 2}


def test_half_an_emoji_costs_only_itself():
    assert DECODER.event(b'{"a": "cut \\ud83d", "b": "\\ud83d\\ude00"}')[1] == {"a": "cut ?", "b": "\N{GRINNING FACE}"}


def test_a_list_of_one_class_is_that_class():
    assert DECODER.answer(b'{"id": "e1", "label": ["pos"]}').label == "pos"


def shape(value):
    """Depth, fields and longest array."""
    if not isinstance(value, dict | list):
        return 0, 0, 0
    is_object = isinstance(value, dict)
    depths, fields, lengths = zip((0, 0, 0), *map(shape, value.values() if is_object else value), strict=True)
    return 1 + max(depths), sum(fields) + len(value) * is_object, max(*lengths, 0 if is_object else len(value))


KEYS = st.text("a[{", max_size=2)
NESTED = st.recursive(KEYS | st.none(), lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner))


@settings(deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(KEYS, NESTED, max_size=7))
def test_the_limits_are_exact_whatever_brackets_the_strings_hold(event):
    decoder = Decoder(EventOptions(max_depth=3, max_fields=5, max_vector_length=2))
    limits = {"too_deep": 3, "too_many_fields": 5, "vector_too_long": 2}
    passed = [name for name, size in zip(limits, shape(event), strict=True) if size > limits[name]]
    value = json.dumps(event).encode()
    if passed:
        assert reason(decoder.event, value) in passed
    else:
        assert decoder.event(value) == (None, event, value)


def test_a_label_may_be_an_array_of_numbers():
    assert DECODER.answer(b'{"id": 1, "label": [1, 2.5]}').label == [1, 2.5]


def test_an_answer_may_bring_an_event_of_the_largest_size_but_no_larger():
    decoder = Decoder(EventOptions(max_bytes=100))
    event = b'{"a":1e5,"b":"%s"}' % (b"x" * 84)
    assert len(event) == 100
    assert decoder.answer(b'{"id": 1, "label": null, "event": %s}' % event) == Answer("1", None, event)
    assert reason(decoder.answer, b'{"id": 1, "label": 1, "event": %s}' % event.replace(b"x", b"xx")) == "too_large"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b'{"label": "a"}', "bad_id"),
        (b'{"id": "e1", "lable": "a"}', "bad_label"),
        (b'{"id": "e1", "label": ["a", "b"]}', "bad_label"),
        (b'{"id": "e1", "label": NaN}', "bad_label"),
        (b'{"id": "e1", "label": "a", "event": 3}', "not_an_object"),
    ],
)
def test_an_unusable_answer_is_refused_with_its_reason(value, expected):
    assert reason(DECODER.answer, value) == expected
