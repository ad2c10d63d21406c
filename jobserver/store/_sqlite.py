"""A store in a file."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from jobserver.store._database import Database, Refused, Result, StoreError

OLDEST = (3, 33)  # for UPDATE FROM
LOCK_SECONDS, FIRST_LOCK_SECONDS = 1, 5


class SQLite(Database):
    blob = "BLOB"
    serial = "INTEGER PRIMARY KEY AUTOINCREMENT"
    _begin = "BEGIN IMMEDIATE"  # waits for the lock here; a plain BEGIN may fail at its first write instead

    def __init__(self, path: str | None, *, create: bool) -> None:
        """With no path it is in memory."""
        if sqlite3.sqlite_version_info < OLDEST:
            raise StoreError(f"it needs SQLite {OLDEST[0]}.{OLDEST[1]}, and this Python has {sqlite3.sqlite_version}")
        uri = "file::memory:" if path is None else f"{Path(path).absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
        try:
            self._connection = sqlite3.connect(
                uri,
                timeout=FIRST_LOCK_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                cached_statements=32,
                uri=True,
            )
        except sqlite3.Error as error:
            absent = not create and not Path(path or "").exists()
            raise StoreError("there is no such file; check --store" if absent else f"{error}") from None

    def run(self, statement: str, parameters: Sequence[object] = ()) -> Result:
        try:
            cursor = self._connection.execute(statement, parameters)
            return Result(cursor.fetchall(), cursor.rowcount)
        except sqlite3.OperationalError as error:
            raise StoreError(f"{error}") from None
        except sqlite3.Error as error:
            raise Refused(f"{error}") from None

    def has_table(self, name: str) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).rows)

    def is_foreign(self) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master LIMIT 1").rows)

    def prepare(self) -> None:
        # With a write-ahead log, readers hold nobody up. Switching to it doesn't always wait for a lock.
        give_up = time.monotonic() + FIRST_LOCK_SECONDS
        while time.monotonic() < give_up:
            try:
                self.run("PRAGMA journal_mode = WAL")
                break
            except StoreError as error:
                if "locked" not in f"{error}":
                    raise
                time.sleep(0.05)
        else:
            raise StoreError("database is locked")
        self.run("PRAGMA synchronous = FULL")  # anything less may lose the last commits to a power cut
        self.run("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the drive's cache
        self.run(f"PRAGMA busy_timeout = {LOCK_SECONDS * 1000}")

    def close(self) -> None:
        self._connection.close()

    def _roll_back(self) -> None:
        with suppress(sqlite3.Error):
            self._connection.rollback()
