"""A store in PostgreSQL. psycopg never reconnects by itself, so a broken connection is dropped, and made anew."""

from __future__ import annotations

import re
import selectors
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

import psycopg

from jobserver.saved.store._database import Database, Locked, Refused, Result, StoreError
from jobserver.saved.store._postgres_options import read_options

CANCEL_SECONDS = 0.5

# The default one makes four system calls for a wait, and each gives the interpreter's lock to a busy event loop.
_Selector = getattr(selectors, "PollSelector", selectors.DefaultSelector)

SCHEMA_LOCK = 0x6A6F62736572  # any number that is unlikely to be another program's

# A statement's deadline leaves time to reconnect and try again before a room gives up. A large one gets longer.
DEADLINE_SECONDS = 4
SLOWEST_BYTES_PER_SECOND = 2**20


class TimedConnection(psycopg.Connection[Any]):
    """A connection that doesn't wait for ever.

    The server's own timeouts don't fire in a process that is frozen, and TCP's don't while its kernel still answers.
    """

    timeout: float  # the seconds that a statement may take. If one takes longer, close the connection.

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        """psycopg runs each statement through this. It is a generator, which yields the events that it waits for."""
        deadline = monotonic() + self.timeout
        try:
            events = next(gen)
            while True:
                events = gen.send(self._wait_for(events, deadline))
        except StopIteration as end:
            return end.value

    def _wait_for(self, events: int, deadline: float) -> int:
        with _Selector() as selector:
            selector.register(self.fileno(), events)
            if ready := selector.select(deadline - monotonic()):
                return ready[0][1]
        self._cancel_statement()
        raise psycopg.OperationalError(
            f"backend process {self.info.backend_pid} has not answered in {self.timeout:.0f} s"
        )

    def _cancel_statement(self) -> None:
        """A backend that waits for a lock doesn't notice a closed socket, so each retry would leave one behind."""
        if psycopg.capabilities.has_cancel_safe():  # before libpq 17, cancelling may itself hang
            with suppress(psycopg.Error):
                self.cancel_safe(timeout=CANCEL_SECONDS)


class Postgres(Database):
    blob = "BYTEA"
    serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
    skip_locked = "FOR UPDATE SKIP LOCKED"
    # Set for each transaction, so that a pooler may sit in between. A process that freezes in the middle of one must
    # not keep its locks, and a commit must be on disk whatever the server's default.
    _begin = (
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '250ms'; "
        "SET LOCAL idle_in_transaction_session_timeout = '3s'; "
        "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
    )

    def __init__(self, address: str, *, writing: bool) -> None:
        self._options = read_options(address)
        if writing:  # of several hosts, the first that can write
            self._options["target_session_attrs"] = "read-write"
        self._connection: TimedConnection | None = None

    def run(self, statement: str, parameters: Sequence[object] = ()) -> Result:
        size = sum(len(value) for value in parameters if isinstance(value, bytes))
        try:
            connection = self._connection or self._connect()
            connection.timeout = DEADLINE_SECONDS + size / SLOWEST_BYTES_PER_SECOND
            cursor = connection.execute(statement.replace("?", "%s"), parameters or None, binary=bool(parameters))
            return Result(cursor.fetchall() if cursor.description else [], cursor.rowcount)
        except psycopg.errors.LockNotAvailable as error:
            raise Locked(self._explain(error)) from None
        except (psycopg.DataError, psycopg.IntegrityError, psycopg.errors.DataCorrupted) as error:
            raise Refused(self._explain(error)) from None
        except psycopg.Error as error:
            self.close()
            raise StoreError(self._explain(error)) from None

    def has_table(self, name: str) -> bool:
        found = "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = ANY (current_schemas(false))"
        return bool(self.run(found, [name]).rows)

    def prepare(self) -> None:
        if (encoding := self.run("SHOW server_encoding").rows[0][0]) != "UTF8":
            raise StoreError(f"its encoding is {encoding}, and rooms' names need UTF8")

    def lock_schema(self) -> None:
        self.run(f"SET LOCAL lock_timeout = '3s'; SELECT pg_advisory_xact_lock({SCHEMA_LOCK})")

    def stop_waiting_for_locks(self) -> None:
        self.run("SET LOCAL lock_timeout = '1ms'")

    def allow_updates(self, table: str) -> None:
        if self.run("SELECT 1 FROM pg_publication_tables WHERE tablename = ?", [table]).rows:
            self.run(f"ALTER TABLE {table} REPLICA IDENTITY FULL")

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def _connect(self) -> TimedConnection:
        try:
            self._connection = TimedConnection.connect(autocommit=True, prepare_threshold=None, **self._options)
        except psycopg.Error as error:
            # With several hosts, the error has a line for each.
            each_host = re.findall(r"^- (host: .*)", f"{error}", re.MULTILINE)
            cause = self._without_password("; ".join(each_host)) or self._explain(error)
            if "session is read-only" in cause:
                cause = f"only a standby or a read-only database answers, and a server needs the primary ({cause})"
            raise StoreError(cause) from None
        info = self._connection.info
        self.description = f"PostgreSQL host={info.host} port={info.port} dbname={info.dbname}"
        return self._connection

    def _roll_back(self) -> None:
        if self._connection is not None:
            with suppress(StoreError):
                self.run("ROLLBACK")

    def _explain(self, error: psycopg.Error) -> str:
        return self._without_password((f"{error}".splitlines() or [type(error).__name__])[0])

    def _without_password(self, text: str) -> str:
        password = self._options.get("password")
        return text.replace(password, "***") if password else text
