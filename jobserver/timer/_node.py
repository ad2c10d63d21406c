"""A timer's place in its tree, and the jobs that it owns.

Everything that a job needs is on its own timer, so no call walks up the tree. What is rare (closing, counting, the
first pause) walks down. A parent holds an unnamed child only weakly: what keeps that alive is its jobs, in a queue.
"""

from __future__ import annotations

from asyncio import Task
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Self, TypeVar
from weakref import ref

from jobserver.timer._branch import Branch
from jobserver.timer._calendar import Calendar
from jobserver.timer._driver import Driver
from jobserver.timer._job import OwnedJob
from jobserver.timer._queue import Queue, next_order
from jobserver.timer._table import SPLIT_AT, Table, split

J = TypeVar("J", bound=OwnedJob)

LONGEST_PATH = 8


class Node:
    __slots__ = (
        *("_driver", "_queue", "_keyed", "_closed", "_fired", "_unfinished", "_unkeyed", "_calendar"),
        *("_parent", "_children", "_named_children", "_child_name", "_born", "_errors", "__weakref__"),
    )

    def __init__(self, driver: Driver, queue: Queue, calendar: Calendar) -> None:
        self._parent: Node | None = None
        self._driver, self._queue, self._calendar = driver, queue, calendar
        self._keyed: Table = {}
        self._unkeyed: Table = {}  # each under itself
        self._unfinished: dict[Hashable, dict[Task[Any], bool]] | None = None  # async runs, by key: if a repeat's
        self._children: dict[int, ref[Node]] = {}
        self._named_children: dict[str, Any] = {}
        self._child_name: str | None = None
        self._born = queue.now()
        self._closed = False
        self._fired = self._errors = 0  # its own, and those of children that are gone

    def __del__(self) -> None:
        if (parent := getattr(self, "_parent", None)) is not None:  # unset if a constructor has raised
            parent._children.pop(id(self), None)
            while parent._parent is not None and id(parent) not in parent._parent._children:
                parent = parent._parent  # it was in the same garbage, and has passed its counts on already
            parent._fired += self._fired
            parent._errors += self._errors

    def _attach(self, parent: Node, name: str | None) -> Self:
        parent._children[id(self)] = ref(self)
        self._parent, self._child_name = parent, name
        if name is not None:
            parent._named_children[name] = self
        return self

    def _shut(self) -> None:
        if not self._closed and self._parent is not None and self._child_name is not None:
            del self._parent._named_children[self._child_name]
        self._closed = True

    def _start(self, job: J, fn: Any, args: tuple[Any, ...], key: Hashable | None, delay: float) -> J:
        """Fill in a new job, keep it and file it. It replaces the job that has its key."""
        job._timer = self
        job._fn = fn
        job._args = args
        job._key = key
        job._seat = 0
        job._order = next_order()
        table, name = (self._unkeyed, job) if key is None else (self._keyed, key)
        replaced, table[name] = table.get(name), job
        if len(table) == SPLIT_AT:
            setattr(self, "_unkeyed" if key is None else "_keyed", split(table))
        self._queue.place(job, delay, replaced)
        if replaced is not None:
            replaced.cancel()
        return job

    def _own_jobs(self) -> list[Any]:
        return [*self._keyed.values(), *self._unkeyed.values()]

    def _own_count(self) -> int:
        return len(self._keyed) + len(self._unkeyed)

    def _family(self, enter: Callable[[Node], bool] = lambda timer: True) -> list[Node]:
        """This timer and all below it, parents first. Metrics call it from another thread, hence the copies."""
        family: list[Node] = [self]
        for timer in family:
            if enter(timer):
                family += filter(None, [child() for child in list(timer._children.values())])
        return family

    def _set_speed(self, speed: float) -> None:
        (self._own_branch() or self._branch_off()).set_speed(speed)

    def _own_branch(self) -> Branch | None:
        queue = self._queue
        is_parents = self._parent is not None and queue is self._parent._queue
        return queue if isinstance(queue, Branch) and not is_parents else None

    def _branch_off(self) -> Branch:
        """Give this timer a queue of its own, and with it all those below that shared the old one."""
        old, branch, moved = self._queue, Branch(self._queue), []
        for timer in self._family(lambda timer: timer._queue is old):
            if timer._queue is old:
                timer._queue = branch
                moved.append(timer)
            elif isinstance(timer._queue, Branch):
                timer._queue.parent = branch
                timer._queue.arm()
        if old.live:
            branch.gather(_jobs_of(moved))
        return branch

    def _path(self) -> str | None:
        """For logs, as in `match/*/buffs`, where `*` is an unnamed child. None at the top of the tree."""
        names: list[str] = []
        timer = self
        while timer._parent is not None and len(names) < LONGEST_PATH:
            names.append("*" if timer._child_name is None else timer._child_name)
            timer = timer._parent
        return "/".join(["..."] * (timer._parent is not None) + names[::-1]) or None


def _jobs_of(timers: list[Node]) -> Iterator[Any]:
    for timer in timers:
        yield from timer._own_jobs()
