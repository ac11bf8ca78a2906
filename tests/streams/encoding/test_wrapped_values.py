"""Numbers and times as programs really write them, and the envelopes that they come in."""

import base64
import json
import math
import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from labelsieve.streams.decoding.decoder import Decoder
from labelsieve.streams.decoding.objects import lookup
from labelsieve.streams.decoding.redaction import Redactor
from labelsieve.streams.encoding.encoder import infer_encoding
from labelsieve.streams.encoding.quantities import as_decimal, as_quantity
from labelsieve.streams.encoding.times import DAY_FIRST, MONTH_FIRST, as_seconds, fitting_orders
from labelsieve.streams.options import EventOptions

DRAW = random.Random(0)
AMOUNTS = [DRAW.randrange(-50_000, 200_000) / 100 for _ in range(60)]
TIMES = [datetime(2024, 3, 1, tzinfo=UTC) + timedelta(minutes=DRAW.randrange(90_000)) for _ in range(40)]
DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
ROW = {"type": "struct", "fields": [DECIMAL | {"field": "amount"}]}


def packed(number, digits=2):
    return base64.b64encode(round(number * 10**digits).to_bytes(4, signed=True)).decode()


WRAPPERS = {
    "value": lambda members: {"value": json.dumps(members)},
    "data_base64": lambda members: {"data_base64": base64.b64encode(json.dumps(members, indent=1).encode()).decode()},
    "a.b": lambda members: {"a": json.dumps({"b": json.dumps(members)})},
    "attributes": lambda members: {"attributes": [{"key": key, "value": each} for key, each in members.items()]},
    "Tags": lambda members: {"Tags": [{"Name": key, "Value": each} for key, each in members.items()]},
    "pairs": lambda members: {"pairs": list(map(list, members.items()))},
}
ENVELOPES = {
    **{f"{name}.amount": lambda n, wrap=wrap: wrap({"amount": n}) for name, wrap in WRAPPERS.items()},
    "payload.amount": lambda n: {"schema": ROW, "payload": {"amount": packed(n)}},
    "payload.after.amount": lambda n: {
        "schema": {"type": "struct", "fields": [ROW | {"field": "after"}]},
        "payload": {"after": {"amount": packed(n)}},
    },
    "after.amount": lambda n: {"after": {"amount": {"scale": 2 + (n > 0), "value": packed(n, 2 + (n > 0))}}},
    "price": lambda n: {"price": f"{'-' * (n < 0)}${abs(n):,.2f}"},
    "took": lambda n: {"took": f"{n}ms" if n < 1000 else f"{n / 1000}s"},
}


@pytest.mark.parametrize("name", ENVELOPES)
def test_a_wrapped_number_gives_the_column_that_a_plain_one_does(name):
    plain, wrapped = [{"amount": each} for each in AMOUNTS], list(map(ENVELOPES[name], AMOUNTS))
    encoding = infer_encoding(wrapped, [], EventOptions())
    assert [(".".join(field.path), field.kind) for field in encoding.fields if field.width] == [(name, "number")]
    assert encoding.encode(wrapped) == pytest.approx(infer_encoding(plain, [], EventOptions()).encode(plain), abs=1e-4)


@pytest.mark.parametrize("name", WRAPPERS)
def test_ids_and_redaction_reach_into_a_wrapper(name):
    text = json.dumps(WRAPPERS[name]({"order": "o1", "ssn": "secret", "user": {"ssn": "secret", "age": 3}})).encode()
    cleaned = Redactor([f"{name}.ssn", f"{name}.user.ssn"]).event(text)
    for member, expected in (("order", "o1"), ("user.age", "3"), ("ssn", None), ("user.ssn", None)):
        assert Decoder(EventOptions(id_field=f"{name}.{member}")).event(cleaned)[0] == expected
    assert b"secret" not in cleaned


def in_base64(text, encoding="utf-8"):
    return base64.b64encode(text.encode(encoding)).decode()


def redacted(value, pattern="value.ssn"):
    return json.loads(Redactor([pattern]).event(json.dumps({"value": value}).encode()))["value"]


PRIVATE = '{"ssn": "secret", "order": "o1"}'
UNUSUAL = {
    "NaN": '{"ssn": "secret", "order": "o1", "a": NaN}',
    "infinity": '{"ssn": "secret", "order": "o1", "a": [-Infinity, 1e999]}',
    "half an emoji": r'{"ssn": "secret", "order": "o1", "a": "\ud83d"}',
    "a sign first": '{"$schema": 1, "ssn": "secret", "order": "o1"}',
    "an accent first": '{"é": 1, "ssn": "secret", "order": "o1"}',
    "a tab": '{\t"ssn": "secret", "order": "o1"}',
}
READABLE = {
    **UNUSUAL,
    **{f"{name} in base64": in_base64(text) for name, text in UNUSUAL.items()},
    "a BOM": "\ufeff" + PRIVATE,
    "blanks": " \r\n\t" + PRIVATE,
    "pairs with NaN": '[["ssn", "secret"], ["order", "o1"], ["a", NaN]]',
    "base64 without padding": in_base64(PRIVATE).rstrip("="),
    "base64 for URLs": base64.urlsafe_b64encode(b'{"a": "???>>>", "ssn": "secret", "order": "o1"}').decode(),
}
UNREADABLE = {
    "cut short": PRIVATE[:-5],
    "two lines": f"{PRIVATE}\n{PRIVATE}",
    "a raw line break": '{"ssn": "secret", "a": "\n"}',
    "a dict of Python": str(json.loads(PRIVATE)),
    "encoded twice": json.dumps(json.dumps(json.loads(PRIVATE), indent=1)),
    "an endless number": '{"ssn": "secret", "a": ' + "1" * 5000 + "}",
    "too deep": '["a", ' + "[" * 200_000 + PRIVATE + "]" * 200_001,
    "base64 cut short": in_base64(PRIVATE)[:-7],
    "base64 of cp1252": in_base64(UNUSUAL["an accent first"], "cp1252"),
    "base64 of a BOM": in_base64(PRIVATE, "utf-8-sig"),
    "base64 of blanks": in_base64("\n  " + PRIVATE),
    "base64 of an array": in_base64(f"[{PRIVATE}]"),
}


