"""The base queue on the real clock. Its grain is a millisecond, and the jobs of one millisecond share an entry.

Such an entry is a slot: its content is a list of jobs, and its `DUE` is when its millisecond opens. So most jobs cost
one append, and the heap is touched once per slot. A job in the list whose `_entry` is not that slot has left it.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from math import ceil, floor, inf
from operator import length_hint
from time import monotonic
from typing import Any

from jobserver.timer import _checks
from jobserver.timer._branch import Wake, resolved
from jobserver.timer._checks import Seconds
from jobserver.timer._driver import SLICE_SECONDS, Driver, Run
from jobserver.timer._job import Job, ended
from jobserver.timer._queue import CONTENT, DUE, QUEUE, TICK, BaseQueue, Entry, next_order
from jobserver.timer._repeat import Repeat
from jobserver.timer._table import SPLIT_AT, Table, split

# A slot's further fields: how many jobs have left it, and those that have come in out of turn.
LEFT, LATECOMERS = 5, 6

# No slot gets large enough to be slow to tidy. A millisecond then gets a second slot, behind the first.
MAX_JOBS_IN_SLOT = 4096
TIDY_AT = 32  # a slot is tidied when all its jobs have left, or this many for each that stays

CLOCK_CHECK_MICROS = 30e6  # how often the system clock is looked at while a date is awaited


class BareJob(Job):
    """A `JobTimer`'s own job with no key. Only its slot knows of it, and it has four fields: a million may wait."""

    __slots__ = ()
    _key = None
    _order = 0

    @property
    def _timer(self) -> Any:
        return self._entry and self._entry[QUEUE].timer

    def cancel(self) -> bool:
        slot = self._entry
        if slot is None:
            return False
        queue = slot[QUEUE]
        queue.bare -= 1
        self._entry = None
        slot[LEFT] = left = slot[LEFT] + 1
        if left > TIDY_AT * (len(slot[CONTENT]) - left):
            queue.tidy(slot)
        self._args = self._fn = None
        return True

    def reschedule(self, delay: Seconds) -> None:
        if self._entry is None:
            raise ended()
        self._entry[QUEUE].place(self, _checks.delay("delay", delay), self)


