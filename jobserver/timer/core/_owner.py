"""The part of a timer that its jobs use: its queue, its tables of them, and its counts."""

from __future__ import annotations

from collections.abc import Hashable
from threading import get_ident
from typing import Any, TypeAlias

from jobserver.timer.core._driver import Driver
from jobserver.timer.core._queue import Queue
from jobserver.timer.core._table import SPLIT_AT, SplitTable

Table: TypeAlias = dict[Hashable, Any] | SplitTable


class JobOwner:
    __slots__ = ("_closed", "_driver", "_fired", "_keyed", "_pending", "_queue", "_unfinished", "_unkeyed")

    def __init__(self, driver: Driver, queue: Queue, is_top: bool) -> None:
        self._driver, self._queue = driver, queue
        self._keyed: Table = {}
        # Each under itself. The top timer may have a million, and finds them in its queue instead.
        self._unkeyed: Table | None = None if is_top else {}
        self._unfinished: Any = None  # the driver's notes on async runs
        self._closed = False
        self._pending = self._fired = 0

    def _add_job(self, job: object, key: Hashable) -> Any:
        """Gives the job that had its key."""
        replaced = None
        if key is not None:
            replaced = self._keyed.get(key)
            self._keyed = _with(self._keyed, key, job)
        elif self._unkeyed is not None:
            self._unkeyed = _with(self._unkeyed, job, job)
        self._pending += 1
        return replaced

    def _remove_job(self, job: object, key: Hashable) -> None:
        self._pending -= 1
        if key is not None:
            if self._keyed.get(key) is job:
                del self._keyed[key]
        elif self._unkeyed is not None:
            del self._unkeyed[job]

    def _own_jobs(self) -> list[Any]:
        """In no particular order."""
        if self._unkeyed is not None:
            return [*self._keyed.values(), *self._unkeyed.values()]
        return [job for job in [*self._queue.jobs(), *self._queue.base.held] if job._timer is self]


def check_usable(timer: JobOwner) -> None:
    if get_ident() != timer._driver.thread:
        timer._driver.check_thread()
    check_open(timer)


def check_open(timer: JobOwner) -> None:
    if timer._closed:
        raise RuntimeError("this timer is closed; to cancel a timer's jobs and go on using it, use clear()")


def _with(table: Table, key: Hashable, job: object) -> Table:
    table[key] = job
    return SplitTable(table) if isinstance(table, dict) and len(table) >= SPLIT_AT else table
