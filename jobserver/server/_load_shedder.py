"""Holds input back while flushes run late, so that reading can't starve the work that it makes.

While input comes, it sends a *probe* through the timer and the scheduler, behind every flush that is due. If that takes
too long, the server is overloaded, and connections with input wait in a line. Each probe that gets through then serves
a few of them, a small share each. So input gets the time that flushes leave, and never none.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from math import inf
from time import monotonic

from jobserver.rooms import longest_wait
from jobserver.sessions import Hub

LATE_SECONDS = 0.1
SERVING_SECONDS = 0.005
LOGGED_SECONDS = 1.0  # a shorter hold is a hiccup


class LoadShedder:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self.clear_until = -inf  # by `monotonic`; until then there is no need to ask `is_overloaded`
        self._line: deque[tuple[float, Callable[[], None]]] = deque()
        self._probing = False
        self._log_at = inf

    def is_overloaded(self, now: float) -> bool:
        if now < self.clear_until:
            return False
        if self._probing:
            return True
        self.clear_until, self._log_at = now + LATE_SECONDS, now + LOGGED_SECONDS
        self._send_probe()
        return False

    def wait(self, serve: Callable[[], None]) -> None:
        """Join the line, during an overload."""
        self._line.append((monotonic(), serve))

    @property
    def lag(self) -> float:
        return longest_wait(self._line)

    def stop(self) -> None:
        """For a shutdown: serve nobody who is in line, and make nobody else wait."""
        self._line.clear()
        self.clear_until = inf

    def _send_probe(self) -> None:
        self._probing = True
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
            self._probing = False
            if line:
                self._send_probe()
        yield
