"""The learner's state on the state topic: a head with the input positions, the model, and a record an entry."""

from collections.abc import Iterable

import msgspec

from labelsieve.logs import Log
from labelsieve.service.storage.chunked import NewerFormatError, Sealed, Slots, seal, unseal
from labelsieve.service.storage.tables import SavedState
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message, Record
from labelsieve.streams.transport import Positions

log = Log(__name__)

_ENTRY = b"entry/"


class Head(msgspec.Struct):
    books: bytes
    positions: Positions
    topic_ids: dict[str, str]
    entries: int
    """How many there are, so that a missing one is noticed."""
    sweep_until: float | None = None
    """After an event was forgotten: until when Kafka needs records to come, so that it cleans up."""


class Snapshot:
    """Reads what is sound of the stored state, then turns each change into messages for one commit."""

    def __init__(self, topic: str, records: Iterable[Record]) -> None:
        self._topic = topic
        self._heads = Slots(topic, "head")
        self._models = Slots(topic, "model")
        self._entries: dict[str, bytes | None] = {}
        self._damaged_keys: list[bytes] = []
        try:
            for record in records:
                self._absorb(record)
        except NewerFormatError as error:
            raise UserError(f"Cannot use the state in {topic}: {error}. Upgrade labelsieve.") from None
        self._entry_names = set(self._entries)
        self.head = next((msgspec.msgpack.decode(value, type=Head) for _, value in self._heads.versions()), None)
        self.complete = self.head is not None and self.head.entries == len(self._entries) and not self._damaged_keys
        """False if labels may be missing. A damaged model or copy of the head loses none."""
        if self._heads.damaged() or self._models.damaged():
            log.error("part of the snapshot is damaged; using its other copy or the previous model", topic=topic)

    def _absorb(self, record: Record) -> None:
        if record.key is None or record.value is None or not record.key.startswith(_ENTRY):
            self._heads.absorb(record)
            self._models.absorb(record)
        elif sealed := unseal(record.key, record.value):
            self._entries[record.key.removeprefix(_ENTRY).decode()] = sealed.payload
        else:
            self._damaged_keys.append(record.key)

    def take_state(self) -> SavedState:
        """The state as read. It is large, so it is handed over once."""
        entries, self._entries = self._entries, {}
        model = next((value for _, value in self._models.versions()), None)
        self._models.release()
        return SavedState(self.head.books if self.head else b"", model, entries)

    def update(
        self,
        changes: SavedState,
        positions: Positions,
        topic_ids: dict[str, str],
        erase_previous: bool,
        sweep_until: float | None = None,
    ) -> list[Message]:
        """Commit these with the outputs that led to the changes. If that fails, read the snapshot again."""
        messages = [Message(self._topic, key, None) for key in self._damaged_keys]
        self._damaged_keys = []
        for name, value in changes.entries.items():
            key = _ENTRY + name.encode()
            if value is None:
                self._entry_names.discard(name)
                messages.append(Message(self._topic, key, None))
            else:
                self._entry_names.add(name)
                messages.append(seal(self._topic, key, Sealed(value)))
        if changes.model is not None:
            messages += self._models.write(changes.model, erase_previous)
        head = msgspec.msgpack.encode(Head(changes.books, positions, topic_ids, len(self._entry_names), sweep_until))
        # Both slots get the same head: falling back to an older balance would spend its labels again.
        return messages + self._heads.write(head) + self._heads.write(head)
