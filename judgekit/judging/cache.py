"""Replies already paid for, in SQLite, which several processes can share."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from judgekit import workspace
from judgekit.errors import InputError
from judgekit.judging.backend import Reply

_COLUMNS = ", ".join(Reply._fields)
_BATCH = 500
_REPLACE = f"REPLACE INTO replies (key, {_COLUMNS}) VALUES (?{', ?' * len(Reply._fields)})"
_WAIT_SECONDS = 30
_DISK_ERRORS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class Cache:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._lock = database, threading.Lock()

    def get(self, keys: Sequence[bytes | None]) -> Iterator[Reply | None]:
        """The reply for each key, in order. Only a batch at a time is held in memory."""
        for start in range(0, len(keys), _BATCH):
            batch = keys[start : start + _BATCH]
            query = (
                f"SELECT key, {_COLUMNS} FROM replies WHERE key IN ({','.join('?' * len(batch))})"
            )
            found = {row[0]: Reply._make(row[1:]) for row in self._database.execute(query, batch)}
            yield from map(found.get, batch)

    def put(self, key: bytes, reply: Reply | None) -> None:
        """Committed at once, so that a killed run keeps it. None forgets the earlier reply."""
        with self._lock:
            if reply is None:
                self._database.execute("DELETE FROM replies WHERE key = ?", (key,))
            else:
                self._database.execute(_REPLACE, (key, *reply))

    def close(self) -> None:
        with self._lock:  # After an interrupt, a worker may still be writing.
            self._database.close()


@contextmanager
def open_cache() -> Iterator[Cache]:
    """The workspace's cache."""
    path = workspace.scratch("cache.sqlite")
    try:
        database = sqlite3.connect(
            path, _WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        with closing(Cache(database)) as cache:
            _prepare(database)
            yield cache
    except sqlite3.DatabaseError as error:
        # The low byte is the kind of error. A full disk can also show as a failure to write.
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_ERRORS:
            raise InputError(
                f"{path}: cannot be written ({error}). Check that the disk has room, then run "
                "again. Keep this file: it holds the replies that were paid for."
            ) from None
        raise InputError(
            f"{path}: the cache cannot be used ({error}). It holds nothing but replies that can "
            "be asked for again, so it is safe to delete."
        ) from None


def _prepare(database: sqlite3.Connection) -> None:
    # Switching to WAL does not wait for a lock, so two processes that start together can collide.
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    database.execute("PRAGMA synchronous = NORMAL")
    database.execute(
        f"CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, {_COLUMNS}) WITHOUT ROWID"
    )
    for column in _missing_columns(database):
        try:
            database.execute(f"ALTER TABLE replies ADD COLUMN {column}")
        except sqlite3.OperationalError:
            if column in _missing_columns(database):  # Another process may have been quicker.
                raise


def _missing_columns(database: sqlite3.Connection) -> list[str]:
    present = {row[1] for row in database.execute("PRAGMA table_info(replies)")}
    return [column for column in Reply._fields if column not in present]
