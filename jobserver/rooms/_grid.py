"""The times at which a room may flush, and its alarm for the next one. Times are microseconds on the room's clock."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import floor, inf

from jobserver.timer import Job, Timer

PHASE_STEP = 0.6180339887498949
GROUPS, WIDEST_GROUP = 10, 0.025


def new_phases() -> Iterator[float]:
    """Shares of an interval by which to shift grids. Steps of the golden ratio spread any number of them evenly."""
    phase = 0.0
    while True:
        yield phase
        phase = (phase + PHASE_STEP) % 1.0


def grouped(shift: float, interval: float) -> float:
    """Round a shift, in seconds, so that rooms flush in groups. A group shares a wake-up and warm caches."""
    return shift - shift % min(interval / GROUPS, WIDEST_GROUP)


class Grid:
    def __init__(self, timer: Timer, interval: float, offset: float, ring: Callable[[], None]) -> None:
        self._timer, self.interval, self._offset, self._ring = timer, interval, offset % interval, ring
        self.flush_at = inf
        self._alarm: Job | None = None

    def after(self, time: float) -> float:
        """The first grid time that is later."""
        if time == inf:
            return inf
        return self._offset + (floor((time + 0.5 - self._offset) / self.interval) + 1) * self.interval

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
