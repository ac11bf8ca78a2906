"""Frames and arrays as events, and Series and arrays as labels."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from labelsieve import Settings, Sieve, UserError, select_rows
from labelsieve.service.api.frames import frame_events
from labelsieve.streams.options import EventOptions

FROZEN = {"model": {"strategy": "frozen"}}
NOON, VECTOR = datetime(2024, 3, 1, 12), [index / 4 for index in range(32)]
# Each kind of column: a value, the same in JSON, and its type in pandas and in polars.
KINDS = {
    "float": (1.5, 1.5, "float32", pl.Float32),
    "nullable float": (1.5, 1.5, "Float64", pl.Float64),
    "integer": (2**60 + 1, 2**60 + 1, "Int64", pl.Int128),
    "flag": (True, True, "boolean", pl.Boolean),
    "text": ("a b", "a b", "str", pl.String),
    "nullable text": ("a b", "a b", "string", pl.String),
    "category": ("red", "red", "category", pl.Categorical),
    "time": (NOON, "2024-03-01T12:00:00", "datetime64[ns]", pl.Datetime),
    "day": (date(2024, 3, 1), "2024-03-01", object, pl.Date),
    "duration": (timedelta(minutes=2), 120.0, "timedelta64[ns]", pl.Duration),
    "decimal": (Decimal("1.50"), 1.5, object, pl.Decimal(5, 2)),
    "tags": (["a", "b"], ["a", "b"], object, pl.List(pl.String)),
    "pair": ([0.5, 2.0], [0.5, 2.0], object, pl.Array(pl.Float64, 2)),
    "embedding": (VECTOR, VECTOR, object, pl.List(pl.Float32)),
    "array": (np.float32(VECTOR), VECTOR, object, pl.Array(pl.Float32, 32)),
    "struct": ({"at": NOON, "n": 1}, {"at": "2024-03-01T12:00:00", "n": 1}, object, None),
}


def every_kind(library, gap):
    """Two rows, of which the second is empty with `gap`."""
    cells = {name: [kind[0], None if gap else kind[0]] for name, kind in KINDS.items()}
    if library is pd:
        return pd.DataFrame({name: pd.Series(cells[name], dtype=kind[2]) for name, kind in KINDS.items()})
    cells["array"] = cells["embedding"]
    return pl.DataFrame([pl.Series(name, cells[name], kind[3]) for name, kind in KINDS.items()])


def as_dicts(frame):
    return frame.to_dicts() if isinstance(frame, pl.DataFrame) else frame.to_dict("records")


def events_held(events):
    sieve = Sieve(**FROZEN)
    sieve.teach(events, ["a"] * len(events))
    return {each["id"]: each["event"] for each in sieve.examples()}


def labels_held(sieve):
    return {each["id"]: each["label"] for each in sieve.examples()}


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize("library", [pd, pl])
def test_every_kind_of_column_is_read_as_in_dicts(library, gap):
    frame, full = every_kind(library, gap), {name: kind[1] for name, kind in KINDS.items()}
    expected = [full, dict.fromkeys(full) if gap else full]
    assert list(frame_events(frame, EventOptions())) == expected
    assert list(events_held(frame).values()) == list(events_held(as_dicts(frame)).values()) == expected


def test_the_odd_values_of_pandas_and_numpy():
    missing = [pd.NA, pd.NaT, np.nan, np.inf, np.datetime64("NaT", "ns"), Decimal("NaN")]
    odd = {"bin": pd.Interval(0, 1), "month": pd.Period("2024-03"), "at": np.datetime64(NOON, "ns"), "gaps": missing}
    read = {"bin": "(0, 1]", "month": "2024-03", "at": "2024-03-01T12:00:00", "gaps": [None] * 6}
    odd |= {7: 1, ("size", "mean"): 2, None: 3, NOON.replace(tzinfo=UTC): 4}
    read |= {"7": 1, "('size', 'mean')": 2, "None": 3, "2024-03-01T12:00:00Z": 4}
    assert events_held([odd]) == events_held(pd.DataFrame([odd])) == {"taught-0": read}


def test_ids_come_from_a_column_or_an_index_of_that_name_and_may_be_missing():
    frame = pd.DataFrame({"id": [7, None], "size": [1, 2]}, index=[40, 50])
    for events in frame, frame.set_index("id"), as_dicts(frame):
        assert [each.id for each in Sieve().process(events)] == ["7", "1"]
    assert [each.id for each in Sieve().process(frame[["size"]])] == ["0", "1"]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_stream_of_frames_goes_as_its_dicts_do(library):
    draw = np.random.default_rng(0)
    size, vectors = draw.normal(size=2100), draw.normal(size=(2100, 32))
    shops = [("x", "y", None)[row % 3] for row in range(2100)]
    gappy = np.where(draw.random(2100) < 0.1, np.nan, size)
    frame = library.DataFrame({"size": gappy, "shop": shops, "vector": list(vectors)})

    def outcome(form):
        sieve = Sieve(budget="10%", **FROZEN)
        sieve.teach(form(frame[:40]), size[:40] > 0)
        predictions, model = sieve.process(form(frame[:100])), sieve.model()
        later = list(model.predictions(form(frame))), model.probabilities(form(frame[:9]))
        return predictions, sieve.take_requests(), *later

    assert outcome(lambda part: part) == outcome(as_dicts)


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        (pd.DataFrame({"a": [1, object()]}), "event 1 .* in 'a', a object"),
        (pd.DataFrame([[1, 2]], columns=[0, "0"]), "several columns named '0'"),
        (np.ones(3), "two dimensions, and this one has 1"),
        (pl.DataFrame({"a": [1]}).lazy(), "LazyFrame .* collect"),
        (pl.DataFrame({"a": ["", "x" * 2000]}), "event 1 .*max_bytes"),
        (pl.DataFrame({"a": [[1], [1] * 41]}), "event 1 .*max_vector_length"),
        (pd.DataFrame({"a": [np.ones(41)]}), "event 0 .*max_vector_length"),
        (pd.DataFrame({"a": [[1], [[[1]]]]}), "event 1 .*max_depth"),
        (pd.DataFrame({"a": [dict.fromkeys(range(30))], "b": [dict.fromkeys(range(30))]}), "max_fields"),
        (pd.DataFrame({"id": ["a", True]}), "event 1 .* an id is"),
    ],
)
def test_a_bad_frame_is_refused_with_its_cause(events, cause):
    sieve = Sieve(events={"max_bytes": 1500, "max_vector_length": 40, "max_depth": 3, "max_fields": 50})
    with pytest.raises(UserError, match=cause):
        sieve.process(events)
    assert sieve.status().events == 0


@pytest.mark.parametrize(
    "labels",
    [
        [1, None, 0],
        np.array([1, np.nan, 0]),
        np.array([[1], [np.nan], [0]]),
        pd.Series([1, None, 0], [9, 8, 7], "Int64"),
        pd.Series([1, None, 0], dtype="category"),
        pd.DataFrame({"y": [1, pd.NA, 0]}),
        pl.Series([1, None, 0]),
        pl.DataFrame({"y": [1, None, 0]}),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_teaching_goes_by_position_and_passes_over_missing_labels(labels):
    sieve, events = Sieve(**FROZEN), pd.DataFrame({"id": list("abc"), "size": [1, 2, 3]})
    sieve.teach(events[1:2], [1])
    sieve.teach(events, labels)
    assert labels_held(sieve) == {"a": 1, "b": 1, "c": 0}


def test_a_series_answers_by_id_and_its_gaps_leave_requests_open():
    sieve = Sieve(**FROZEN)
    sieve.process(pd.DataFrame({"id": [10, 20, 30], "size": [1, 5, 9]}))
    sieve.learn(pd.Series({30: "large", 10: "small"}))
    sieve.learn(pd.Series({10: None, 20: None}, dtype=object))
    assert (labels_held(sieve), sieve.status().open_requests) == ({"10": "small", "30": "large"}, 1)
    for labels in np.array(["small"]), pl.Series(["small"]):
        with pytest.raises(UserError, match="by id"):
            sieve.learn(labels)
    with pytest.raises(UserError, match=r"missing.* use None"):
        sieve.learn({10: pd.NA})
    with pytest.raises(UserError, match="not as a str"):
        sieve.teach([{"size": 1}], "y")


def test_an_event_of_nothing_but_nan_is_as_blank_as_one_of_none():
    sieve = Sieve(**FROZEN)
    sieve.teach([{"size": size} for size in range(10)], np.arange(10) > 4)
    for events in [{"size": None}], [{"size": np.nan}], pd.DataFrame({"size": [np.nan]}):
        assert next(sieve.model().predictions(events)).prediction is None


def test_a_few_taught_labels_give_a_model_that_reads_their_fields():
    sieve = Sieve(**FROZEN)
    sieve.teach([{"size": size} for size in (1, 9, 2, 8)], ["small", "large"] * 2)
    assert [each.prediction for each in sieve.model().predict([{"size": 1.5}, {"size": 8.5}])] == ["small", "large"]


@pytest.mark.parametrize("library", [pd, pl])
def test_select_takes_frames(library):
    pool = [{"id": f"r{row}", "size": row * 37 % 100 if row % 9 else None} for row in range(60)]
    labels = [{"id": each["id"], "label": str(each["size"] > 50) if each["size"] else None} for each in pool[:12]]
    chosen = [select_rows(make(pool), make(labels), 3, Settings(**FROZEN)).rows for make in (list, library.DataFrame)]
    assert [each["id"] for each in chosen[0]] == [each["id"] for each in chosen[1]]
