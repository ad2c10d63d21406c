"""A hub's open rooms, as the hub keeps them and as a game sees them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from jobserver.clients import _names
from jobserver.clients._place import Place
from jobserver.rooms import Host, Room


class OpenRoom(NamedTuple):
    host: Host
    place: Place


class OpenRooms(Mapping[str, Room]):
    """A live view of a hub's rooms, by name. Letter case counts only in a saved room's."""

    def __init__(self, rooms: Mapping[str, OpenRoom]) -> None:
        self._rooms = rooms

    def __getitem__(self, name: str) -> Room:
        if not isinstance(name, str) or (found := self._rooms.get(_names.room_key(name) or "")) is None:
            raise KeyError(name)
        return found.host.core.room

    def __iter__(self) -> Iterator[str]:
        return iter([place.name for _, place in list(self._rooms.values())])

    def __len__(self) -> int:
        return len(self._rooms)

    def __repr__(self) -> str:
        return repr(dict(self))
