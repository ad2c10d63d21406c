"""A beat on the event loop, by which other threads can tell that the loop is stuck, and where."""

from __future__ import annotations

import sys
import threading
from itertools import takewhile
from time import monotonic
from traceback import walk_stack
from types import FrameType

from jobserver.timer import Timer

BEAT_SECONDS = 0.25

_LOOPS = ("asyncio.events", "asyncio.base_events", "asyncio.runners", "uvloop")


class Watchdog:
    def __init__(self, timer: Timer) -> None:
        self._thread = threading.get_ident()
        self._beat()
        self.stop = timer.every(BEAT_SECONDS, self._beat).cancel

    @property
    def silence(self) -> float:
        """Seconds since the last beat."""
        return monotonic() - self._last_beat

    def calls(self) -> list[tuple[str, str]]:
        """The function and line of each call that the loop is in, from the outermost. Ours, only if it has no other."""
        innermost = sys._current_frames().get(self._thread)
        stack = list(takewhile(lambda call: _module(call[0]) not in _LOOPS, walk_stack(innermost) if innermost else ()))
        theirs = [call for call in stack if not _module(call[0]).startswith("jobserver.")]
        return [
            (frame.f_code.co_qualname, f"{frame.f_code.co_filename}:{line}")
            for frame, line in reversed(theirs or stack)
        ]

    def _beat(self) -> None:
        self._last_beat = monotonic()


def _module(frame: FrameType) -> str:
    return f"{frame.f_globals.get('__name__')}"
