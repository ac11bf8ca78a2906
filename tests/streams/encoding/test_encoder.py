import base64
import hashlib
import random
import uuid
from datetime import UTC, datetime

import numpy as np
import pytest

from labelsieve.streams.encoding.encoder import Encoding, infer_encoding
from labelsieve.streams.encoding.hashing import CODE_COLUMNS, TEXT_COLUMNS
from labelsieve.streams.encoding.inference import MAX_COLUMNS
from labelsieve.streams.options import EventOptions

WORDS = ["card", "lost", "payment", "late", "refund", "please", "account", "blocked", "transfer", "why", "my", "is"]
EPOCH = 1_700_000_000


def infer(sample, labelled=(), **options):
    return infer_encoding(sample, labelled, EventOptions(**options))


def events_of(make, count=2000, seed=0, name="x"):
    draw = random.Random(seed)
    return [{name: make(draw, row)} for row in range(count)]


def kinds(encoding):
    return [field.kind for field in encoding.fields]


def fresh_uuid(draw, row=0):
    return str(uuid.UUID(int=draw.getrandbits(128)))


def gaussians(draw, count):
    return [draw.gauss() for _ in range(count)]


def packed(numbers):
    return base64.b64encode(np.array(numbers, "<f4").tobytes()).decode()


FIELDS = {
    "floats": (lambda draw, _: draw.gauss(), ["number"]),
    "numbers as strings": (lambda draw, _: str(draw.gauss()), ["number"]),
    "numbers with gaps": (
        lambda draw, _: draw.choice([draw.gauss(), draw.gauss(), None, "n/a"]),
        ["number", "presence"],
    ),
    "numbers and words": (lambda draw, _: draw.choice([draw.gauss(), "low"]), ["number", "presence", "category"]),
    "hour of the day": (lambda _, row: row // 3 % 24, ["number"]),
    "numbers with units": (lambda draw, _: f"{draw.uniform(0, 999):.1f}ms", ["number"]),
    "lists of amounts": (lambda draw, _: gaussians(draw, draw.randint(1, 5)), ["summary"]),
    "JSON in a string": (lambda draw, _: f'{{"a": {draw.random()}}}', ["number"]),
    "booleans": (lambda draw, _: draw.random() < 0.3, ["category"]),
    "few categories": (lambda draw, _: draw.choice(["1", "2", "3", "more"]), ["category"]),
    "many categories": (lambda draw, _: f"shop-{draw.randrange(1000)}", ["hashed category"]),
    "postal codes": (lambda draw, _: f"{draw.randrange(40) * 500:05}", ["category"]),
    "tags": (lambda draw, _: draw.sample(WORDS, draw.randrange(4)), ["category"]),
    "numeric tags": (lambda draw, _: draw.sample(range(900), draw.randrange(6)), ["hashed category"]),
    "lists of objects": (
        lambda draw, _: [{"sku": draw.choice(WORDS), "price": draw.random()}],
        ["summary", "category"],
    ),
    "sentences": (lambda draw, _: " ".join(draw.choices(WORDS, k=6)), ["text"]),
    "text without spaces": (lambda draw, _: "".join(draw.choices("我的卡丢了请退款为什么", k=12)), ["text"]),
    "addresses": (lambda draw, _: "https://example.org/" + "/".join(draw.choices(WORDS, k=5)), ["ignored"]),
    "embeddings": (lambda draw, _: gaussians(draw, 64), ["embedding"]),
    "packed embeddings": (lambda draw, _: packed(gaussians(draw, 64)), ["embedding"]),
    "embeddings as text": (lambda draw, _: str(gaussians(draw, 40)), ["embedding"]),
    "images": (lambda draw, _: [gaussians(draw, 8) for _ in range(8)], ["embedding"]),
    "short arrays": (lambda draw, _: gaussians(draw, 2), ["numbers"]),
    "arrays of unlike numbers": (lambda draw, _: [1e6 * draw.random(), *gaussians(draw, 40)], ["numbers"]),
    "epoch milliseconds": (lambda _, row: (EPOCH + 1000 * row) * 1000, ["timestamp"]),
    "ISO times": (lambda draw, _: datetime.fromtimestamp(EPOCH + draw.random() * 1e8, UTC).isoformat(), ["timestamp"]),
    "day-first dates": (lambda draw, _: f"{draw.randint(1, 28)}/{draw.randint(1, 12)}/2024", ["timestamp"]),
    "ambiguous dates": (lambda draw, _: f"{draw.randint(1, 12)}/{draw.randint(1, 12)}/2024", ["ignored"]),
    "times of one hour": (lambda _, row: EPOCH + row, ["ignored"]),
    "UUIDs": (fresh_uuid, ["ignored"]),
    "digests": (lambda draw, _: draw.randbytes(48).hex(), ["ignored"]),
    "random base64": (lambda draw, _: base64.b64encode(draw.randbytes(64)).decode(), ["ignored"]),
    "a counter": (lambda _, row: 3 * row, ["ignored"]),
    "a slow counter": (lambda _, row: row // 50, ["ignored"]),
    "a counter on interleaved partitions": (lambda draw, row: row + draw.randrange(60), ["ignored"]),
    "a counter on partitions read in turn": (lambda _, row: row % 500 * 4 + row // 500, ["ignored"]),
    "nulls": (lambda *_: None, ["ignored"]),
}


@pytest.mark.parametrize("case", FIELDS)
def test_a_field_gets_its_kind_and_keeps_it_in_another_sample(case):
    make, expected = FIELDS[case]
    encoding = infer(events_of(make))
    assert kinds(encoding) == expected
    assert not encoding.outdated_by(infer(events_of(make, seed=1)))


@pytest.fixture(scope="module")
def mixed():
    draw = random.Random(0)
    events = [{"nested": {name: make(draw, row) for name, (make, _) in FIELDS.items()}} for row in range(400)]
    return events, infer(events)


def test_a_row_depends_only_on_its_event(mixed):
    events, encoding = mixed
    odd = [{}, {"nested": 3}, *({"nested": dict.fromkeys(FIELDS, value)} for value in ("x", 10**400, [[]], {}, 1e200))]
    batch = [*events[:200], *odd, *events[200:]]
    x = encoding.encode(batch)
    assert np.isfinite(x).all()
    assert np.array_equal(x, np.concatenate([encoding.encode([event]) for event in batch]))
    assert encoding.encode([]).shape == (0, x.shape[1])


def test_a_stored_encoding_gives_the_same_rows(mixed):
    events, encoding = mixed
    assert np.array_equal(
        Encoding.from_json(encoding.to_json(), EventOptions()).encode(events), encoding.encode(events)
    )


@pytest.mark.parametrize(
    ("old", "new"), [(b'"version":4', b'"version":5'), (b'"number"', b'"other"'), (b'"knows_blanks":false}', b"")]
)
def test_an_unsound_stored_encoding_is_refused(mixed, old, new):
    with pytest.raises(ValueError, match=r"format|Invalid|truncated"):
        Encoding.from_json(mixed[1].to_json().replace(old, new), EventOptions())


def test_hashes_do_not_change_without_a_new_format_version():
    encoding = infer(events_of(FIELDS["many categories"][0]) + events_of(FIELDS["sentences"][0], name="y"))
    signs = np.sign(encoding.encode([{"x": "shop-1", "y": "Où est ma carte 42?"}])).astype(np.int8)
    assert hashlib.sha256(signs[:, : CODE_COLUMNS + TEXT_COLUMNS].tobytes()).hexdigest()[:12] == "04d78e66ec60"


def test_ids_labels_and_ignored_fields_are_not_features():
    events = [
        {"id": n % 2, "label": n % 3, "meta": {"key": n % 4, "id": 1.5}, "debug": {"a": n % 5}, "tmp_a": n % 6}
        for n in range(50)
    ]
    encoding = infer(events, id_field="meta.key", ignore=("debug", "tmp_*"))
    assert [field.path for field in encoding.fields if field.width] == [("meta", "id")]


def test_whole_numbers_named_like_an_id_are_not_quantities():
    assert kinds(infer(events_of(lambda draw, _: draw.randrange(10**9), name="userId"))) == ["ignored"]
    assert kinds(infer(events_of(lambda draw, _: draw.randrange(20), name="shop_id"))) == ["category"]
    assert kinds(infer(events_of(lambda draw, _: draw.randrange(20), name="paid"))) == ["number"]


@pytest.mark.parametrize(
    ("case", "declared", "expected"),
    [
        ("a counter", "number", "number"),
        ("hour of the day", "category", "category"),
        ("UUIDs", "category", "hashed category"),
        ("few categories", "text", "text"),
        ("numeric tags", "vector", "numbers"),
        ("short arrays", "tags", "hashed category"),
    ],
)
def test_a_declared_kind_overrides_inference(case, declared, expected):
    assert kinds(infer(events_of(FIELDS[case][0]), kinds={"x": declared})) == [expected]


@pytest.mark.parametrize(
    ("case", "one", "other"),
    [
        ("floats", 1.5, " 1.5"),
        ("floats", None, 1e200),
        ("booleans", True, "True"),
        ("few categories", "2", 2.0),
        ("sentences", "Call 0800555 NOW", "call  0123456 now"),
        ("embeddings", [0.5] * 64, packed([0.5] * 64)),
        ("embeddings", None, [0.5] * 63),
        ("day-first dates", "01/02/2024", 1_706_745_600),
        ("ISO times", "2023-11-14T23:13:20+01:00", EPOCH * 1000),
    ],
)
def test_values_that_mean_the_same_give_the_same_row(case, one, other):
    first, second, missing = infer(events_of(FIELDS[case][0])).encode([{"x": one}, {"x": other}, {}])
    assert np.array_equal(first, second)
    assert np.array_equal(first, missing) == (one is None)


@pytest.mark.parametrize("case", ["sentences", "many categories", "embeddings"])
def test_a_block_has_about_unit_norm(case):
    events = events_of(FIELDS[case][0])
    assert np.linalg.norm(infer(events).encode(events), axis=1).mean() == pytest.approx(1, abs=0.05)


def test_only_vectors_that_come_with_one_length_are_given_one():
    vectors = np.random.default_rng(0).normal(0.5, 1, (200, 64))
    for rows, spread in ((vectors, (0.05, 1)), (vectors / np.linalg.norm(vectors, axis=1, keepdims=True), (0, 1e-5))):
        events = [{"x": row} for row in rows.tolist()]
        assert spread[0] <= np.linalg.norm(infer(events).encode(events), axis=1).std() < spread[1]


def test_texts_that_share_word_stems_are_close():
    texts = ["my payment was refunded", "refund my payments", "the card is blocked"]
    one, alike, unlike = infer(events_of(FIELDS["sentences"][0])).encode([{"x": text} for text in texts])
    assert one @ alike > 0.6 > 0.25 > one @ unlike


def test_a_rising_time_gives_its_place_in_the_week_and_not_its_level():
    encoding = infer(events_of(FIELDS["epoch milliseconds"][0]))
    now, next_year, tonight = encoding.encode([{"x": EPOCH + hours * 3600} for hours in (0, 52 * 168, 12)])
    assert np.allclose(now, next_year)
    assert np.linalg.norm(now - tonight) > 1


def test_fresh_keys_give_no_columns():
    draw = random.Random(0)
    events = [{"a": draw.random(), fresh_uuid(draw): 1, "map": {fresh_uuid(draw): 1}} for _ in range(50)]
    assert infer(events, labelled=events[:20]).encode(events).shape == (50, 1)


def test_a_map_with_many_recurring_keys_does_not_crowd_out_other_fields():
    events = events_of(lambda draw, _: {"by_user": {str(draw.randrange(50)): {"n": 1}}, "z": draw.random()})
    paths = {field.path for field in infer(events, max_fields=20).fields if field.width}
    assert paths == {("x", "z")}


def test_sparse_and_full_objects_are_read_alike():
    events = events_of(lambda draw, _: {word: draw.random() for word in draw.sample(WORDS, 2)})
    encoding = infer(events)
    sparse, full = encoding.encode([{"x": {"card": 1, "new": 5}}, {"x": dict.fromkeys(WORDS) | {"card": 1}}])
    assert np.array_equal(sparse, full)
    assert sorted(encoding.column_kinds[sparse != 0]) == ["indicator", "number"]


def test_labelled_events_supply_what_the_sample_lacks():
    labelled = [{"x": "fraud", "rare": value} for value in (10.0, 30.0, 20.0)]
    x = infer(events_of(lambda *_: "ok"), labelled).encode(labelled)
    assert x[:, 0] == pytest.approx([-1.2247, 1.2247, 0], abs=1e-3)
    assert x[:, -1].all()


@pytest.mark.parametrize("events", [[], [{}], [{"a": 1, "b": "x", "c": [1.0], "d": []}]])
def test_a_tiny_sample_gives_at_least_one_column(events):
    assert infer(events).encode([{"a": 2}]).shape[1] >= 1


def test_wide_fields_give_way_at_the_column_limit():
    draw = random.Random(0)
    events = [
        {"z": draw.random()} | {f"t{n}": " ".join(draw.choices(WORDS, k=6)) for n in range(25)} for _ in range(30)
    ]
    encoding = infer(events)
    assert len(encoding.centres) <= MAX_COLUMNS
    assert kinds(encoding)[-1] == "number"


def ordinary(draw, _):
    return {"amount": draw.gauss(), "colour": draw.choice(["red", "blue"])}


@pytest.mark.parametrize(
    ("change", "share", "outdated"),
    [
        (lambda draw: {"new": draw.random()}, 0.1, True),
        (lambda draw: {"new": draw.random()}, 0.003, False),
        (lambda draw: {"colour": "green"}, 0.05, True),
        (lambda draw: {"colour": "green"}, 0.002, False),
        (lambda draw: {"colour": fresh_uuid(draw)}, 1, True),
        (lambda draw: {"amount": draw.choice(WORDS)}, 1, True),
        (lambda draw: {"amount": 100 * draw.gauss()}, 1, True),
        (lambda draw: {"amount": 10 + draw.gauss()}, 1, True),
        (lambda draw: {"amount": 0.3 + 1.3 * draw.gauss()}, 1, False),
        (lambda draw: {"amount": 1e200}, 0.01, False),
        (lambda draw: {"amount": None}, 0.3, True),
    ],
)
def test_only_a_change_that_matters_outdates_an_encoding(change, share, outdated):
    later = events_of(lambda draw, row: ordinary(draw, row) | (change(draw) if draw.random() < share else {}), seed=1)
    assert infer(events_of(ordinary)).outdated_by(infer(later)) == outdated


def test_a_young_encoding_gives_way_at_each_doubling_and_any_to_new_settings():
    events = events_of(ordinary)
    assert infer(events[:50]).outdated_by(infer(events[:100]))
    assert not infer(events[:1000]).outdated_by(infer(events))
    assert infer(events).outdated_by(infer(events, ignore=("x",)))


def test_a_flood_of_one_text_does_not_make_the_field_a_category():
    events = events_of(FIELDS["sentences"][0])
    assert not infer(events).outdated_by(infer([events[0]] * 2000, labelled=events[:100]))
