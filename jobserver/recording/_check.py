"""Holds a replay's output against the recorded, and words the first difference."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from math import inf

from jobserver.recording._describe import SeatNames, harmless, tell_output, timestamp
from jobserver.recording._format import Entry, is_timed
from jobserver.recording._reader import Turn
from jobserver.wire import pack

USUAL_CAUSES = (
    "The usual causes: the game's code has changed; it reads the system clock, not self.timer; it uses the global "
    "random, not self.rng; or it loops over a set that it was given, or over a set of strings without a fixed "
    "PYTHONHASHSEED."
)
SAME_SECONDS = 0.001
SHOWN_BYTES = 8


class Diverged(AssertionError):
    """A replay did not give the output that was recorded, or could not go on to show that it does."""


class Check:
    """It never raises, as it may be called from under a game's job. Times are seconds of the recording."""

    def __init__(self, seats: SeatNames, began: float) -> None:
        self._seats, self._began = seats, began
        self._expected: Iterator[Entry] = iter(())
        self._may_fail = self._may_give_more = False
        self._error: BaseException | None = None
        self._last_at = inf
        self.last_input = inf  # the time at which the room took it
        self.notes: list[str] = []  # what else the reader of a difference should know
        self.first: Diverged | None = None

    def begin_turn(self, turn: Turn) -> None:
        self._expected = (entry for entry in turn.outputs if entry[0] != "failure")
        self._may_fail, self._may_give_more = turn.has_failure or not turn.is_whole, not turn.is_whole
        self._error = None

    def gave(self, seconds: float, entry: Entry) -> None:
        if self.first is not None:
            return
        at, expected = self._next_expected()
        if expected is None:
            if not self._may_give_more:
                self.differ(seconds, None, self._tell(entry))
        elif expected != entry and pack(expected) != pack(entry):  # NaN is not itself
            self.differ(seconds, self._tell(expected), self._tell(entry), *_first_other_byte(expected, entry))
        elif not self._is_on_time(seconds, at, entry):
            was, told = "another time" if at is None else f"{timestamp(at)} s", self._tell(entry)
            self.differ(seconds, f"at {was}, {told}", f"at {timestamp(seconds)} s, {told}")

    def failed(self, seconds: float, error: BaseException) -> None:
        self._error = error
        if not self._may_fail:
            notes = getattr(error, "__notes__", [])
            self.differ(seconds, None, f"a job fails: {type(error).__name__}: {error}", *notes)

    def end_turn(self, seconds: float) -> None:
        at, expected = self._next_expected()
        if expected is not None:
            self.differ(seconds if at is None else at, self._tell(expected), None)

    def differ(self, seconds: float, recorded: str | None, replayed: str | None, *notes: str) -> None:
        if self.first is not None:
            return
        lines = [f"the replay differs from the recording at {timestamp(seconds)} s"]
        lines += [f"  recorded  {recorded or '(nothing)'}", f"  replayed  {replayed or '(nothing)'}"]
        self.first = Diverged("\n".join(map(harmless, [*lines, *notes, *self.notes, USUAL_CAUSES])))
        self.first.__cause__ = self._error

    def _next_expected(self) -> tuple[float | None, Entry | None]:
        """With its time, if that was recorded."""
        at = None
        while (entry := next(self._expected, None)) and entry[0] == "at":
            at = self._last_at = round(entry[1] - self._began) / 1e6
        return at, entry

    def _is_on_time(self, seconds: float, at: float | None, entry: Entry) -> bool:
        if at is not None:
            return abs(at - seconds) < SAME_SECONDS
        return not is_timed(entry) or min(abs(self._last_at - seconds), abs(self.last_input - seconds)) < SAME_SECONDS

    def _tell(self, entry: Entry) -> str:
        return tell_output(entry, self._seats)


def _first_other_byte(recorded: Entry, replayed: Entry) -> list[str]:
    """As two long packets look alike."""
    old, new = recorded[-1], replayed[-1]
    if not recorded[0].endswith("_packet"):
        return []
    if not (isinstance(old, bytes) and isinstance(new, bytes) and old != new):
        return []
    at = next(at for at in count() if old[at : at + 1] != new[at : at + 1])
    was, now = (each[at : at + SHOWN_BYTES].hex(" ") for each in (old, new))
    return [f"From byte {at}, the payload was [{was}], and is [{now}]."]
