"""When a room flushes, and whether it keeps up. Times are microseconds on the room's clock."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import floor, inf

from jobserver.timer import Job, Timer

PHASE_STEP = 0.6180339887498949
GROUPS, WIDEST_GROUP = 10, 0.025

LONG_TURN = 100_000.0
SHRINKING = 0.9  # a turn that is shorter than this share of the last is catching up
EXTRA_SILENCE = 150_000.0  # what a long turn may add to the interval, before it writes what it has so far


def new_phases() -> Iterator[float]:
    """Shares of an interval by which to shift flushes. Steps of the golden ratio spread any number of them evenly."""
    phase = 0.0
    while True:
        yield phase
        phase = (phase + PHASE_STEP) % 1.0


def grouped(shift: float, interval: float) -> float:
    """Round a shift, in seconds, so that rooms flush in groups. A group shares a wake-up and warm caches."""
    return shift - shift % min(interval / GROUPS, WIDEST_GROUP)


class FlushSchedule:
    """The evenly spaced times at which a room may flush, and its alarm for the next one that has work."""

    def __init__(self, timer: Timer, interval: float, offset: float, ring: Callable[[], None]) -> None:
        self._timer, self.interval, self._offset, self._ring = timer, interval, offset % interval, ring
        self.flush_at = inf
        self._alarm: Job | None = None

    def after(self, time: float) -> float:
        """The first time on the schedule that is later."""
        if time == inf:
            return inf
        return self._offset + (floor((time + 0.5 - self._offset) / self.interval) + 1) * self.interval

    def align(self, time: float) -> None:
        """Shift the schedule, so that this time is on it."""
        self._offset = time % self.interval

    def book(self, at: float, now: float) -> None:
        """Bring the next flush forward to this time."""
        if at < self.flush_at:
            self.clear()
            self.flush_at = at
            self._alarm = self._timer.after((at - now) / 1e6, self._ring)

    def clear(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm, self.flush_at = None, inf


class OverrunDetector:
    """Notices a room whose jobs take longer than the time that they cover.

    A room's clock normally visits every due time, however late. If the jobs of 50 ms take 70, each turn then has more
    to do than the last, and nothing on that clock can tell. So a room that is *behind* runs in real time instead: each
    turn jumps to the present, and the next follows at once. Its repeats and frames then shed work as they do on a
    `JobTimer`. Only the room's own time counts, so one that is merely kept waiting by others stays exact.
    """

    __slots__ = ("_began", "_interval", "_last_turn", "_next_due", "_own", "_seen", "_written", "behind")

    def __init__(self, interval: float, next_due: Callable[[], float]) -> None:
        self._interval, self._next_due = interval, next_due
        self.behind = False
        self._began = self._own = self._last_turn = self._seen = self._written = 0.0

    def begin_turn(self, now: float) -> float:
        """How far its timers are to run. If it is behind, a job that this turn files waits for the next one's jump."""
        until = min(max(self._began, self._next_due()), now) if self.behind else now
        self._began = self._seen = now
        return until

    def resume(self, now: float) -> None:
        self._seen = now

    def pause(self, now: float) -> bool:
        """True if its members have waited too long to hear from it."""
        self._own += now - self._seen
        self._seen = now
        return self._own > LONG_TURN and now - self._written > self._interval + EXTRA_SILENCE

    def wrote(self) -> None:
        self._written = self._seen

    def end_turn(self) -> None:
        if self.behind:
            self.behind = self._next_due() <= self._seen
        elif self._own > LONG_TURN:
            self.behind = self._own >= self._last_turn * SHRINKING and self._last_turn > max(self._interval, LONG_TURN)
        self._last_turn, self._own = self._own, 0.0
