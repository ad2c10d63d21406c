"""What rooms cost: in all for each kind, and lately for each room. The loop writes, and another thread reads."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic
from typing import NamedTuple, TypeAlias

from jobserver._log import describe
from jobserver.rooms import Meter

WINDOW_SECONDS = 3.0  # "lately" is the window that is under way, and the one before
WATCH_SECONDS = 5.0  # after a look at one room

Function: TypeAlias = tuple[str, str]  # its name, and where it is defined


class KindUsage(Meter):
    """The meter that all rooms of a kind share."""

    def __init__(self, on_flush: Callable[[float, float], None]) -> None:
        self.cpu, self.flushes, self._on_flush = 0.0, 0, on_flush

    def worked(self, cpu: float, seconds: float) -> None:
        self.cpu += cpu

    def flushed(self, lateness: float, seconds: float) -> None:
        self.flushes += 1
        self._on_flush(lateness, seconds)

    def ran(self, fn: object, cpu: float, seconds: float) -> None:
        """Only a room's own meter tells functions apart."""


class Cost(NamedTuple):
    """In seconds."""

    cpu: float = 0.0
    waiting: float = 0.0  # it held the loop and used no CPU, as in a blocking call
    longest: float = 0.0

    def plus(self, other: Cost) -> Cost:
        return Cost(self.cpu + other.cpu, self.waiting + other.waiting, max(self.longest, other.longest))


class Window:
    __slots__ = ("cpu", "flushes", "functions", "lateness", "number", "waiting")

    def __init__(self, number: float) -> None:
        self.number, self.flushes = number, 0
        self.cpu = self.waiting = self.lateness = 0.0
        self.functions: dict[Function, Cost] = {}


_NO_WINDOW = Window(-2.0)


class RoomUsage(Meter):
    """One room's own meter, for the inspector. `now` is by `monotonic`."""

    __slots__ = ("_kind", "_opened", "_watched_until", "_windows")

    def __init__(self, kind: KindUsage) -> None:
        self._kind, self._opened, self._watched_until = kind, monotonic(), 0.0
        self._windows = _NO_WINDOW, _NO_WINDOW

    @property
    def watched(self) -> bool:
        return monotonic() < self._watched_until

    def worked(self, cpu: float, seconds: float) -> None:
        self._kind.cpu += cpu
        window = self._current()
        window.cpu, window.waiting = window.cpu + cpu, window.waiting + max(seconds - cpu, 0.0)

    def flushed(self, lateness: float, seconds: float) -> None:
        self._kind.flushed(lateness, seconds)
        window = self._current()
        window.flushes, window.lateness = window.flushes + 1, max(window.lateness, lateness)

    def ran(self, fn: object, cpu: float, seconds: float) -> None:
        described, functions = describe(fn), self._current().functions
        function = described["function"], described["defined_at"]
        functions[function] = functions.get(function, Cost()).plus(Cost(cpu, max(seconds - cpu, 0.0), seconds))

    def _current(self) -> Window:
        if self._windows[1].number != (number := monotonic() // WINDOW_SECONDS):
            self._windows = self._windows[1], Window(number)
        return self._windows[1]

    # For the other thread

    def watch(self, now: float) -> None:
        self._watched_until = now + WATCH_SECONDS

    def lately(self, now: float) -> tuple[list[Window], float]:
        """The windows, and the seconds that they cover."""
        first = now // WINDOW_SECONDS - 1
        began = max(first * WINDOW_SECONDS, min(self._opened, now - 1.0))  # or opening would make a new room the worst
        return [window for window in self._windows if window.number >= first], now - began

    def shares(self, now: float) -> tuple[float, float]:
        """Of the time: on the CPU, and waiting."""
        windows, seconds = self.lately(now)
        cpu = waiting = 0.0
        for window in windows:
            cpu, waiting = cpu + window.cpu, waiting + window.waiting
        return cpu / seconds, waiting / seconds
