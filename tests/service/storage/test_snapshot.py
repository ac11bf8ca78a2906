"""The snapshot survives damage to any one record, and stays bounded."""

import pytest

from labelsieve.service.storage.chunked import CHUNK_BYTES, Sealed, seal
from labelsieve.service.storage.snapshot import Snapshot
from labelsieve.service.storage.tables import FORMAT_VERSION, SavedState
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Record

OLD_MODEL, NEW_MODEL = b"o" * (2 * CHUNK_BYTES + 1), b"n" * (CHUNK_BYTES + 1)


class CompactedTopic(dict):
    def apply(self, messages):
        for message in messages:
            self[message.key] = message.value
            if message.value is None:
                del self[message.key]

    def snapshot(self):
        return Snapshot("state", [Record("state", 0, 0, key, value) for key, value in self.items()])

    def save(self, books, model, entries, offset=0, erase_previous=False):
        changes = SavedState(books, model, entries)
        self.apply(self.snapshot().update(changes, {("labels", 0): offset}, {}, erase_previous))


@pytest.fixture
def topic():
    topic = CompactedTopic()
    topic.save(b"old books", OLD_MODEL, {"a": b"1", "b": b"2"}, offset=5)
    topic.save(b"new books", NEW_MODEL, {"b": None, "c/é": b"3"}, offset=9)
    return topic


def flip_a_bit(topic, key):
    topic[key] = topic[key][:-1] + bytes([topic[key][-1] ^ 1])


def truncate(topic, key):
    topic[key] = topic[key][:10]


def test_the_latest_state_comes_back_with_its_positions(topic):
    snapshot = topic.snapshot()
    assert snapshot.take_state() == (b"new books", NEW_MODEL, {"a": b"1", "c/é": b"3"})
    assert snapshot.complete
    assert snapshot.head.positions == {("labels", 0): 9}


@pytest.mark.parametrize("damage", [flip_a_bit, truncate, dict.pop])
def test_damage_to_any_record_is_survived_or_noticed(topic, damage):
    for key in topic:
        damaged = CompactedTopic(topic)
        damage(damaged, key)
        snapshot = damaged.snapshot()
        books, model, entries = snapshot.take_state()
        assert (books, snapshot.head.positions) == (b"new books", {("labels", 0): 9})
        assert model == (OLD_MODEL if key.startswith(b"model/1/") else NEW_MODEL)
        assert snapshot.complete == (len(entries) == 2) == (not key.startswith(b"entry/"))


def test_chunks_of_two_models_are_never_mixed(topic):
    first_chunk_only = topic.snapshot().update(SavedState(b"", b"x" * len(OLD_MODEL), {}), {}, {}, False)[:1]
    topic.apply(first_chunk_only)
    assert topic.snapshot().take_state().model == NEW_MODEL


def test_a_save_after_damage_spares_the_sound_slot(topic):
    flip_a_bit(topic, b"model/1/0")
    topic.save(b"books", b"newest", {})
    flip_a_bit(topic, b"model/1/0")
    assert topic.snapshot().take_state().model == OLD_MODEL


def test_a_damaged_entry_is_cleared_by_the_next_save(topic):
    flip_a_bit(topic, b"entry/a")
    topic.save(b"books", None, {})
    assert topic.snapshot().complete


def test_keys_are_reused_and_spare_chunks_deleted(topic):
    for _ in range(5):
        topic.save(b"books", b"small", {})
    assert {key for key in topic if not key.startswith(b"entry/")} == {
        b"%s/%d/0" % (name, slot) for name in (b"head", b"model") for slot in (0, 1)
    }


def test_erasing_leaves_no_previous_model(topic):
    topic.save(b"books", b"clean", {}, erase_previous=True)
    assert not any(b"nnnn" in value or b"oooo" in value for value in topic.values())


def test_a_newer_format_is_refused(topic):
    topic.apply([seal("state", b"head/0/0", Sealed(b"anything", 99, version=FORMAT_VERSION + 1))])
    with pytest.raises(UserError, match="newer labelsieve"):
        topic.snapshot()
