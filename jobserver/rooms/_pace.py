"""Notices a room whose jobs take longer than the time that they cover. Times are microseconds on the room's clock.

A room's clock normally visits every due time, however late. If the jobs of 50 ms take 70, each turn then has more to
do than the last, and nothing on that clock can tell. So a room that is *behind* runs in real time instead: each turn
jumps to the present, and the next follows at once. Its repeats and frames then shed work as they do on a `JobTimer`.

Only the room's own time counts, so one that is merely kept waiting by others stays exact.
"""

from __future__ import annotations

from collections.abc import Callable

LONG_TURN = 100_000.0
SHRINKING = 0.9  # a turn that is shorter than this share of the last is catching up
EXTRA_SILENCE = 150_000.0  # what a long turn may add to the interval, before it writes what it has so far


class Pace:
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
