"""The table of unfinished tasks.

A process *claims* a task before it makes an attempt: it becomes the task's `holder`, and moves `due_at` past the
attempt's end. So a claim lapses by itself, and sooner if its holder stops or is taken for dead.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jobserver.saved.store._change import Row, Task, kind_of
from jobserver.saved.store._database import ROWS_PER_STATEMENT, Database, chunks, marks, values
from jobserver.saved.store._holders import HELD_BY_ANOTHER, Holders


class ClaimedTask(NamedTuple):
    number: int
    room: str
    body: bytes
    tries: int  # that have failed


class TaskEnd(NamedTuple):
    """Of one attempt."""

    number: int
    retry_date: int | None = None  # None if the task is over
    tries: int = 0
    error: str | None = None


class Tasks:
    def __init__(self, database: Database, holders: Holders) -> None:
        self._database, self._run, self._holders = database, database.run, holders

    def write(self, rows: Sequence[Row]) -> None:
        """In a commit's transaction. A new task is due at 0, and so goes ahead of those that have failed."""
        for tasks in chunks([row for row in rows if type(row) is Task]):
            listed, parameters = values([(room, kind_of(room), body, 0) for room, body in tasks])
            self._run(f"INSERT INTO jobserver_tasks (room, kind, task, due_at) {listed}", parameters)

    def claim(self, kinds: Sequence[str], but: Sequence[str], now: int, until: int, most: int) -> list[ClaimedTask]:
        """Those that are due, except for the rooms in `but` and those that another process has."""
        held = f"SELECT {HELD_BY_ANOTHER} FROM jobserver_saves s WHERE s.room = t.room"
        due = (
            f"SELECT id, room, CAST(task AS {self._database.blob}), tries FROM jobserver_tasks t WHERE due_at <= ? "
            f"AND kind IN {marks(len(kinds))} AND room NOT IN {marks(len(but) + 1)} AND NOT COALESCE(({held}), FALSE) "
            "ORDER BY due_at, id"
        )
        parameters = [now, *kinds, "", *but, self._holders.me]
        if not self._run(f"{due} LIMIT 1", parameters).rows:  # the usual case, which needs no lock
            return []
        with self._database.transaction():
            rows = self._run(f"{due} LIMIT {most} {self._database.skip_locked}", parameters).rows
            if rows:
                statement = f"UPDATE jobserver_tasks SET holder = ?, due_at = ? WHERE id IN {marks(len(rows))}"
                self._run(statement, [self._holders.me, until, *(row[0] for row in rows)])
        return [ClaimedTask(*row) for row in rows]

    def end(self, ends: Sequence[TaskEnd]) -> None:
        """It may be done twice."""
        with self._database.transaction():
            for numbers in chunks([end.number for end in ends if end.retry_date is None]):
                self._run(f"DELETE FROM jobserver_tasks WHERE id IN ({self._unlocked(numbers)})", numbers)
            for failed in chunks([end for end in ends if end.retry_date is not None]):
                numbers, (listed, parameters) = [end.number for end in failed], values(failed)
                self._run(
                    "UPDATE jobserver_tasks AS t SET holder = NULL, due_at = v.column2, tries = v.column3, "
                    f"error = COALESCE(CAST(v.column4 AS TEXT), t.error) FROM ({listed}) AS v "
                    f"WHERE t.id = v.column1 AND t.holder = ? AND t.id IN ({self._unlocked(numbers)})",
                    [*parameters, self._holders.me, *numbers],
                )

    def free(self, holder: int) -> None:
        """In a transaction: end the claims of one that is gone."""
        claimed = f"SELECT id FROM jobserver_tasks WHERE holder = ? {self._database.skip_locked}"
        self._run(f"UPDATE jobserver_tasks SET holder = NULL, due_at = 0 WHERE id IN ({claimed})", [holder])

    def retry_all(self) -> None:
        """They are due at 1, behind the new ones."""
        waiting = f"SELECT id FROM jobserver_tasks WHERE due_at > 1 AND holder IS NULL LIMIT {ROWS_PER_STATEMENT}"
        statement = f"UPDATE jobserver_tasks SET due_at = 1 WHERE id IN ({waiting} {self._database.skip_locked})"
        self._database.change_in_steps(statement, [])

    def _unlocked(self, numbers: list[int]) -> str:
        """A transaction that hangs must not hold up the store's thread."""
        return f"SELECT id FROM jobserver_tasks WHERE id IN {marks(len(numbers))} {self._database.skip_locked}"
