"""The base queue on the real clock."""

from __future__ import annotations

import time
from collections.abc import Callable
from math import inf
from time import monotonic

from jobserver.timer.core._queue import BaseQueue

GRAIN = 1000.0
RECENT_SLOTS = 16_381  # a prime, so that slots which are whole seconds apart use every place
LONGEST_SLEEP = 3600e6
CLOCK_CHECK_MICROS = 30e6  # how often the system clock is looked at while a date is awaited


class RealQueue(BaseQueue):
    def __init__(self, on_sooner: Callable[[], object]) -> None:
        """`on_sooner()` says that a job is due before `planned_for`."""
        super().__init__(on_sooner, RECENT_SLOTS)
        self.planned_for = inf  # the due time that the next flush is planned for
        self._epoch: float = monotonic()

    def now(self) -> float:
        seconds = monotonic()
        return (seconds - self._epoch) * 1e6

    def utc(self) -> int:
        return int(time.time() * 1e6)

    def time_of(self, utc: float) -> float:
        return utc - self.utc() + self.now()

    def time_to_check(self, utc: float) -> float:
        return self.time_of(min(utc, self.utc() + CLOCK_CHECK_MICROS))

    def first_changed(self) -> None:
        if self.next_due() < self.planned_for:
            self.on_first_changed()

    def plan_flush(self) -> float:
        """The seconds to sleep before the next flush. Waking early is harmless, as a flush goes by this clock."""
        self.planned_for = self.next_due()
        wait = self.planned_for - self.now()
        if wait <= 0.0 or wait == inf:
            return max(wait, 0.0)
        return (min(wait, LONGEST_SLEEP) // GRAIN + 1.0) * GRAIN / 1e6  # uvloop would round down, and then spin

    def flush(self, seconds: float) -> None:
        """Run what is due now, but for no longer than this."""
        began = self.now()
        self.flushing = True
        try:
            while self.next_due() <= began:
                if (job := self.next_job()) is not None:
                    job._run()
                if self.now() - began > seconds * 1e6:
                    return
        finally:
            self._release_parked()
            self.flushing = False
