"""A room's life: its states, what moves it between them, and how long it stays open with nobody in it."""

from __future__ import annotations

from enum import Enum, auto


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
