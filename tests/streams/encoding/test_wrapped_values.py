"""Numbers and times as programs really write them, and the envelopes that they come in."""

import base64
import json
import math
import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from labelsieve.streams.decoding.decoder import Decoder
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
    redacted = Redactor([f"{name}.ssn", f"{name}.user.ssn"]).event(text)
    for member, expected in (("order", "o1"), ("user.age", "3"), ("ssn", None), ("user.ssn", None)):
        assert Decoder(EventOptions(id_field=f"{name}.{member}")).event(redacted)[0] == expected
    assert b"secret" not in redacted


def test_redaction_drops_a_string_that_is_nested_without_end():
    text = json.dumps({"value": '{"a":' * 5000 + '{"ssn": "secret"}' + "}" * 5000}).encode()
    assert b"secret" not in Redactor(["*.ssn"]).event(text)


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
