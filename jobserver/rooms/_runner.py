"""A room's job queue, its clock, and the flush that merges the two by time.

The room's clock is stepped: while jobs run it shows each job's own time, and otherwise the present. So a game
can't tell when its flushes came. Times here are microseconds since the room opened.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from datetime import datetime
from math import floor, inf
from time import monotonic
from typing import TYPE_CHECKING, Any

from jobserver.rooms._answer import Answer
from jobserver.timer import FATAL, EndlessChain, Job, SteppedClock

if TYPE_CHECKING:
    from jobserver.rooms._host import RoomHost
    from jobserver.rooms._hub import Hub

STALL_MICROS = 2e6
SLOW_JOB_SECONDS = 0.05

# The hub's date while it calls a factory, as a room may use `utcnow`, `at` and `cron` before it knows its hub.
OPENING_DATE: ContextVar[datetime | None] = ContextVar("opening_date", default=None)


class Runner:
    def __init__(self, host: RoomHost) -> None:
        self.host = host
        self.hub: Hub | None = None  # until the room opens, jobs only queue up
        self.timers_held = True  # until the first member is in, so that it hears what they say
        self.queue: deque[tuple[float, Callable[..., object], tuple[Any, ...]]] = deque()
        self.follow_ups: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()  # of the running job
        self.flushes_begun = self.flushes_done = self.interruptions = 0
        self._wanted = False  # something waits for the next flush
        self._rushed = self._every_beat = False
        self._interval = self._offset = self._deadline = 0.0
        self._flush: Iterator[None] | None = None
        self._booking: Job | None = None
        self._booked_at = inf
        self._waiters: dict[int, Answer[None]] = {}
        self.clock = SteppedClock(OPENING_DATE.get(), self.book, self._report, self._report_slow)
        self.timer = self.clock.timer
        self.present = self.clock.present

    def open(self, hub: Hub, interval: float, *, every_beat: bool) -> None:
        self._interval, self._every_beat = interval * 1e6, every_beat
        self._offset = (hub.next_phase() * self._interval - self.clock.follow(hub.timer)) % self._interval
        self.hub = hub
        self.book()

    @property
    def running(self) -> bool:
        return self.clock.running

    def post(self, fn: Callable[..., object], *args: Any) -> None:
        """Queue a job that arrives now."""
        self.queue.append((self.present(), fn, args))
        if not self._wanted:
            self.want_flush()

    def interrupt(self, fn: Callable[..., object], *args: Any) -> None:
        """From inside a job: run this as soon as that returns, ahead of other follow-ups and of timers."""
        self.follow_ups.insert(self.interruptions, (fn, args))
        self.interruptions += 1
        self.clock.stop(finish_moment=False)

    def follow_up(self, fn: Callable[..., object], *args: Any) -> None:
        """Run this before the room's clock moves on."""
        self.follow_ups.append((fn, args))
        self.clock.stop(finish_moment=True)

    def hurry(self) -> None:
        """Run the jobs up to the present without writing, so that a join or a leave needn't wait for a flush.

        No game can tell, as each job still sees its own time.
        """
        if self.hub is not None and not self.running and self._flush is None:
            now = self.present()
            self._catch_up_after_stall(now)
            self._run_slice(self._run_jobs(now))
            self.book()
            self.hub.deliver()

    def flushed(self, number: int) -> Answer[None]:
        """Answered when that flush has written, or the room has closed."""
        if self.flushes_done >= number or self.host.closed:
            return Answer.of(None)
        if number > self.flushes_begun:
            self.want_flush()
        return self._waiters.setdefault(number, Answer())

    def rush(self) -> Answer[None]:
        """For shutdown: from now on, flush without waiting for the grid."""
        self._rushed, self._wanted = True, False
        return self.flushed(self.flushes_begun + 1)

    def finish(self) -> None:
        """The room has closed. Jobs that are still queued run all the same, to turn their senders away."""
        self._every_beat = False
        for number in list(self._waiters):
            self._release(number)

    def timed(self, fn: Callable[..., object], args: tuple[Any, ...]) -> object:
        started = monotonic()
        try:
            return fn(*args)
        finally:
            if (took := monotonic() - started) > SLOW_JOB_SECONDS:
                self._report_slow(fn, took)

    # Booking

    def want_flush(self) -> None:
        if not self._wanted:
            self._wanted = True
            self.book()

    def book(self, since: float | None = None) -> None:
        """Have the hub's timer call for the next flush that has work."""
        if self.hub is None or self.clock.running or self._flush is not None:
            return  # whatever is under way books as it ends
        now = self.present()
        since = now if since is None else since
        if self.host.closed and not self.queue:
            at, self._wanted = inf, False
        elif self.follow_ups or (self._wanted and self._rushed):
            at = now
        elif self._wanted or self._every_beat:
            at = self._grid_after(since)
        else:
            at = self._grid_after(max(since, self.clock.next_due() - 1.0))
        if at < self._booked_at or at == inf:
            if self._booking is not None:
                self._booking.cancel()
            self._booked_at = at
            self._booking = self.hub.timer.after((at - now) / 1e6, self._begin_flush) if at < inf else None

    def _grid_after(self, time: float) -> float:
        if time == inf:
            return inf
        return self._offset + (floor((time + 0.5 - self._offset) / self._interval) + 1) * self._interval

    # Flushing

    def _begin_flush(self) -> None:
        assert self.hub is not None
        now = self.present()
        lateness = max(now - self._booked_at, 0.0) / 1e6
        self._catch_up_after_stall(now)
        self._booking, self._booked_at, self._wanted = None, inf, False
        self.flushes_begun += 1
        self._flush = self._flush_steps(now)
        self._continue_flush(now, lateness, monotonic())

    def _continue_flush(self, until: float, lateness: float, started: float) -> None:
        assert self.hub is not None and self._flush is not None
        if not self._run_slice(self._flush):
            self.hub.timer.after(0, self._continue_flush, until, lateness, started)
        else:
            self._flush = None
            self.flushes_done += 1
            self.hub.observe_flush(lateness, monotonic() - started)
            self._release(self.flushes_done)
            self.book(until)  # after a flush that overran, the next one is late, and is seen to be
        self.hub.deliver()

    def _flush_steps(self, until: float) -> Iterator[None]:
        yield from self._run_jobs(until)
        if self._every_beat:
            self.host.run(self.host.room.on_flush, ())
            while self.follow_ups:
                self._run_follow_up()
                yield
        # What these jobs sent is written below, so it needs no further flush.
        self._wanted = bool(self.queue) or self.flushes_begun + 1 in self._waiters
        for audience in list(self.host.audiences):
            yield from audience.flush()

    def _run_jobs(self, until: float) -> Iterator[None]:
        queue = self.queue
        left = len(queue)
        while True:
            if self.follow_ups:
                self._run_follow_up()
            elif self._run_timers(queue[0][0] if left else until):
                if not left:
                    return
                left -= 1
                _, fn, args = queue.popleft()
                fn(*args)
            if monotonic() > self._deadline:
                yield

    def _run_follow_up(self) -> None:
        self.interruptions = max(self.interruptions - 1, 0)
        fn, args = self.follow_ups.popleft()
        fn(*args)

    def _run_timers(self, until: float) -> bool:
        """True once the clock is at `until`."""
        if self.timers_held:
            self.clock.jump(until)
            return True
        try:
            return self.clock.run_until(until, self._deadline)
        except EndlessChain as error:
            self.host.report(error, None)
            return False

    def _report(self, error: BaseException, fn: object, names: dict[str, object]) -> None:
        self.host.report(error, fn, None, **names)

    def _report_slow(self, fn: object, seconds: float) -> None:
        if seconds > SLOW_JOB_SECONDS and self.hub is not None:
            self.hub.report_slow(self.host.name, fn, seconds)

    def _run_slice(self, steps: Iterator[None]) -> bool:
        """Run until done (True), or until the event loop is owed a turn."""
        assert self.hub is not None
        self.clock.running = True
        self._deadline = deadline = monotonic() + self.hub.slice_seconds
        try:
            self.hub.directory.check_leases()
            for _ in steps:
                if monotonic() > deadline:
                    self._wanted = True
                    return False
            return True
        except FATAL:
            raise
        except BaseException as error:  # whatever a game has done to our own jobs, the room must go on
            self.host.report(error, None)
            self._wanted = True
            return True
        finally:
            self.clock.running = False

    def _catch_up_after_stall(self, now: float) -> None:
        if now - self._booked_at > STALL_MICROS:
            self.clock.jump(now)

    def _release(self, number: int) -> None:
        if self.hub is not None and (waiter := self._waiters.pop(number, None)):
            self.hub.later(waiter.give, None)
