"""Holds input back while flushes run late, so that reading can't starve the work that it makes.

While input comes, the valve sends a *pulse* through the timer and the scheduler, behind every flush that is due. If
that takes too long, the valve shuts, and connections with input wait in a line. Each pulse that gets through then
serves a few of them, a small share each. So input gets the time that flushes leave, and never none.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from math import inf
from time import monotonic

from jobserver.clients import Hub
from jobserver.rooms import longest_wait

LATE_SECONDS = 0.1
SERVING_SECONDS = 0.005
LOGGED_SECONDS = 1.0  # a shorter hold is a hiccup


class Valve:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self.open_until = -inf  # by `monotonic`; until then there is no need to ask `is_shut`
        self._line: deque[tuple[float, Callable[[], None]]] = deque()
        self._pulsing = False
        self._log_at = inf

    def is_shut(self, now: float) -> bool:
        if now < self.open_until:
            return False
        if self._pulsing:
            return True
        self.open_until, self._log_at = now + LATE_SECONDS, now + LOGGED_SECONDS
        self._send_pulse()
        return False

    def wait(self, serve: Callable[[], None]) -> None:
        """Join the line of a valve that is shut."""
        self._line.append((monotonic(), serve))

    @property
    def lag(self) -> float:
        return longest_wait(self._line)

    def stop(self) -> None:
        """For a shutdown: serve nobody who is in line, and make nobody else wait."""
        self._line.clear()
        self.open_until = inf

    def _send_pulse(self) -> None:
        self._pulsing = True
        self._hub.timer.after(0, lambda: self._hub.scheduler.run(self._serve()))

    def _serve(self) -> Iterator[None]:
        line, now = self._line, monotonic()
        if line and now > self._log_at:
            self._log_at = now + LOGGED_SECONDS
            self._hub.log("warning", "overloaded; holding input back", sessions=len(line))
        try:
            while line:
                line.popleft()[1]()
                if monotonic() > now + SERVING_SECONDS:
                    break
        finally:
            self._pulsing = False
            if line:
                self._send_pulse()
        yield
