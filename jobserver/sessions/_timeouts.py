"""Time limits for clients. They don't count the server's own stalls, in which a client can't be heard."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from math import inf
from typing import Any

from jobserver.timer import SteadyTime, Timer

BEAT_SECONDS, STALL_MICROS = 0.1, 250_000


class Deadline:
    __slots__ = ("_action", "_due", "_job", "_span", "_steady")

    def __init__(self, timer: Timer, steady: SteadyTime, seconds: float, action: Callable[[], object]) -> None:
        self._steady, self._span, self._action = steady, seconds * 1e6, action
        self.restart()
        self._job = timer.after(seconds, self._check)

    def restart(self) -> None:
        """Give it the whole time again. Its own action may do that too."""
        self._due = self._steady.now() + self._span

    def set_length(self, seconds: float) -> None:
        """As if it had been started with that."""
        self._due, self._span = self._due - self._span + seconds * 1e6, seconds * 1e6
        if self._job.active:
            self._job.reschedule(0)

    def cancel(self) -> bool:
        return self._job.cancel()

    def _check(self) -> None:
        if (now := self._steady.now()) > self._due - 1.0:
            due = self._due
            self._action()
            if self._due == due or not self._job.active:
                return
        self._job.reschedule((self._due - now) / 1e6)


class Timeouts:
    def __init__(self, timer: Timer, *, stalls: bool) -> None:
        """A `Sim` has no `stalls`."""
        self._timer, self._stalls = timer.child(), stalls
        # The start of each stall counts, or a server that does nothing but stall would never let a client go.
        self._steady = SteadyTime(timer, STALL_MICROS if stalls else inf, counted=STALL_MICROS)
        self.stop = self._timer.clear

    def deadline(self, seconds: float, fn: Callable[..., object], *args: Any) -> Deadline:
        if self._stalls:  # a stall shows as a gap between two readings
            self._timer.every(BEAT_SECONDS, self._steady.now, condition=self._has_deadlines, key="beat")
        return Deadline(self._timer, self._steady, seconds, partial(fn, *args) if args else fn)

    @asynccontextmanager
    async def timeout(self, seconds: float) -> AsyncIterator[None]:
        """Like `asyncio.timeout`."""
        async with asyncio.timeout(None) as limit:
            deadline = self.deadline(seconds, limit.reschedule, 0)
            try:
                yield
            finally:
                deadline.cancel()

    def _has_deadlines(self) -> bool:
        return self._timer.pending > 1
