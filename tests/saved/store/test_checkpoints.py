"""SQLite's write-ahead log. A commit during another process's checkpoint can corrupt the file, up to SQLite 3.51.2."""

import os
import sqlite3
from contextlib import closing

from jobserver.saved.store import open_store
from jobserver.saved.store._sqlite import MAX_LOG_BYTES
from tests.stores import commit

SAVE = bytes(MAX_LOG_BYTES // 8)


def test_nobody_can_commit_during_a_checkpoint(sqlite, monkeypatch):
    connect, attempts = sqlite3.connect, []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with closing(connect(sqlite.url, timeout=0)) as other:
                try:
                    other.execute("BEGIN IMMEDIATE")
                    attempts.append("got the lock")
                except sqlite3.OperationalError as error:
                    attempts.append(f"{error}")

    def connect_and_watch(*args, **options):
        connection = connect(*args, **options)
        connection.set_trace_callback(try_to_write)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_and_watch)
    with closing(open_store(sqlite.url)) as store:
        for n in range(20):
            size, seen = os.path.getsize(sqlite.url), len(attempts)
            store.write([commit(f"v:{n}", None, 1, SAVE)])
            assert (os.path.getsize(sqlite.url) > size) == (len(attempts) > seen)  # SQLite makes none of its own
    assert set(attempts) == {"database is locked"}


def test_the_log_stays_small_with_two_writers_and_a_link_to_the_file(sqlite, tmp_path):
    (tmp_path / "link.db").symlink_to(sqlite.url)
    with closing(open_store(tmp_path / "link.db")) as one, closing(open_store(tmp_path / "link.db")) as two:
        for n in range(30):
            (one, two)[n % 2].write([commit(f"v:{n}", None, 1, SAVE)])
            assert os.path.getsize(f"{sqlite.url}-wal") < MAX_LOG_BYTES + 2 * len(SAVE)
    assert sqlite.sql("SELECT count(*) FROM jobserver_saves") == [(30,)]