class SlotQueue(BaseQueue):
    spare = 64

    def __init__(self, timer: Any, driver: Driver, on_sooner: Callable[[], object]) -> None:
        super().__init__(on_sooner)
        self.timer, self._driver = timer, driver
        self.gain, self.offset = 1e6, -monotonic() * 1e6  # its time is monotonic() * gain + offset
        self.open: Table = {}  # by tick: the slots that take more jobs
        self.bare = 0
        self._running: Entry | None = None
        self._horizon = self._deadline = 0.0  # of the flush under way

    # The clock

    def now(self) -> float:
        return monotonic() * self.gain + self.offset

    def reached(self) -> float:
        return self._horizon if self.flushing else self.now()

    def set_speed(self, speed: float) -> None:
        self.offset += monotonic() * (self.gain - speed * 1e6)
        self.gain = speed * 1e6
        if not speed:
            self._deadline = -inf
        self.arm()

    def utc(self) -> int:
        return int(time.time() * 1e6)

    def time_of(self, utc: float) -> float:
        return inf if utc == inf else (utc - self.utc()) * (self.gain / 1e6 or 1.0) + self.now()

    def time_to_check(self, utc: float) -> float:
        return self.time_of(min(utc, self.utc() + CLOCK_CHECK_MICROS))

    def next_alarm(self) -> float:
        """When the first slot is due, by `monotonic()`."""
        first = self.heap[0] if self.heap and not self.unswept else self.first()
        return (first[TICK] * 1e3 - self.offset) / self.gain if first is not None and self.gain else inf

    # Filing

    def place(self, job: Any, delay: float, old: Any) -> None:
        due = job._due = monotonic() * self.gain + self.offset + delay
        if old is not None and (slot := old._entry) is not None:
            if old is job and due > slot[DUE] and delay >= 1e3 and slot[QUEUE] is self:
                return
            # A new job must get its turn, so it has to be late enough to be filed anew. The top timer's jobs can't be
            # sorted back among its bare ones.
            if due - 3e3 > slot[DUE] and delay >= 1e3 and slot[QUEUE] is self:
                jobs, seat = slot[CONTENT], old._seat
                if seat < len(jobs) and jobs[seat] is old and job._timer is not self.timer:
                    jobs[seat] = job
                    job._seat = seat
                    job._entry = slot
                    old._entry = None
                    return
            slot[QUEUE].unfile(old)
        if delay >= 1.0:
            self.file(job)
        elif self.flushing:
            self._park(job)
        else:
            self.file_promptly(job)

    def file(self, job: Any) -> None:
        due = job._due
        tick = ceil(due / 1e3) if due < inf else inf
        slot = self.open.get(tick)
        if slot is None or (seat := len(slot[CONTENT])) >= MAX_JOBS_IN_SLOT:
            slot, seat = self.open_slot(tick), 0
        slot[CONTENT].append(job)
        job._entry = slot
        if type(job) is not BareJob:
            job._seat = seat  # only a hint, as the list may be tidied

    def file_promptly(self, job: Any) -> None:
        due, now = job._due, self.reached()
        if due <= now:
            job._due = min(due, floor(now / 1e3) * 1e3)
        self.file(job)
        job._due = due

    def _park(self, job: Any) -> None:
        tick = floor(job._due / 1e3)
        if self.open.get(tick) is not None:
            del self.open[tick]  # so that later jobs get a slot behind this one
        job._entry = slot = [tick, next_order(), [job], self, (tick - 1) * 1e3, 0, None]
        self.live += 1
        self.park(slot)

    def open_slot(self, tick: float) -> Entry:
        if len(self.open) == SPLIT_AT:
            self.open = split(self.open)
        slot = self.open[tick] = [tick, next_order(), [], self, (tick - 1) * 1e3, 0, None]
        self.live += 1
        heappush(self.heap, slot)
        if not self.flushing and self.heap[0] is slot:
            self.arm()
        return slot

    def unfile(self, job: Any) -> None:
        slot, job._entry = job._entry, None
        slot[LEFT] = left = slot[LEFT] + 1
        if left > TIDY_AT * (len(slot[CONTENT]) - left):
            self.tidy(slot)

    def tidy(self, slot: Entry) -> None:
        if slot is not self._running:
            jobs = slot[CONTENT]
            slot[CONTENT], slot[LEFT] = _still_in(slot, jobs) if slot[LEFT] < len(jobs) else (), 0
            if slot[CONTENT]:
                slot[LATECOMERS] = _still_in(slot, slot[LATECOMERS] or ())
            else:
                if self.open.get(slot[TICK]) is slot:
                    del self.open[slot[TICK]]
                self._count_empty()

    def bare_jobs(self) -> list[BareJob]:
        running = [self._running] if self._running else []
        slots = sorted(running + self.heap + self.unswept + self.parked) if self.bare else []
        return [job for slot in slots for job in _still_in(slot, slot[CONTENT]) if type(job) is BareJob]

    # Running

    def flush(self, one_slice: bool) -> None:
        """Run what is due now: all of it, or for as long as the event loop may be kept waiting."""
        began = monotonic()
        now = horizon = self._horizon = began * self.gain + self.offset
        self._deadline, self.flushing = began + SLICE_SECONDS, True
        try:
            while self.gain:
                if self.unswept:
                    self.first()
                if not self.heap or (closes := self.heap[0][TICK] * 1e3) > horizon:
                    return
                slot = heappop(self.heap)
                if slot[CONTENT]:
                    if self.open.get(slot[TICK]) is slot:
                        del self.open[slot[TICK]]
                    self._run_slot(slot, horizon if horizon < closes + 1e3 else closes + 1e3, now)
                if monotonic() > self._deadline:
                    if one_slice:
                        return
                    self._deadline, now = monotonic() + SLICE_SECONDS, self.now()
        finally:
            if self.parked:
                self._release_parked()
            self.flushing = False

    def _run_slot(self, slot: Entry, closes: float, now: float) -> None:
        """Run its jobs that are due by `closes`. Those that the slice has no time for stay first in line."""
        for job in slot[LATECOMERS] or ():
            if job._entry is slot:  # most have been replaced again by now
                slot[CONTENT].sort(key=self._turn)
                break
        closes *= 1.000000000000001  # rounding must not send a job back to the slot that it is in
        driver, jobs = self._driver, iter(slot[CONTENT])
        next_slot, next_opens, next_closes = slot, inf, inf
        self._running, opens, slot[DUE] = slot, slot[DUE], inf  # no job can be postponed in place now
        try:
            for job in jobs:
                if job._entry is not slot:
                    continue
                kind = type(job)
                if job._due > closes:
                    self._refile(job)
                elif kind is BareJob or (kind is Repeat and (due := job._due + job._stride) > now):
                    # The top timer's plain jobs and steady repeats are run here, as calls would be most of their cost.
                    if kind is Repeat:
                        job._due = due
                        if next_opens < due <= next_closes and next_slot[CONTENT]:
                            next_slot[CONTENT].append(job)  # neighbours stay neighbours
                            job._entry = next_slot
                        else:
                            self.file(job)
                            next_slot = job._entry
                            next_opens, next_closes = next_slot[DUE], next_slot[DUE] + 1e3
                    fn = job._fn
                    driver.fired += 1
                    try:
                        result = fn(*job._args)
                        if result is not None and (task := driver.adopt(result, Run(job, fn, self.timer))):
                            self._outlast(job, slot, task)
                    except BaseException as error:
                        driver.report(error, Run(job, fn, self.timer))
                    finally:
                        if job._entry is slot:
                            self.bare -= 1
                            job._entry = job._args = job._fn = None
                elif kind is Wake:
                    job._entry = None
                    if (job := resolved(job)) is not None:
                        job._run()
                elif job._timer._queue is self:
                    job._entry = None
                    job._run()
                else:
                    self._refile(job)
                if monotonic() > self._deadline:
                    return
        finally:
            self._running = None
            if length_hint(jobs) and (rest := _still_in(slot, jobs)):
                slot[CONTENT], slot[DUE], slot[LEFT] = rest, opens, 0
                heappush(self.heap, slot)
            else:
                self.live -= 1

    def _turn(self, job: Any) -> int:
        return 0 if job._timer in (None, self.timer) else job._order

    def _refile(self, job: Any) -> None:
        """A job has come up early, or in a queue that its timer has left."""
        queue = self if job._timer is None else job._timer._queue
        queue.file(job)
        if queue is self and job._timer is not self.timer:
            latecomers = job._entry[LATECOMERS] = job._entry[LATECOMERS] or []
            latecomers.append(job)

    def _outlast(self, job: Any, slot: Entry, task: Any) -> None:
        """A job has started a task. A bare one stays active until that is done, in a slot that never comes up."""
        if isinstance(job, Repeat):
            job._await(self.timer, task)
        elif job._entry is slot:
            due, job._due = job._due, inf
            self.file(job)
            job._due = due
            task.add_done_callback(lambda _: job._due == due and job.cancel())


def _still_in(slot: Entry, jobs: Iterable[Any]) -> list[Any]:
    return [*{job: None for job in jobs if job._entry is slot}]  # a job that left and came back is there twice
