"""The embedded log: one SQLite file with a table a topic, which several processes may use at once."""

import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path

from labelsieve.streams.embedded.database import Database, Lock
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Message, Record
from labelsieve.streams.transport import Positions, Topic, TransportError

FORMAT_VERSION = 2
FILE_NAME = "log.sqlite"
_POLL_SECONDS = 0.02
_BATCH_BYTES = 16 * 2**20
_MOST_HINTS = 20
_RETENTION_DAYS = 7
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS topics (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,"
    " compacted INTEGER NOT NULL, next_offset INTEGER NOT NULL DEFAULT 0)",
    "CREATE TABLE IF NOT EXISTS positions (reader TEXT, topic TEXT, next_offset INTEGER NOT NULL,"
    " PRIMARY KEY (reader, topic))",
    "CREATE TABLE IF NOT EXISTS epochs (writer TEXT PRIMARY KEY, epoch INTEGER NOT NULL)",
    "CREATE TABLE IF NOT EXISTS hours (topic TEXT, hour INTEGER, first_offset INTEGER NOT NULL,"
    " PRIMARY KEY (topic, hour))",
    "CREATE TABLE IF NOT EXISTS origin (version INTEGER NOT NULL)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class EmbeddedLog:
    """A Transport in a folder. Every topic has one partition."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"Cannot use {folder} as the data directory: {error.strerror}.") from None
        self._database = Database(self._path)
        with self._database.reading() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            self.close()
            raise UserError(
                f"{self._path} has format {version}, from a newer labelsieve; this one reads {FORMAT_VERSION}. "
                "Upgrade, or use another data directory."
            )
        if version < FORMAT_VERSION:
            with self._database.writing() as db:
                _upgrade(db)

    def create_topics(self, topics: Sequence[Topic]) -> None:
        with self._database.writing() as db:
            for topic in topics:
                insert = "INSERT OR IGNORE INTO topics (name, compacted) VALUES (?, ?)"
                if db.execute(insert, (topic.name, topic.compacted)).rowcount:
                    table, _, _ = _describe(db, topic.name)
                    key = "key BLOB UNIQUE" if topic.compacted else "key BLOB"
                    db.execute(f"CREATE TABLE {table} (position INTEGER PRIMARY KEY, {key}, value BLOB)")

    def has_topic(self, name: str) -> bool:
        with self._database.reading() as db:
            return db.execute("SELECT 1 FROM topics WHERE name = ?", (name,)).fetchone() is not None

    def hazards(self, topics: Sequence[Topic]) -> list[str]:
        return []

    def has_namesakes(self, groups: Sequence[str]) -> bool:
        """A group has one member here."""
        return False

    def topic_ids(self, topics: Sequence[str]) -> dict[str, str]:
        with self._database.reading() as db:
            return {topic: _describe(db, topic)[0] for topic in topics}

    def append(self, messages: Sequence[Message]) -> None:
        with self._database.writing() as db:
            _insert(db, messages)

    def ends(self, topics: Sequence[str]) -> Positions:
        with self._database.reading() as db:
            return {(topic, 0): _describe(db, topic)[2] for topic in topics}

    def committed(self, group: str) -> Positions:
        with self._database.reading() as db:
            rows = db.execute("SELECT topic, next_offset FROM positions WHERE reader = ?", (group,))
            return {(topic, 0): offset for topic, offset in rows}

    def trim(self, positions: Positions) -> None:
        with self._database.writing() as db:
            for (topic, _), offset in positions.items():
                db.execute(f"DELETE FROM {_describe(db, topic)[0]} WHERE position < ?", (offset,))

    def expire(self, limits: Positions, days: float | None) -> None:
        """Delete the records before these positions that are older than `days`. None is this log's default."""
        with self._database.writing() as db:
            if days is None and db.execute("SELECT min(version) FROM origin").fetchone()[0] > 1:
                days = _RETENTION_DAYS
            if days is None or days < 0:
                return
            oldest_hour = int((time.time() - 86_400 * days) // 3600)
            for (topic, _), limit in limits.items():
                query = "SELECT min(first_offset) FROM hours WHERE topic = ? AND hour >= ?"
                (kept,) = db.execute(query, (topic, oldest_hour)).fetchone()
                before = limit if kept is None else min(kept, limit)
                db.execute(f"DELETE FROM {_describe(db, topic)[0]} WHERE position < ?", (before,))
            db.execute("DELETE FROM hours WHERE hour < ?", (oldest_hour,))

    def rewrite(
        self,
        topic: str,
        change: Callable[[Record], bytes | None],
        hints: Sequence[bytes] | None,
        offsets: Sequence[int] = (),
    ) -> None:
        """Give records the value that `change` returns, or delete them for None.

        It may pass over those that hold none of the `hints` and are at none of the `offsets`.
        """
        if hints is None or len(hints) + len(offsets) > _MOST_HINTS:
            hints, offsets = [b""], []
        wanted = " OR ".join(["instr(value, ?)"] * len(hints) + ["position = ?"] * len(offsets))
        with closing(Database(self._path)) as database:
            with database.reading() as db:
                table = _describe(db, topic)[0]
                rows = db.execute(f"SELECT position, key, value FROM {table} WHERE {wanted}", [*hints, *offsets])
                records = (Record(topic, 0, *row) for row in rows)
                changed = [(value, each.offset) for each in records if (value := change(each)) != each.value]
            with database.writing() as db:
                db.executemany(f"UPDATE {table} SET value = ? WHERE position = ?", changed)
                db.executemany(
                    f"DELETE FROM {table} WHERE value IS NULL AND position = ?", (row[1:] for row in changed)
                )

    def empty_journal(self) -> None:
        """Until then, what was deleted is still in the files."""
        self._database.checkpoint()

    def reader(self, topics: Sequence[str], start: Positions | None = None) -> _Reader:
        return _Reader(Database(self._path), {topic: (start or {}).get((topic, 0), 0) for topic in topics})

    def writer(self, group: str) -> _Writer:
        return _Writer(Database(self._path), group)

    def join(self, group: str, topic: str) -> _GroupMember:
        lock = self.election(group, topic)
        return _GroupMember(lock, self.writer(group), self.reader([topic], self.committed(group)))

    def election(self, group: str, topic: str) -> Lock:
        return Lock(self._path.with_name(f"{group}.lock"))

    def close(self) -> None:
        self._database.close()


class _Reader:
    def __init__(self, database: Database, offsets: dict[str, int]) -> None:
        self._database = database
        self._offsets = offsets

    def read(self, limit: int, timeout: float) -> list[Record]:
        deadline = time.monotonic() + timeout
        while not (records := self._read_now(limit)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return records

    def _read_now(self, limit: int) -> list[Record]:
        records: list[Record] = []
        with self._database.reading() as db:
            tables = {topic: _describe(db, topic) for topic in self._offsets}
            # Shortest backlog first, each with an even share of what is left, so that no topic starves another.
            topics = sorted(tables, key=lambda topic: tables[topic][2] - self._offsets[topic])
            for done, topic in enumerate(topics):
                table, _, end = tables[topic]
                records += self._read_topic(db, topic, table, end, (limit - len(records)) // (len(topics) - done))
        return records

    def _read_topic(self, db: sqlite3.Connection, topic: str, table: str, end: int, limit: int) -> list[Record]:
        records: list[Record] = []
        size = 0
        query = f"SELECT position, key, value FROM {table} WHERE position >= ? ORDER BY position"
        for offset, key, value in db.execute(query, (self._offsets[topic],)):
            if len(records) == limit or size > _BATCH_BYTES:
                end = offset
                break
            records.append(Record(topic, 0, offset, key, value))
            size += len(value or b"")
        self._offsets[topic] = end
        return records

    def positions(self) -> Positions:
        return {(topic, 0): offset for topic, offset in self._offsets.items()}

    def close(self) -> None:
        self._database.close()


class _Writer:
    def __init__(self, database: Database, group: str) -> None:
        self._database = database
        self._group = group
        with database.writing() as db:
            db.execute(
                "INSERT INTO epochs VALUES (?, 0) ON CONFLICT (writer) DO UPDATE SET epoch = epoch + 1", (group,)
            )
            self._epoch = self._latest_epoch(db)

    def _latest_epoch(self, db: sqlite3.Connection) -> int:
        return int(db.execute("SELECT epoch FROM epochs WHERE writer = ?", (self._group,)).fetchone()[0])

    def commit(self, messages: Sequence[Message], positions: Positions) -> None:
        with self._database.writing() as db:
            if self._latest_epoch(db) != self._epoch:
                raise TransportError(f"a newer writer has taken over {self._group}")
            _insert(db, messages)
            rows = [(self._group, topic, offset) for (topic, _), offset in positions.items()]
            db.executemany("INSERT OR REPLACE INTO positions VALUES (?, ?, ?)", rows)

    def close(self) -> None:
        self._database.close()


class _GroupMember:
    """The whole topic: a group has one member here."""

    def __init__(self, lock: Lock, writer: _Writer, reader: _Reader) -> None:
        self._lock, self._writer, self._reader = lock, writer, reader
        self._committed = reader.positions()

    def read(self, limit: int, timeout: float) -> list[Record]:
        return self._reader.read(limit, timeout)

    def commit(self, messages: Sequence[Message]) -> None:
        positions = self._reader.positions()
        if messages or positions != self._committed:
            self._writer.commit(messages, positions)
            self._committed = positions

    def joined(self) -> bool:
        return True

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
        self._lock.close()


def _upgrade(db: sqlite3.Connection) -> None:
    """Format 1 kept no times, so its records count as written now."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    for statement in _SCHEMA:
        db.execute(statement)
    db.execute("INSERT INTO origin VALUES (?)", (version or FORMAT_VERSION,))
    db.execute("INSERT OR IGNORE INTO hours SELECT name, ?, 0 FROM topics", (int(time.time() // 3600),))


def _describe(db: sqlite3.Connection, topic: str) -> tuple[str, bool, int]:
    """The topic's table, whether it is compacted, and its end. Tables go by number, so no name enters a query."""
    row = db.execute("SELECT id, compacted, next_offset FROM topics WHERE name = ?", (topic,)).fetchone()
    if row is None:
        raise UserError(f"The topic {topic} does not exist in the embedded log.")
    return f"topic_{int(row[0])}", bool(row[1]), row[2]


def _insert(db: sqlite3.Connection, messages: Sequence[Message]) -> None:
    for topic, group in groupby(sorted(messages, key=lambda message: message.topic), lambda message: message.topic):
        table, compacted, end = _describe(db, topic)
        rows = [(offset, message.key, message.value) for offset, message in enumerate(group, end)]
        db.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)", rows)
        db.execute("UPDATE topics SET next_offset = ? WHERE name = ?", (end + len(rows), topic))
        if compacted:
            _drop_old_tombstones(db, table, end, len(rows))
        else:
            db.execute("INSERT OR IGNORE INTO hours VALUES (?, ?, ?)", (topic, int(time.time() // 3600), end))


def _drop_old_tombstones(db: sqlite3.Connection, table: str, end: int, added: int) -> None:
    """A deletion stays visible to followers for the next 10,000 records."""
    oldest = end - 10_000
    db.execute(f"DELETE FROM {table} WHERE position >= ? AND position < ? AND value IS NULL", (oldest, oldest + added))
