"""Who has which name and which room.

`Directory` is the in-process form, which answers at once. A cluster's subclass answers when its engine does.
"""

from __future__ import annotations

from itertools import count, islice
from typing import TYPE_CHECKING

from jobserver.rooms import _names
from jobserver.rooms._answer import Answer
from jobserver.rooms._roles import Place
from jobserver.wire import Problem

if TYPE_CHECKING:
    from jobserver.rooms._client import Client
    from jobserver.rooms._hub import Hub


class Directory:
    def __init__(self) -> None:
        self._ids = count(1)
        self._names: dict[str, Client] = {}
        self._rooms: dict[str, str] = {}  # how /rooms lists each room that this process holds

    async def start(self, hub: Hub) -> None:
        """Get ready to answer for this hub."""

    async def stop(self) -> None:
        """Give up whatever it still holds."""

    def new_id(self) -> Answer[int | Problem]:
        return Answer.of(next(self._ids))

    def claim_name(self, name: str, client: Client) -> Answer[Problem | None]:
        if self._names.setdefault(_names.key(name), client) is client:
            return Answer.of(None)
        return Answer.of(name_taken(name))

    def release_name(self, name: str, client: Client) -> None:
        if self._names.get(key := _names.key(name)) is client:
            del self._names[key]

    def claim_room(self, key: str, name: str, kind: str) -> Answer[Place | Problem | None]:
        """Gives the room if it is open on another node. After None, see whether this one `holds` it."""
        self._rooms[key] = room_entry(name, kind)
        return Answer.of(None)

    def holds(self, key: str) -> bool:
        return key in self._rooms

    def release_room(self, key: str) -> None:
        self._rooms.pop(key, None)

    def list_rooms(self, most: int) -> Answer[tuple[int, list[str]] | Problem]:
        return Answer.of((len(self._rooms), list(islice(self._rooms.values(), most))))

    def trouble(self) -> str | None:
        """Why it can't answer at the moment, if it can't. Any thread may ask."""
        return None

    def check_leases(self) -> None:
        """Called before a room runs any job: the last chance to stop rooms that are no longer this node's."""


def name_taken(name: str) -> Problem:
    return Problem("name_taken", f"someone else is {name}; pick another name")


def room_entry(name: str, kind: str) -> str:
    return f"{name} ({kind})"
