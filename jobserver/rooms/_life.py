"""A room's life: its states, what moves it between them, and how long it stays open with nobody in it."""

from __future__ import annotations

from datetime import timedelta
from enum import Enum, auto
from numbers import Real
from typing import Any


class State(Enum):
    NEW = auto()  # its timers wait, so that its first member hears them
    OPEN = auto()
    CLOSING = auto()  # none of the game's jobs run any more, only `on_leave` and `on_close`
    CLOSED = auto()  # it still answers, to turn late records away


NEW, OPEN, CLOSING, CLOSED = State

# What each event does. In a state that is not listed, it does nothing.
TRANSITIONS = {
    "visited": {NEW: OPEN},  # by a member or a call
    "ended": {NEW: CLOSING, OPEN: CLOSING},
    "finished": {CLOSING: CLOSED},
}


def empty_micros(room: Any) -> float:
    """What is no length of time counts as 0: a game may have used the name for something else."""
    empty_timeout = room.empty_timeout
    if isinstance(empty_timeout, timedelta):
        empty_timeout = empty_timeout.total_seconds()
    if isinstance(empty_timeout, bool) or not isinstance(empty_timeout, Real):
        return 0.0
    return max(0.0, float(empty_timeout) * 1e6)
