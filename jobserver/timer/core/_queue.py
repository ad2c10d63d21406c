"""A queue is a clock, and a heap of what waits on that clock.

Timers share their parent's queue until they are first paused or scaled. So a job's cost doesn't grow with its timer's
depth. A queue is itself an entry in the queue above, where it is due when its first job is. So a pause or a new scale
moves one entry, however many jobs wait. At the top is the tree's *base queue*, which is the one that is flushed.
Queues nest to any depth: nothing here is recursive.

Jobs that are due in the same *grain* of time share one entry in the heap, a *slot*. So where many wait, most are filed
and taken in constant time. The grain of a `JobTimer`'s own queue is 1 ms, and every other is *exact*: 1 µs.

Unless its queue is exact, a slot may come up early. A job that is not yet due then is filed anew.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import Any

from jobserver.timer.core import _heap
from jobserver.timer.core._heap import Entry, Heap, Link


class Slot(Entry):
    """A ring of jobs, in their order. It is due when its grain ends."""

    __slots__ = ("may_interleave", "place", "queue")

    def __init__(self, queue: Queue, place: int, may_interleave: bool) -> None:
        """If another entry's jobs may come between its own, it takes each first job's place in a tie, in turn."""
        self.queue, self.may_interleave = queue, may_interleave
        self.place = place  # among the recent slots
        self._previous, self._next, self._index = self, self, -1

    def append(self, job: Link) -> None:
        job._previous, job._next = self._previous, self
        self._previous._next = job
        self._previous = job


class Queue(Entry):
    __slots__ = ("base", "grain", "heap", "is_exact", "offset", "parent", "since", "speed")

    def __init__(self, parent: Queue | None, grain: float = 1.0) -> None:
        """It starts at its parent's time."""
        super().__init__()
        self.parent: Any = parent
        self.base: BaseQueue = self if parent is None else parent.base  # type: ignore[assignment]
        self.heap = Heap()
        self.grain, self.is_exact = grain, grain == 1.0
        self.speed, self.offset = 1.0, 0.0  # its time is its parent's, times the one, plus the other
        self.since = -inf  # the parent's time when those last changed

    # The clock

    def now(self) -> float:
        if self.parent is self.base:
            return self._time_at(self.base.now())
        time = self.base.now()
        for queue in reversed(self._path()):
            time = queue._time_at(time)
        return time

    def line(self) -> tuple[float, float]:
        """The gain and the offset that turn the base queue's time into this one's."""
        gain, offset = 1.0, 0.0
        for queue in self._path():
            gain, offset = gain * queue.speed, gain * queue.offset + offset
        return gain, offset

    def set_speed(self, speed: float) -> None:
        since = self.parent.now()
        self.set_clock(speed, self._time_at(since) - since * speed, since)

    def set_clock(self, speed: float, offset: float, since: float) -> None:
        self.speed, self.offset, self.since = speed, offset, since
        self._tell_parents()

    def set_parent(self, parent: Queue) -> None:
        """The new parent must show the same time as the old one."""
        self.parent.remove_entry(self)
        self.parent = parent
        self._tell_parents()

    def _time_at(self, parents_time: float) -> float:
        # A room runs jobs from before a change that was made outside a job. Time must not go back for those.
        return (parents_time if parents_time > self.since else self.since) * self.speed + self.offset

    def _path(self) -> list[Queue]:
        """This queue and its parents, without the base queue."""
        path, queue = [], self
        while queue.parent is not None:
            path.append(queue)
            queue = queue.parent
        return path

    # Jobs

    def put(self, job: Link, due: float, order: int, delay: float) -> None:
        """Add a job, or move it. `delay` is about how far off `due` is."""
        self.base.remove(job)
        job._due, job._order = due, order
        slot_due = self._slot_due(due, delay)
        place = self.base.place_of(slot_due)
        slot = self.base.recent_slots[place]
        if slot is not None and slot.queue is self and slot._due == slot_due and slot._previous._order < order:
            slot.append(job)
        else:
            is_refiled = order != self.base._orders  # then newer jobs may be in another slot already
            slot = self.base.recent_slots[place] = Slot(self, place, self.is_exact or is_refiled)
            slot.append(job)
            self.put_entry(slot, slot_due, order)

    def _slot_due(self, due: float, delay: float) -> float:
        if self.is_exact:
            return _heap.whole(due)
        if delay < 1.0:
            return due
        if delay < 16e6:
            return -(-due // self.grain) * self.grain
        # Far-off jobs are seldom in the same millisecond, and most never run. They share a slot a second earlier.
        return _heap.whole(due / 1e6 - 1.0) * 1e6

    def postpone(self, job: Link, due: float) -> bool:
        """Idle timeouts are put off again and again, so such a job stays where it is until its slot comes up.

        False if it has to be moved now: in an exact queue, its turn in a tie matters.
        """
        if self.is_exact or job._next is None or due < job._due:
            return False
        job._due = due
        return True

    def jobs(self) -> list[Any]:
        """In no particular order."""
        jobs = []
        for entry in self.heap.entries:
            link = entry._next  # None unless it is a slot
            while link is not None and link is not entry:
                jobs.append(link)
                link = link._next
        return jobs

    # Entries

    def put_entry(self, entry: Entry, due: float, order: int) -> None:
        if self.heap.put(entry, due, order):
            self._tell_parents()

    def remove_entry(self, entry: Entry) -> None:
        if self.heap.remove(entry):
            self._tell_parents()

    def _tell_parents(self) -> None:
        """The first entry has changed, and so may have that of each queue above."""
        queue = self
        while queue.parent is not None:
            if not queue._move_in_parent():
                return
            queue = queue.parent
        if not self.base.flushing:  # whoever flushes looks at the first entry afterwards
            self.base.first_changed()

    def _move_in_parent(self) -> bool:
        first = self.heap.first()
        if first is None:
            return self.parent.heap.remove(self)  # type: ignore[no-any-return]
        due = first._due
        if self.is_exact and first._next is not None:
            due = first._next._due  # a slot's first job has it unrounded
        # A paused queue stays in its parent, which keeps its jobs alive.
        due = (due - self.offset) / self.speed if self.speed else inf
        return self.parent.heap.put(self, due, first._order)  # type: ignore[no-any-return]


class BaseQueue(Queue):
    """It has the clock that all the others follow, and it knows the date."""

    def __init__(self, on_first_changed: Callable[[], object], recent_slots: int) -> None:
        super().__init__(None)
        self.held: dict[Any, None] = {}  # jobs that are in no queue: they wait for a task, or for the next flush
        # The slots that take more jobs, by `place_of`. Unlike a dict, it never has to grow. A slot that loses its
        # place does no harm: the next job of its grain gets a second one.
        self.recent_slots: list[Any] = [None] * recent_slots
        self.flushing = False
        self.fired = 0
        self.on_first_changed = on_first_changed
        self.on_change: Callable[[Any], object] | None = None
        self._orders = 0
        self._parked: list[tuple[Any, int]] = []

    def now(self) -> float:
        raise NotImplementedError

    def utc(self) -> int:
        """Microseconds since 1970."""
        raise NotImplementedError

    def time_of(self, utc: int) -> float:
        """What this clock will show at that moment."""
        raise NotImplementedError

    def time_to_check(self, utc: int) -> float:
        """When to look whether that moment has come."""
        return self.time_of(utc)

    def go_on_with(self, fn: object) -> None:
        """The running job has a second function, which is to be timed apart from the first."""

    def first_changed(self) -> None:
        self.on_first_changed()

    def note_change(self, job_or_timer: object) -> None:
        if self.on_change is not None:
            self.on_change(job_or_timer)

    def next_order(self) -> int:
        self._orders += 1
        return self._orders

    def place_of(self, due: float) -> int:
        milliseconds = int(due / 1e3) if -1e18 < due < 1e18 else 0
        return milliseconds % len(self.recent_slots)

    def next_due(self) -> float:
        first = self.heap.first()
        return inf if first is None else first._due

    def next_job(self) -> Any:
        """The first in the whole tree, or the calendar, which is run like a job. None if it was not yet due."""
        queue: Queue = self
        while isinstance(entry := queue.heap.first(), Queue):
            queue = entry
        if (job := entry._next) is None:
            return entry
        if not queue.is_exact and job._due > entry._due:
            queue.put(job, job._due, job._order, job._due - entry._due)
            return None
        return job

    def remove(self, job: Link) -> None:
        """From whichever queue it is in."""
        previous, following = job._previous, job._next
        if following is None:
            if self.held:
                self.held.pop(job, None)
            return
        previous._next, following._previous = following, previous
        job._previous = job._next = None
        if isinstance(previous, Slot):
            self._first_job_left(previous)

    def _first_job_left(self, slot: Slot) -> None:
        if slot._next is slot:
            slot._previous = slot._next = None
            if self.recent_slots[slot.place] is slot:
                self.recent_slots[slot.place] = None
            slot.queue.remove_entry(slot)
        elif slot.may_interleave:
            slot.queue.put_entry(slot, slot._due, slot._next._order)

    def hold(self, job: Link) -> None:
        """Keep a job from coming up, until it is `put` again."""
        self.remove(job)
        self.held[job] = None

    def park(self, job: Link) -> None:
        """Hold a job until the flush that is under way has ended."""
        self.hold(job)
        self._parked.append((job, job._order))

    def _release_parked(self) -> list[Any]:
        """Gives those that had not been cancelled or moved meanwhile."""
        released = []
        for job, order in self._parked:
            if job._order == order and job in self.held:
                job._timer._queue.put(job, job._due, order, 0.0)
                released.append(job)
        self._parked.clear()
        return released
