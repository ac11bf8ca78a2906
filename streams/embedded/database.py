"""The embedded log's files: a connection to its database, and the locks that say who has a role."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from labelsieve.streams.errors import UserError
from labelsieve.streams.transport import AlreadyRunningError, TransportError

_BUSY_SECONDS, _RETRY_SECONDS = 60, 0.02
_JOURNAL_BYTES = 4 * 2**20


class Database:
    """A connection whose failures are told in the user's terms."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._mutex = threading.Lock()
        with _explained(path):
            self._db = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            self._enter_wal_mode()
            self._db.execute("PRAGMA synchronous = FULL")
            self._db.execute("PRAGMA secure_delete = ON")
            # Before SQLite 3.51.3, a checkpoint that another connection's write overtakes can lose that write.
            # The automatic ones allow that; ours take the write lock.
            self._db.execute("PRAGMA wal_autocheckpoint = 0")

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
            time.sleep(_RETRY_SECONDS)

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
        with suppress(OSError, UserError):  # The commit stands, whatever becomes of this.
            if self._path.with_name(f"{self._path.name}-wal").stat().st_size > _JOURNAL_BYTES:
                self.checkpoint()

    def checkpoint(self) -> None:
        """Move the journal into the file, and empty it. It waits for writers, and for readers of older states."""
        with self._mutex, _explained(self._path):
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()

    def close(self) -> None:
        with self._mutex:
            self._db.close()


class Lock:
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


def _is_busy(error: sqlite3.Error) -> bool:
    return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.ProgrammingError, sqlite3.IntegrityError:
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
