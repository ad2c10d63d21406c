"""The mechanics that every timer shares: its clock, filing jobs, and running what is due.

Time is counted in ticks: milliseconds under a `JobTimer`, microseconds under a stepped timer. A timer's time
is a linear function of its source's, which for a child is its parent. Each timer has its own queue in its own
time, and a child with jobs keeps one `Wake` in its parent's queue. Pausing or scaling therefore moves one
job, however many wait below, and nothing holds a child that has none.
"""

from __future__ import annotations

from asyncio import Task
from collections.abc import Callable, Hashable, Iterator
from math import ceil, floor, inf
from operator import length_hint
from time import monotonic
from typing import TYPE_CHECKING, Any

from jobserver.timer._job import JOB_ERRORS, Job
from jobserver.timer._queue import Slot, SlotQueue

if TYPE_CHECKING:
    from jobserver.timer._root import RootTimer


class TimerCore:
    _root: RootTimer
    _rate: float  # ticks per second
    _grace: float  # how far past a tick a time still rounds down to it; 0 on the real clock

    def __init__(self, parent: TimerCore | None) -> None:
        self._parent = parent
        if parent is not None:
            self._root, self._rate, self._grace = parent._root, parent._rate, parent._grace
        self._lead = 1.0 - self._grace if self._grace else 0.0  # how early a tick counts as reached
        self._queue = SlotQueue()
        self._keys: dict[Hashable, Job] = {}
        self._wakes: dict[TimerCore, Wake] = {}
        self._paused = self._closed = self._draining = False
        self._scale = self._speed = 1.0
        self._base = self._skew = self._horizon = 0.0
        self._anchor = self._source()
        self._fired = self._errors = 0

    # The clock

    def _source(self) -> float:
        assert self._parent is not None
        return self._parent._ticks()

    def _ticks(self) -> float:
        return self._ticks_at(self._source()) + self._skew

    def _ticks_at(self, source: float) -> float:
        elapsed = source - self._anchor
        return self._base + elapsed * self._speed if elapsed > 0.0 else self._base

    def _next_due(self) -> float:
        """When the first slot comes up, in the source's time."""
        queue = self._queue
        if not queue.ticks or not self._speed:
            return inf
        return self._anchor + (queue.slots[queue.ticks[0]].first - self._base) / self._speed

    def _seconds(self, ticks: float) -> float:
        return (round(ticks) if self._grace and ticks < inf else ticks) / self._rate

    def _retime(self, paused: bool, scale: float) -> None:
        source = self._source()
        self._base, self._anchor, self._skew = self._ticks_at(source) + self._skew, source, 0.0
        self._paused, self._scale = paused, scale
        self._speed = 0.0 if paused else scale
        self._arm()

    def _frozen(self) -> bool:
        return self._paused or (self._parent is not None and self._parent._frozen())

    # Filing

    def _add(self, job: Job, delay: float) -> float:
        self._queue.live += 1
        return self._place(job, delay)

    def _place(self, job: Job, delay: float) -> float:
        """File a job `delay` ticks from now, and return that time."""
        now = self._ticks()
        due = job._due = now + delay
        reached = floor(now + self._lead) + self._grace
        if delay and due > reached:
            self._file(job, due)
            return due
        job._due = min(due, reached)
        if self._root._flushing:  # what a job schedules waits for the next flush
            self._root._parked.append(job)
            self._file(job, inf)
        else:
            self._file(job, job._due)
        return due

    def _file(self, job: Job, due: float) -> None:
        queue = self._queue
        tick = ceil(due - self._grace) if due < inf else inf
        slot = queue.slots.get(tick)
        is_sooner = slot is None
        if slot is None:
            slot = queue.open(tick, tick - 1.0 + self._grace, self)
        if self._grace and (is_sooner or due < slot.first):
            slot.first, is_sooner = due, True
        slot.append(job)
        job._slot = slot
        if is_sooner and queue.ticks[0] == tick:
            self._arm()

    def _move(self, job: Job, due: float) -> None:
        assert job._slot is not None
        job._due = due
        if not due > job._slot.opens:
            self._file(job, due)
            self._count_dead()

    def _count_dead(self) -> None:
        self._queue.dead += 1
        if self._queue.wasteful():
            self._sweep()

    def _sweep(self) -> None:
        self._queue.sweep()
        self._arm()

    def _arm(self) -> None:
        """Have the source come back when the first slot is due."""
        parent = self._parent
        if parent is None or self._draining:
            return
        wake = parent._wakes.get(self)
        if not self._queue.live:
            if wake is not None:
                parent._wakes.pop(self).cancel()
        elif wake is None:
            wake = parent._wakes[self] = Wake()
            wake._fn, wake._due = self, self._next_due()
            parent._queue.live += 1
            parent._file(wake, wake._due)
        else:
            parent._move(wake, self._next_due())

    # Running

    def _drain(self, source: float, deadline: float, head_is_due: bool) -> None:
        """Run the slots that are due at `source`, until `monotonic()` passes `deadline`."""
        queue = self._queue
        self._horizon = self._ticks_at(source)
        reached = self._horizon + self._lead
        if head_is_due and reached < queue.head() < inf:
            reached = queue.head()  # converting between clocks must not round a due slot away
        self._draining = True
        try:
            while queue.ticks and queue.ticks[0] <= reached and not self._frozen():
                slot = queue.take()
                opens, slot.opens = slot.opens, inf  # no job can be postponed in place now
                jobs = iter(slot)
                try:
                    self._run_slot(slot, jobs, slot.tick + self._grace, deadline)
                finally:
                    slot.opens = opens
                    queue.put_back(slot, length_hint(jobs))
                if monotonic() > deadline:
                    break
        finally:
            self._draining = False
            if not queue.live or queue.wasteful():
                queue.sweep()
            self._arm()

    def _run_slot(self, slot: Slot, jobs: Iterator[Job], closes: float, deadline: float) -> None:
        for job in jobs:
            if job._slot is not slot:
                continue
            if job._due > closes:
                self._file(job, job._due)
            elif self._grace:
                # A job on time sees its exact time, not its slot's, so rounding never adds up.
                late = self._ticks() - job._due
                self._skew = -late if late < 1.0 else 0.0
                try:
                    job._run(self)
                finally:
                    self._skew = 0.0
            else:
                job._run(self)
            if monotonic() > deadline or self._frozen():
                return

    def _call(self, job: Job, fn: Callable[..., object], args: tuple[Any, ...]) -> Task[Any] | None:
        """Make one run of a job. Returns the task that it started, if it is async."""
        timer: TimerCore | None = self
        while timer is not None:
            timer._fired += 1
            timer = timer._parent
        try:
            result = self._root._invoke(job, fn, args)
            return None if result is None else self._root._adopt(result, job, self)
        except JOB_ERRORS as error:
            self._report(error, job)
            return None

    def _report(self, error: BaseException, job: Job) -> None:
        self._errors += 1
        assert self._parent is not None
        self._parent._report(error, job)


class Wake(Job):
    """Stands for all of a child's jobs in its parent's queue. `_fn` is the child."""

    __slots__ = ()

    def _run(self, timer: TimerCore) -> None:
        self._fn._drain(timer._horizon, timer._root._deadline, head_is_due=True)
