"""What SQLite and PostgreSQL have in common. Statements are written once, with `?` for parameters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

ROWS_PER_STATEMENT = 1000


class StoreError(OSError):
    """The store can't do that at the moment. If it was a commit, that may have happened all the same."""


class Locked(StoreError):
    """Another transaction holds a lock that this one needs. Nothing was changed, and other rows may be free."""


class Refused(Exception):
    """The store won't take or give some row. Nothing was changed, and trying again won't help."""


class Conflict(Refused):
    """A room's row is not as its holder left it."""


class Result(NamedTuple):
    rows: list[Any]
    changed: int


class Page(NamedTuple):
    rooms: list[str]
    cursor: Any  # for the next page; None after the last
    next_date: int | None = None  # when to look again


class Database:
    description: str  # where it is, with no password
    blob: str  # the type of a column of bytes
    serial: str  # that of a key which counts up, and never comes twice
    skip_locked = ""  # ends a SELECT of rows that are to be changed, if others can be holding them
    _begin: str

    def run(self, statement: str, parameters: Sequence[object] = ()) -> Result:
        """Raises only `StoreError` and `Refused`."""
        raise NotImplementedError

    def change(self, rows: int, statement: str, parameters: Sequence[object]) -> None:
        """Raises `Conflict` unless it changes so many rows."""
        if self.run(statement, parameters).changed != rows:
            raise Conflict

    def change_in_steps(self, statement: str, parameters: Sequence[object]) -> None:
        """Repeat a statement that changes up to `ROWS_PER_STATEMENT` rows, in short transactions, until it is done."""
        changed = ROWS_PER_STATEMENT
        while changed == ROWS_PER_STATEMENT:
            with self.transaction():
                changed = self.run(statement, parameters).changed

    def has_table(self, name: str) -> bool:
        raise NotImplementedError

    def is_foreign(self) -> bool:
        """Whether it belongs to another program, given that it has none of our tables."""
        return False

    def prepare(self) -> None:
        """For a database that is known to be ours or empty, before the first write."""

    def lock_schema(self) -> None:
        """Until the transaction ends."""

    def stop_waiting_for_locks(self) -> None:
        """Until the transaction ends, a row that is locked raises `Locked` at once."""

    def allow_updates(self, table: str) -> None:
        """For a table with no primary key, which PostgreSQL won't update while it is published for replication."""

    def close(self) -> None:
        raise NotImplementedError

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            self.run(self._begin)
            yield
            self.run("COMMIT")
        except BaseException:
            self._roll_back()
            raise

    def _roll_back(self) -> None:
        raise NotImplementedError


def chunks(items: list[Any]) -> Iterator[list[Any]]:
    return (items[at : at + ROWS_PER_STATEMENT] for at in range(0, len(items), ROWS_PER_STATEMENT))


def marks(count: int) -> str:
    return f"({', '.join('?' * count)})"


def values(rows: Sequence[Sequence[object]]) -> tuple[str, list[object]]:
    """A VALUES list and its parameters. Its columns are `column1` and so on."""
    return "VALUES " + ", ".join([marks(len(rows[0]))] * len(rows)), [value for row in rows for value in row]
