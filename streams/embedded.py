"""The embedded log: one SQLite file with a table a topic, which several processes may use at once."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from labelsieve.streams.errors import UserError
from labelsieve.streams.records import Message, Record
from labelsieve.streams.transport import AlreadyRunningError, Positions, Topic, TransportError

FORMAT_VERSION = 1
FILE_NAME = "log.sqlite"
_BUSY_SECONDS = 60
_POLL_SECONDS = 0.02
_BATCH_BYTES = 16 * 2**20
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS topics (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,"
    " compacted INTEGER NOT NULL, next_offset INTEGER NOT NULL DEFAULT 0)",
    "CREATE TABLE IF NOT EXISTS positions (reader TEXT, topic TEXT, next_offset INTEGER NOT NULL,"
    " PRIMARY KEY (reader, topic))",
    "CREATE TABLE IF NOT EXISTS epochs (writer TEXT PRIMARY KEY, epoch INTEGER NOT NULL)",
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
        self._database = _Database(self._path)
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
                for statement in _SCHEMA:
                    db.execute(statement)

    def create_topics(self, topics: Sequence[Topic]) -> None:
        with self._database.writing() as db:
            for topic in topics:
                insert = "INSERT OR IGNORE INTO topics (name, compacted) VALUES (?, ?)"
                if db.execute(insert, (topic.name, topic.compacted)).rowcount:
                    table, _, _ = _describe(db, topic.name)
                    key = "key BLOB UNIQUE" if topic.compacted else "key BLOB"
                    db.execute(f"CREATE TABLE {table} (position INTEGER PRIMARY KEY, {key}, value BLOB)")

    def hazards(self, topics: Sequence[Topic]) -> list[str]:
        return []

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

    def reader(self, topics: Sequence[str], start: Positions | None = None) -> "_Reader":
        return _Reader(_Database(self._path), {topic: (start or {}).get((topic, 0), 0) for topic in topics})

    def writer(self, group: str) -> "_Writer":
        return _Writer(_Database(self._path), group)

    def share(self, group: str, topic: str) -> "_Share":
        lock = self.candidacy(group, topic)
        return _Share(lock, self.writer(group), self.reader([topic], self.committed(group)))

    def candidacy(self, group: str, topic: str) -> "_Lock":
        return _Lock(self._path.with_name(f"{group}.lock"))

    def close(self) -> None:
        self._database.close()


class _Database:
    """A connection whose failures are told in the user's terms."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._mutex = threading.Lock()
        with _explained(path):
            self._db = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            self._enter_wal_mode()
            self._db.execute("PRAGMA synchronous = FULL")
            self._db.execute("PRAGMA secure_delete = ON")
            self._db.execute(f"PRAGMA journal_size_limit = {_BATCH_BYTES}")

    def _enter_wal_mode(self) -> None:
        # SQLite does not wait for this lock, and processes that start together all want it.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL").fetchone()
                return
            except sqlite3.OperationalError as error:
                if not _is_busy(error) or time.monotonic() > deadline:
                    raise
            time.sleep(_POLL_SECONDS)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._mutex, _explained(self._path), self._db:
            self._db.execute("BEGIN")
            yield self._db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._mutex, _explained(self._path), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    def close(self) -> None:
        with self._mutex:
            self._db.close()


class _Reader:
    def __init__(self, database: _Database, offsets: dict[str, int]) -> None:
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
    def __init__(self, database: _Database, group: str) -> None:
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


class _Lock:
    """An exclusive lock on an empty database: it works on every platform and ends with its process."""

    def __init__(self, path: Path) -> None:
        with _explained(path):
            self._db = sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
            try:
                self._db.execute("PRAGMA journal_mode = OFF")
                self._db.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                self._db.close()
                if not _is_busy(error):
                    raise
                raise AlreadyRunningError(
                    f"Another labelsieve daemon is already running on the embedded log in {path.parent}. "
                    "Stop it, or use another data directory; replicas need Kafka."
                ) from None

    def elected(self) -> bool:
        return True

    def close(self) -> None:
        self._db.close()


class _Share:
    """The whole topic: a group has one member here."""

    def __init__(self, lock: _Lock, writer: _Writer, reader: _Reader) -> None:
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


def _drop_old_tombstones(db: sqlite3.Connection, table: str, end: int, added: int) -> None:
    """A deletion stays visible to followers for the next 10,000 records."""
    oldest = end - 10_000
    db.execute(f"DELETE FROM {table} WHERE position >= ? AND position < ? AND value IS NULL", (oldest, oldest + added))


def _is_busy(error: sqlite3.Error) -> bool:
    return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
        raise
    except sqlite3.DatabaseError as error:
        code = error.sqlite_errorcode & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise TransportError(f"another process has kept {path} locked for {_BUSY_SECONDS} s") from None
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise UserError(
                f"Cannot write {path}: the disk is full or failing ({error}). "
                "Nothing committed is lost; free some space and start again."
            ) from None
        raise UserError(f"Cannot use {path} as the embedded log: {error}.") from None
