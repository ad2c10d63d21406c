"""Timers whose time moves only when told."""

from __future__ import annotations

from math import inf
from threading import get_ident

from jobserver.timer import _checks
from jobserver.timer._checks import Seconds
from jobserver.timer._root import ErrorHandler, RootTimer

# A zero-delay chain is endless once it has made this many jobs, plus 100 for each that began it.
CHAIN_LIMIT = 100_000


class EndlessChain(RuntimeError):
    pass


class SteppedTimer(RootTimer):
    """Steps from one due time to the next. The base of `ManualTimer` and of a room's timer."""

    _rate = 1e6
    _grace = 0.4993  # just off a half, where common times such as 1/128 s would round either way

    def __init__(self, on_error: ErrorHandler | None) -> None:
        self._wall = 0.0
        self._chain_budget: int | None = None
        super().__init__(on_error)

    def _source(self) -> float:
        return self._wall

    def _step(self, until: float, deadline: float = inf) -> bool:
        """Move to the next due time and run its jobs. False if nothing is due by `until`."""
        due = self._next_due()
        if due > until + self._lead:
            return False
        if due > self._wall < until:
            self._wall = min(due, until)
            self._chain_budget = None
        parked = self._flush(min(self._wall, until), deadline, head_is_due=True)
        if parked:
            if self._chain_budget is None:
                self._chain_budget = CHAIN_LIMIT + 100 * len(parked)
            self._chain_budget -= len(parked)
            if self._chain_budget < 0:
                self._chain_budget, culprit = None, repr(parked[0])
                for job in parked:
                    job.cancel()
                raise EndlessChain(
                    f"a chain of zero-delay jobs never ends, so time can't move; cancelled {culprit}. "
                    "Give it a delay, or use every()"
                )
        elif self._next_due() > self._wall + self._lead:
            self._chain_budget = None
        return True


class ManualTimer(SteppedTimer):
    """A timer with no event loop, for tests and for loops of your own.

    It belongs to the thread that made it, or that last drove it. Without `on_error`, a job's error is raised
    to the caller of `flush` or `advance`, and the other jobs stay queued.
    """

    def __init__(self, on_error: ErrorHandler | None = None) -> None:
        self._rounded_off = 0.0
        super().__init__(on_error)

    def flush(self) -> int:
        """Run what is due now, and count it."""
        self._thread = get_ident()
        return self._flush_now()

    def advance(self, seconds: Seconds) -> None:
        """Move time on, stopping at each due time to run its jobs."""
        self._check_outside_job("advance")
        until = self._wall_after(seconds)
        self._thread = get_ident()
        self._collect()
        while self._step(until):
            pass
        self._wall = max(self._wall, until)

    def jump(self, seconds: Seconds) -> None:
        """Move time on and run nothing, as a stall or a slow job would."""
        self._wall = self._wall_after(seconds)

    def _wall_after(self, seconds: Seconds) -> float:
        span = _checks.seconds("seconds", seconds)
        if not 0.0 <= span < inf:
            raise ValueError(f"seconds must be finite and not negative, not {span}")
        # Kahan summation: millions of small steps still add up to the microsecond.
        step = span * self._rate + self._rounded_off
        wall = self._wall + step
        self._rounded_off = step - (wall - self._wall)
        return wall
