"""The rooms of one kind that `/match` may fill. Finding the fullest costs the same however many there are."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Container


class Vacancies:
    def __init__(self) -> None:
        self.taken: dict[str, int] = {}  # seats, by room
        self._rooms: dict[int, OrderedDict[str, None]] = {}  # by seats taken; a dict is slow to find its first key

    def set(self, room: str, taken: int | None) -> None:
        if (before := self.taken.pop(room, None)) is not None:
            del self._rooms[before][room]
            if not self._rooms[before]:
                del self._rooms[before]
        if taken is not None:
            self.taken[room] = taken
            self._rooms.setdefault(taken, OrderedDict())[room] = None

    def fullest(self, but: Container[str]) -> str | None:
        rooms = (room for taken in sorted(self._rooms, reverse=True) for room in self._rooms[taken])
        return next((room for room in rooms if room not in but), None)
