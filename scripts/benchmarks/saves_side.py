"""The rooms that the benchmarks of saving serve. Each has about 1 KB of state, in 90 entries."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from jobserver import Room, SavedRoom, Session


def new_state() -> dict[str, Any]:
    return {"changes": 0, "resets": 0} | {f"item-{n:02}": 1000 + n for n in range(88)}


class Unsaved(Room):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.state = new_state()

    def on_message(self, session: Session, text: str) -> None:
        self.state["changes"] += 1
        self.broadcast(text, sender=session)


class Saved(SavedRoom):
    open_on_join = True
    on_message = Unsaved.on_message

    def on_create(self) -> None:
        self.state.update(new_state())

    def sleep_until(self, when: datetime) -> None:
        self.timer.at(when, self.reset)
        self.close()

    def reset(self) -> None:
        self.state["resets"] += 1