@pytest.mark.parametrize("name", READABLE)
def test_a_string_is_read_and_redacted_as_a_whole_event_would_be(name):
    assert lookup(READABLE[name], "ssn") == "secret"
    cleaned = redacted(READABLE[name])
    assert (lookup(cleaned, "ssn"), lookup(cleaned, "order")) == (None, "o1")
    assert "secret" not in cleaned


@pytest.mark.parametrize("name", UNREADABLE)
def test_json_that_cannot_be_read_is_dropped_if_it_may_hold_a_redacted_field(name):
    value = UNREADABLE[name]
    assert [redacted(value, pattern) for pattern in ("value.ssn", "*.ssn", "va?ue.s*")] == [None] * 3
    assert [redacted(value, pattern) for pattern in ("ssn", "other.*", "values.ssn")] == [value] * 3


@pytest.mark.parametrize(
    "value", ['{"a": 1.50, "b": NaN}', in_base64('{ "a": 1}'), "[1, 2]", '[INFO] got {"a": 1}', "{name}", "eyJ", "é"]
)
def test_a_string_with_nothing_to_hide_stays_as_it_is(value):
    assert redacted(value, "*.ssn") == value


@pytest.mark.parametrize("wrap", [str, in_base64])
def test_a_repeated_key_in_a_string_hides_nothing(wrap):
    assert redacted(wrap('{"user": {"ssn": "secret"}, "user": 1}'), "value.user.ssn") == wrap('{"user":1}')


def test_a_pair_is_redacted_among_items_that_are_none():
    tags = [{"key": "ssn", "value": "secret"}, {"key": "empty"}, ["ssn", "secret"], None]
    assert redacted(tags) == [{"key": "empty"}, None]


def test_redaction_drops_a_string_that_is_nested_without_end():
    assert redacted('{"a":' * 5000 + PRIVATE + "}" * 5000, "*.ssn") is None


def test_numbers_in_lists_of_objects_are_summed_up():
    events = [{"items": [{"price": each} for each in AMOUNTS[row : row + 1 + row % 3]]} for row in range(50)]
    encoding = infer_encoding(events, [], EventOptions())
    x = encoding.encode([{"items": [{"price": 10.0}, {"price": "$30"}, {}]}])
    assert x[0] * encoding.scales + encoding.centres == pytest.approx([40, 20, 10, 30, 2], abs=1e-2)


@pytest.mark.parametrize(
    ("written", "number"),
    [("1.234,50 €", 1234.5), ("12,5 kg", 12_500), ("2 KiB", 2048), ("-3.5°C", -3.5), ("USD 1,200", 1200), ("7%", 7)],
)
def test_a_written_quantity(written, number):
    assert as_quantity(written) == number


@pytest.mark.parametrize("value", ["", "not base64", "A" * 400, {"scale": "x", "value": "AQ=="}, {"scale": 999}, []])
def test_what_is_no_decimal_is_missing(value):
    assert math.isnan(as_decimal(value, 2))


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S UTC",
        "%-m/%-d/%y %-I:%M %p",
        "%d-%m-%Y %H:%M",
        "%Y.%m.%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%d-%b-%Y %H:%M",
        "%a %b %e %H:%M:%S %Y",
        "%a %b %d %H:%M:%S GMT %Y",
        "%Y-%m-%d %H:%M:%S.000 +0000 UTC m=+0.01",
        "%d/%b/%Y:%H:%M:%S %z",
        "%a, %d %b %Y %H:%M:%S %z",
        "%B %d, %Y %I:%M %p",
    ],
)
def test_a_written_time_is_read_exactly(form):
    written = [each.strftime(form) for each in TIMES]
    (order,) = fitting_orders(written)
    assert [as_seconds(each, order) for each in written] == [each.timestamp() for each in TIMES]


@pytest.mark.parametrize("form", ["%b %e %H:%M:%S", "%H:%M", "%I:%M:%S %p"])
def test_a_time_without_a_year_keeps_its_place_in_the_day(form):
    seconds = np.array([as_seconds(each.strftime(form)) for each in TIMES])
    assert (seconds % 86_400).tolist() == [each.timestamp() % 86_400 for each in TIMES]


def test_day_and_month_are_never_swapped():
    assert fitting_orders(["01/02/2024"]) == [DAY_FIRST, MONTH_FIRST]
    assert math.isnan(as_seconds("13/02/2024", MONTH_FIRST))
    assert math.isnan(as_seconds("02/13/2024", DAY_FIRST))
    assert as_seconds("2024/03/01", DAY_FIRST) == as_seconds("2024-03-01")


@pytest.mark.parametrize("value", ["May", "1.2.3", "10.0.0.12", "3rd", "see you at 10:30", "99:99"])
def test_other_strings_are_no_times(value):
    assert not fitting_orders([value])
