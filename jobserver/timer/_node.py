"""A timer's place in its tree.

Everything that a job needs is on its own timer, so no call walks up the tree. What is rare (closing, counting, the
first pause) walks down. A parent holds an unnamed child only weakly: what keeps that alive is its jobs, in a queue.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self
from weakref import ref

from jobserver.timer._calendar import Calendar
from jobserver.timer._move import Move
from jobserver.timer.core._driver import Driver
from jobserver.timer.core._owner import JobOwner
from jobserver.timer.core._queue import Queue

LONGEST_PATH = 8


class Node(JobOwner):
    def __init__(self, driver: Driver, queue: Queue, calendar: Calendar, parent: Node | None = None) -> None:
        super().__init__(driver, queue, parent is None)
        self._calendar = calendar
        self._parent = parent
        self._children: dict[int, ref[Node]] = {}
        self._named_children: dict[str, Any] = {}
        self._child_name: str | None = None
        self._born = self._queue.now()
        self._errors = 0  # like `_fired`: its own, and those of children that are gone

    def __del__(self) -> None:
        if (parent := getattr(self, "_parent", None)) is not None:  # unset if a constructor has raised
            parent._children.pop(id(self), None)
            while parent._parent is not None and id(parent) not in parent._parent._children:
                parent = parent._parent  # it was in the same garbage, and has passed its counts on already
            parent._fired += self._fired
            parent._errors += self._errors

    def _attach(self, name: str | None) -> Self:
        assert self._parent is not None
        self._parent._children[id(self)] = ref(self)
        self._child_name = name
        if name is not None:
            self._parent._named_children[name] = self
        return self

    def _shut(self) -> None:
        if not self._closed and self._parent is not None and self._child_name is not None:
            del self._parent._named_children[self._child_name]
        self._closed = True

    def _family(self, enter: Callable[[Node], bool] = lambda timer: True) -> list[Node]:
        """This timer and all below it, parents first. Metrics call it from another thread, hence the copies."""
        family: list[Node] = [self]
        for timer in family:
            if enter(timer):
                family += filter(None, [child() for child in list(timer._children.values())])
        return family

    def _note_change(self, job_or_timer: object) -> None:
        self._queue.base.note_change(job_or_timer)

    @property
    def _has_own_queue(self) -> bool:
        return self._parent is None or self._queue is not self._parent._queue

    def _own_queue(self) -> Queue:
        """Gives this timer one if it has none, and with it all those below that shared the old one."""
        if not self._has_own_queue:
            old, new, moved = self._queue, Queue(self._queue), []
            for timer in self._family(lambda timer: timer._queue is old):
                if timer._queue is old:
                    timer._queue = new
                    moved.append(timer)
                else:
                    timer._queue.set_parent(new)
            if any(timer._pending for timer in moved):
                Move((job for timer in moved for job in timer._own_jobs()), new.base)
        return self._queue

    def _path(self) -> str | None:
        """For logs, as in `match/*/buffs`, where `*` is an unnamed child. None at the top of the tree."""
        names: list[str] = []
        timer = self
        while timer._parent is not None and len(names) < LONGEST_PATH:
            names.append("*" if timer._child_name is None else timer._child_name)
            timer = timer._parent
        return "/".join(["..."] * (timer._parent is not None) + names[::-1]) or None
