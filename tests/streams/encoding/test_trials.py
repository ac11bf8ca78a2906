"""Labels decide on the readings that may mean nothing."""

import base64
import random
import uuid
from datetime import datetime, timedelta

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from labelsieve.streams.encoding.dependence import Distances, evidence
from labelsieve.streams.encoding.encoder import Encoding, infer_encoding
from labelsieve.streams.encoding.leaks import leaking_fields
from labelsieve.streams.encoding.trials import MOST_TRIALS, Jury
from labelsieve.streams.options import EventOptions

WORDS = ["blue", "warm", "pink", "tall", "mini", "kids", "soft", "wood", "eco", "pro", "big", "steel"]
CODES = sorted(random.Random(1).sample(range(1000, 9999), 24))


def amount(draw, y):
    return draw.uniform(0, 480) + 520 * y


def moment(draw, y):
    return datetime(2024, 3, 1) + timedelta(hours=draw.uniform(0, 6) + 12 * y)


HIDDEN = {
    "URL": lambda draw, y: f"https://{['news', 'bonus'][y]}.example.com/{draw.choice(WORDS)}/{draw.randrange(10**7)}",
    "e-mail": lambda draw, y: f"{draw.choice(WORDS)}{draw.randrange(9999)}@{['gmail.com', 'tempmail.io'][y]}",
    "IP address": lambda draw, y: f"{['185.220', '185.155'][y]}.{draw.randrange(256)}.{draw.randrange(256)}",
    "payee": lambda draw, y: f"{['AMZN*', 'BETWAY*'][y]}{draw.randrange(10**8):X}",
    "phone number": lambda draw, y: f"{['0171', '0900'][y]}{draw.randrange(10**7):07}",
    "log line": lambda draw, y: f"worker {draw.randrange(9)} took {amount(draw, y):.2f} ms for {draw.choice(WORDS)}",
    "bare decimal": lambda draw, y: base64.b64encode(int(100 * amount(draw, y)).to_bytes(3)).decode(),
    "numeric code": lambda draw, y: draw.choice(CODES[y::2]),
    "clock time": lambda draw, y: f"{moment(draw, y):%H:%M:%S}",
    "currency": lambda draw, y: f"{draw.uniform(1, 99):.2f} {['EUR', 'USD'][y]}",
}


def stream(make, count=300, seed=0, informative=True):
    draw = random.Random(seed)
    classes = [draw.randrange(2) for _ in range(count)]
    values = [(y, 0) if informative else (draw.randrange(2), y) for y in classes]
    events = [{"x": make(draw, shown), "other": draw.gauss(shift)} for shown, shift in values]
    return events, list(map(str, classes))


def judged(events, labels, count=100, **jury):
    return infer_encoding(events, events[:count], EventOptions(), Jury(labels[:count], **jury))


def adopted(encoding):
    return [field for field in encoding.fields if field.by_trial and field.width]


@pytest.mark.parametrize("case", HIDDEN)
def test_a_reading_is_taken_up_where_labels_depend_on_it_and_only_there(case):
    events, labels = stream(HIDDEN[case])
    encoding = Encoding.from_json(judged(events, labels).to_json(), EventOptions())
    assert adopted(encoding)
    x, y = encoding.encode([{"x": each["x"]} for each in events]).astype(float), np.array(labels) == "1"
    weights = x[:100].T @ np.linalg.solve(x[:100] @ x[:100].T + 0.1 * np.eye(100), y[:100] - 0.5)
    assert np.mean((x[100:] @ weights > 0) == y[100:]) > 0.9
    assert not adopted(judged(*stream(HIDDEN[case], informative=False)))


@pytest.mark.parametrize(("make", "used"), [(HIDDEN["URL"], True), (lambda draw, _: draw.randbytes(16).hex(), False)])
def test_before_any_label_only_strings_that_form_groups_guide_the_questions(make, used):
    assert bool(adopted(judged(*stream(make, 50), count=0))) == used


def test_identifiers_seldom_get_a_column_by_chance():
    runs = (stream(lambda draw, _: str(uuid.UUID(int=draw.getrandbits(128))), 60, seed) for seed in range(40))
    assert sum(bool(adopted(judged(*run, count=40))) for run in runs) <= 4


def test_an_encoding_gives_way_when_a_reading_is_taken_up_or_loses_its_support():
    events, labels = stream(HIDDEN["URL"], 1000)
    before, after = infer_encoding(events, [], EventOptions()), judged(events, labels)
    assert (before.census["waiting"], after.census["waiting"]) == (1, 0)
    assert before.outdated_by(after)
    assert not after.outdated_by(judged(events, labels, 200, in_use=after.fields))
    assert after.outdated_by(judged(events, labels[::-1], 200, in_use=after.fields))


def test_a_number_whose_size_matters_is_not_also_a_category():
    assert not adopted(judged(*stream(lambda draw, y: draw.randrange(15) + 15 * y), count=300))


def test_a_column_that_a_file_is_sorted_by_counts_unless_only_an_import_shows_that():
    events, labels = stream(amount)
    events, labels = zip(*sorted(zip(events, labels, strict=True), key=lambda pair: pair[0]["x"]), strict=True)
    assert adopted(judged(events, labels, 300))
    for given in events, [{"x": each["x"]} for each in events]:
        assert not adopted(judged(given, labels, 300, imported=range(300)))


def test_numbers_as_labels_judge_too():
    events, labels = stream(HIDDEN["e-mail"])
    assert adopted(judged(events, [[1e6 * int(label) + row, 1.0] for row, label in enumerate(labels)]))


