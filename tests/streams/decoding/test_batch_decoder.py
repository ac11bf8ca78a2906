"""The quick reader must give what the careful one gives, or stand back."""

import enum
import json
import random

import numpy as np
import pytest

from labelsieve.streams.decoding.batch_decoder import BatchDecoder
from labelsieve.streams.decoding.decoder import Decoder
from labelsieve.streams.decoding.event_batch import joined, take_column
from labelsieve.streams.encoding.encoder import infer_encoding
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.files.read import read_chunks, read_rows
from labelsieve.streams.options import EventOptions


class Colour(enum.StrEnum):
    RED = "red"


def tabulator(**options):
    options = EventOptions(**options)
    return BatchDecoder(Decoder(options), options)


def flat_event(draw, row):
    event = {"id": draw.choice([f"e{row}", row, float(row), "", None]), "size": draw.gauss(5, 2)}
    event |= {"colour": draw.choice(["red", " red", "blue", None]), "count": draw.randrange(1000)}
    event |= {"vector": [draw.gauss(0, 1) for _ in range(40)], "paid": draw.random() < 0.5, "größe": draw.random()}
    if draw.random() < 0.1:
        event[draw.choice(["size", "colour", "count", "paid"])] = draw.choice([None, "12.5", True, 1e200, [1, 2]])
    keys = [key for key in event if draw.random() < 0.95]
    return {key: event[key] for key in draw.sample(keys, len(keys))}


@pytest.mark.parametrize("seed", range(3))
def test_a_table_has_the_ids_and_rows_of_its_events(seed):
    draw, decoder = random.Random(seed), Decoder(EventOptions())
    events = [flat_event(draw, row) for row in range(600)]
    encoding, texts = infer_encoding(events, [], EventOptions()), [json.dumps(each).encode() for each in events]
    for read, given in (tabulator().from_json, texts), (tabulator().from_objects, events):
        # Each try teaches it a few more of the types that the keys can hold.
        ids, table = next(filter(None, (read(given) for _ in range(20))))
        assert list(ids) == [decoder.event(text)[0] for text in texts]
        assert np.array_equal(encoding.encode(table), encoding.encode(events))


@pytest.mark.parametrize("keys", ["abc", "cab", "axbc", "ab"])
def test_numbers_are_found_wherever_they_stand_in_a_row(keys):
    draw = random.Random(0)
    events = [{key: draw.gauss(ord(key), 1) for key in "abcx"} for _ in range(100)]
    encoding = infer_encoding([{key: each[key] for key in "abc"} for each in events], [], EventOptions())
    events = [{key: each[key] for key in keys} for each in events]
    assert np.array_equal(encoding.encode(tabulator().from_objects(events).events), encoding.encode(events))


def test_it_leaves_half_an_emoji_to_the_decoder():
    events = [{"a": "whole"}, {"a": "\ud800"}]
    assert tabulator().from_objects(events) is None
    assert tabulator().from_json([json.dumps(each).encode() for each in events]) is None


@pytest.mark.parametrize(
    ("options", "bad"),
    [
        ({"max_bytes": 400}, {"a": "x" * 400}),
        ({"max_bytes": 400}, {"a": [0.123456789012345] * 30}),
        ({"max_bytes": 400}, {"a": 10**500}),
        ({"max_vector_length": 3}, {"a": [1, 2, 3, 4]}),
        ({"max_vector_length": 35}, {"v": [0.5] * 40}),
        ({"max_bytes": 600}, {"v": [0.123456789012345] * 40}),
        ({"max_depth": 2}, {"v": [0.5] * 39 + [[0.5]]}),
        ({"max_fields": 2}, {"a": 1, "b": 2, "c": 3}),
        ({"max_depth": 1}, {"a": [1]}),
        ({}, {"id": True}),
        ({}, {"id": "x" * 600}),
        ({}, [1]),
    ],
)
def test_it_stands_back_from_what_the_decoder_refuses(options, bad):
    with pytest.raises(BadMessageError):
        Decoder(EventOptions(**options)).event(json.dumps(bad).encode())
    reader, events = tabulator(**options), [{"a": 1}, bad]
    for _ in range(2):
        assert reader.from_objects(events) is None
        assert reader.from_json([json.dumps(each).encode() for each in events]) is None
    assert (reader.from_objects(events[:1]) is None) == (options.get("max_depth") == 1)


@pytest.mark.parametrize("value", [Colour.RED, np.str_("red"), np.float32(1), np.zeros(2), {"b": 1}, ["tag"]])
def test_it_stands_back_from_values_that_are_not_plain(value):
    reader = tabulator()
    assert reader.from_objects([{"a": "blue"}, {"a": 1}, {"a": [1]}]) is not None
    assert reader.from_objects([{"a": "blue"}, {"a": value}]) is None


@pytest.mark.parametrize("odd", [[1] * 40, None, [0.5] * 39, [0.5] * 39 + [None], [[0.5] * 20] * 2, "text", 5, []])
@pytest.mark.parametrize("kinds", [{}, {"v": "tags"}])
def test_embeddings_are_read_in_bulk_or_not_at_all(odd, kinds):
    events = [{"v": row} for row in np.random.default_rng(0).normal(size=(60, 40)).round(1).tolist()]
    encoding = infer_encoding(events, [], EventOptions(kinds=kinds))
    events += [{"v": odd}, {}]
    for flat in tabulator().from_objects(events), tabulator().from_json([json.dumps(e).encode() for e in events]):
        assert (flat is not None) == (odd in ([1] * 40, None))
        if flat:
            assert "v" in flat.events.vectors
            assert np.array_equal(encoding.encode(flat.events), encoding.encode(events))


def test_the_tables_of_a_file_can_be_cut_and_joined(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,Kind,b\n" + "".join(f"{row},k{row % 3},x\n" for row in range(4500)))
    chunks, rows = list(read_chunks(path, "kind")), [row for rows in read_rows(path, "kind") for row in rows]
    labels, events = take_column(joined([chunks[0][5:], *chunks[1:]]), "label")
    assert labels == [row.pop("label") for row in rows[5:]]
    assert list(events) == rows[5:]
    assert events[0] == {"a": 5, "b": "x"}
    assert tabulator().from_objects(chunks[0]).events is chunks[0]
    assert tabulator(max_fields=2).from_objects(chunks[0]) is None
