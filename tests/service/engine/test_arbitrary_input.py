"""Whatever arrives, each message is processed or rejected and the model stays finite."""

import json
import random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from labelsieve.streams.encoding.encoder import Encoding, infer_encoding
from labelsieve.streams.options import EventOptions, Kind
from tests.service.world import World, two_blobs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
patient = settings(deadline=None, suppress_health_check=list(HealthCheck), derandomize=True, database=None)

EXTREMES = [1e150, -1e150, 1e308, 1e-140, 5e-324, 10**400, 1.7e12, "1e200", "nan", "007", "0001-01-01T00:00+23:59"]
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(max_size=20),
    st.sampled_from([*EXTREMES, "2024-05-01", "a few plain words", "AACAPw==", "AACAP/+Af38" * 4]),
)
KEYS = st.sampled_from(["a", "b", "shop", "user_id", "time", "a.b", "", "*"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner), max_leaves=8)
OBJECTS = st.dictionaries(KEYS | st.just("id"), VALUES, max_size=5)
ANSWERS = st.fixed_dictionaries(
    {"id": st.integers(0, 199).map("e{}".format) | VALUES},
    optional={"label": st.sampled_from(["up", "DOWN"]) | VALUES, "event": OBJECTS | VALUES, "kind": VALUES},
)


def messages(bodies):
    """Valid JSON, the same with bytes spliced in, and bytes alone."""
    whole = (bodies | VALUES).map(lambda body: json.dumps(body).encode())
    spliced = st.builds(lambda text, at, junk: text[:at] + junk + text[at:], whole, st.integers(0, 40), st.binary())
    return st.lists(st.one_of(whole, whole, spliced, st.binary(), st.none()), min_size=5, max_size=30)


@st.composite
def streams(draw, count):
    """Events whose fields recur, so that inference takes each of them for some kind."""
    palettes = draw(st.dictionaries(KEYS, st.lists(VALUES, min_size=1, max_size=4), min_size=1, max_size=5))
    chance = random.Random(draw(st.integers(0, 100)))

    def varied(value):
        if isinstance(value, list):
            return [varied(item) for item in value]
        return value * chance.random() if isinstance(value, float) else value

    return [{key: varied(chance.choice(values)) for key, values in palettes.items()} for _ in range(count)]


def raw_records(world, topic, values):
    records = world.records(topic, [b""] * len(values))
    return [replace(record, value=value) for record, value in zip(records, values, strict=True)]


def trained_world():
    world = World(model={}, quiz_share=0.2)
    world.run(two_blobs(200))
    return world


def assert_sound(world, events):
    world.restart()
    probabilities = world.probabilities(events)
    assert np.isfinite(probabilities).all()
    assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-3)


@settings(patient, max_examples=10)
@given(messages(OBJECTS))
def test_each_event_is_predicted_or_rejected_and_the_model_is_unharmed(values):
    world = trained_world()
    world.deliver(world.scorer.process(raw_records(world, "events", values)))
    world.answer(lambda _: "up")
    assert len(world.topics["predictions"]) + len(world.topics["rejected"]) == 200 + len(values)
    world.run(two_blobs(200, seed=1, prefix="later"))
    assert world.error(last=200) < 0.2
    assert_sound(world, two_blobs(10))


@settings(patient, max_examples=10)
@given(messages(ANSWERS))
def test_each_label_has_one_outcome(values):
    world = trained_world()
    before = sum(world.outcomes.values())
    world.deliver(world.learner.process(raw_records(world, "labels", values), world.now))
    world.wait(world.settings.requests.unmatched_seconds + 1)
    assert sum(world.outcomes.values()) - before == len(values)
    assert len(world.topics["rejected"]) == world.outcomes.get("rejected", 0) + world.outcomes.get("unmatched", 0)
    assert_sound(world, two_blobs(10))


@settings(patient, max_examples=10)
@given(streams(150))
def test_a_model_learned_from_arbitrary_fields_is_finite(events):
    world = World(model={})
    world.run([{**event, "id": f"e{row}", "label": row % 3} for row, event in enumerate(events)])
    assert len(world.topics["predictions"]) == 150
    assert_sound(world, events)


@settings(patient, max_examples=100)
@given(
    st.sampled_from([1, 3, 60]).flatmap(streams),
    st.lists(OBJECTS, max_size=5),
    st.dictionaries(KEYS, st.sampled_from(Kind.__args__), max_size=2),
)
def test_any_sample_gives_an_encoding_that_reads_any_event(sample, others, kinds):
    options = EventOptions(kinds=kinds)
    encoding = infer_encoding(sample, others, options)
    x = encoding.encode(sample + others)
    assert np.isfinite(x).all()
    assert np.array_equal(x, Encoding.from_json(encoding.to_json(), options).encode(sample + others))
    assert not encoding.outdated_by(encoding)