def test_dates_of_unknown_order_give_their_time_of_day_and_say_how_they_are_taken():
    def date(draw, y):
        return f"{draw.randint(1, 12)}/{draw.randint(1, 6) + 6 * y}/24 {draw.randrange(24)}:30"

    events, labels = stream(date)
    (unjudged,) = infer_encoding([{"x": each["x"]} for each in events], [], EventOptions()).fields
    assert (unjudged.kind, "both day first and month first" in unjudged.why) == ("time of day", True)
    assert any("taken day first" in field.why for field in adopted(judged(events, labels, 300)))


def test_fields_past_the_limit_of_trials_say_so():
    draw = random.Random(0)
    events = [{f"f{n}": draw.randbytes(8).hex() for n in range(MOST_TRIALS)} for _ in range(25)]
    whys = [field.why for field in infer_encoding(events, [], EventOptions()).fields]
    assert "once labels depend" in whys[0]
    assert "Too many others" in whys[-1]


def test_the_statistic_is_the_unbiased_distance_correlation():
    x, y = np.random.default_rng(0).normal(size=(2, 12, 3))

    def covariance(a, b):
        a, b, n = cdist(a, a), cdist(b, b), len(a)
        return (a * b).sum() - 2 / (n - 2) * a.sum(axis=0) @ b.sum(axis=0) + a.sum() * b.sum() / (n - 1) / (n - 2)

    expected = covariance(x, y) / np.sqrt(covariance(x, x) * covariance(y, y))
    assert np.vdot(Distances(x).unit, Distances(y).unit) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("columns", "shares"), [(1, [0.5, 0.5]), (200, [0.9, 0.1]), (3, [0.2] * 5)])
def test_by_chance_the_evidence_has_the_tail_of_a_standard_normal(columns, shares):
    draw = np.random.default_rng(0)
    inputs, y = Distances(draw.normal(size=(60, columns))), np.eye(len(shares))[draw.choice(len(shares), 60, p=shares)]
    scores = np.array([evidence(inputs, Distances(draw.permutation(y))) for _ in range(1500)])
    assert 0.025 < np.mean(scores > 1.645) < 0.075
    assert np.mean(scores > 2.576) < 0.012


LEAKS = {
    "in other words": (lambda _, y: ["fine", "chargeback"][y], True),
    "by being there": (lambda draw, y: draw.random() if y else None, True),
    "within a text": (lambda draw, y: f"closed as {['ham', 'spam'][y]} by agent {draw.randrange(999)}", True),
    "a threshold": (amount, False),
    "a strong hint": (lambda draw, y: y if draw.random() < 0.85 else 1 - y, False),
    "an identifier": (lambda draw, _: draw.randbytes(8).hex(), False),
}


@pytest.mark.parametrize("case", LEAKS)
def test_only_a_field_that_spells_the_class_is_a_leak(case):
    events, labels = stream(LEAKS[case][0])
    names = [["ham", "spam"][int(each)] for each in labels]
    assert leaking_fields(judged(events, names).fields, events, names) == ["x"] * LEAKS[case][1]


def test_a_number_that_follows_the_label_exactly_is_a_leak():
    events, _ = stream(amount)
    labels = [each["x"] ** 2 for each in events]
    assert leaking_fields(judged(events, labels).fields, events, labels) == ["x"]


@pytest.mark.parametrize("count", [40, 100, 300])
def test_measurements_of_many_classes_do_not_become_categories(count):
    draw = np.random.default_rng(count)
    classes, centres = draw.integers(10, size=600), draw.uniform(-10, 40, (10, 12))
    rows = (centres[classes] + draw.normal(0, 4, (600, 12))).clip(0, 30).astype(int).tolist()
    assert not adopted(
        judged([dict(zip("abcdefghijkl", row, strict=True)) for row in rows], classes.astype(str), count)
    )


ODD = [
    *(
        None,
        True,
        0,
        -1,
        10**400,
        1e308,
        1_700_000_000,
        "",
        " ",
        "nan",
        "inf",
        "0012",
        "12ms",
        "1e999s",
        "9" * 5000 + "h",
    ),
    *(
        "{",
        "{}",
        "[]",
        '{"a": [1]}',
        "[1e999]",
        "eyJ",
        "eyJhIjoxfQ==",
        "AQ==",
        "[" * 3000 + "]" * 3000,
        "\u0663\u0664 kg",
    ),
    *("1/2/24", "31/12/9999 23:59 -2359", "0001-01-01T00:00+23:00", "10:30 +9999", "99:99", "a b", "\u6211"),
    *([], {}, [[]], [None], [1, "2kg"], [{"a": 1}, 5], [["k", {}]], {"scale": 400, "value": "AQ=="}, {"a": "x"}),
]


@pytest.mark.parametrize("seed", range(3))
def test_any_mixture_of_values_gives_finite_rows(seed):
    draw, makers = random.Random(seed), list(HIDDEN.values())
    for _ in range(12):
        odd, make, share = draw.sample(ODD, draw.randint(1, 4)), draw.choice(makers), draw.choice([0.02, 0.3, 1])
        events, labels = stream(make, draw.choice([1, 6, 40]), draw.randrange(99))
        events = [{"x": draw.choice(odd) if draw.random() < share else each["x"]} for each in events]
        events = draw.choice([events, [{"list": [each, each]} for each in events]])
        encoding = Encoding.from_json(judged(events, labels).to_json(), EventOptions())
        assert np.isfinite(encoding.encode([*events, *({"x": each, "list": [{"x": each}]} for each in ODD)])).all()
        assert leaking_fields(encoding.fields, events, labels) in ([], ["x"], ["list.x"])
