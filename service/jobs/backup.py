"""A deployment's labels, quizzes, budget and model in one file, which opens on either kind of log."""

import threading
from contextlib import closing
from pathlib import Path

import msgspec

from labelsieve.service.bookkeeping.entry import entry_tables
from labelsieve.service.settings import Settings
from labelsieve.service.storage.sealed_files import read_sealed, write_sealed
from labelsieve.service.storage.snapshot import Snapshot
from labelsieve.service.storage.tables import SavedState, Store
from labelsieve.service.topics import catch_up, latest_values, learner_group
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message, as_message
from labelsieve.streams.sequences import in_parts
from labelsieve.streams.transport import Transport

_COMMIT_BYTES = 8 * 2**20
_Pairs = list[tuple[bytes | None, bytes | None]]


class Backup(msgspec.Struct):
    books: bytes
    model: bytes | None
    entries: dict[str, bytes | None]
    examples: _Pairs
    published: _Pairs
    unread_labels: _Pairs


def back_up(settings: Settings, transport: Transport, path: Path) -> Backup:
    """A running daemon is not disturbed."""
    topic, never = settings.topic, threading.Event()
    snapshot = Snapshot(topic("state"), latest_values(transport, topic("state"), never, until_still=True))
    if not (snapshot.head and snapshot.complete):
        raise UserError(f"{topic('state')} holds no whole state. Run the daemon once, and use its settings.")

    def pairs(short: str) -> _Pairs:
        return [(each.key, each.value) for each in latest_values(transport, topic(short), never, until_still=True)]

    # Examples may be newer than the state. The labels that made them come after them here, and are read again.
    backup = Backup(*snapshot.take_state(), pairs("examples"), pairs("model"), [])
    with closing(transport.reader([topic("labels")], snapshot.head.positions)) as reader:
        backup.unread_labels = [(each.key, each.value) for each in catch_up(transport, reader, topic("labels"), never)]
    write_sealed(path, "backup", backup)
    return backup


def restore(settings: Settings, transport: Transport, path: Path) -> Backup:
    """Into a deployment whose learner has never run. If it is cut short, run it again."""
    backup, topic, never = read_sealed(path, "backup", Backup), settings.topic, threading.Event()

    def fresh_snapshot() -> Snapshot:
        snapshot = Snapshot(topic("state"), latest_values(transport, topic("state"), never))
        if snapshot.head:
            raise UserError(f"{topic('state')} holds a state already. Restore under another name or data_dir.")
        return snapshot

    def messages(short: str, pairs: _Pairs) -> list[Message]:
        return [Message(topic(short), *pair) for pair in pairs]

    fresh_snapshot()  # Before taking the writer, which would interrupt a running learner.
    with closing(transport.writer(learner_group(settings))) as writer:
        state = fresh_snapshot().update(SavedState(backup.books, backup.model, backup.entries), {}, {}, False)
        head = [each for each in state if each.key and each.key.startswith(b"head/")]
        bulk = [*messages("examples", backup.examples), *state[: -len(head)]]
        for part in in_parts(bulk, lambda message: len(message.value or b""), _COMMIT_BYTES):
            writer.commit(part, {})
        entries = sorted(entry_tables(Store(dict(backup.entries)))[0].rows(), key=lambda entry: entry.serial)
        requests = [as_message(topic, entry.request(), entry.key) for entry in entries if entry.state == "open"]
        for_machine = (entry for entry in entries if entry.machine and entry.machine.state == "open")
        requests += [as_message(topic, entry.machine_request()) for entry in for_machine if settings.machine.budget]
        last = [*messages("model", backup.published), *requests, *messages("labels", backup.unread_labels), *head]
        writer.commit(last, {})
    return backup
