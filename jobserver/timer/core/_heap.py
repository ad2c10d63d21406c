"""A heap whose entries know their place in it, so that any of them can be moved or removed in O(log n).

Each entry has four children. That halves the levels, and most of a level's cost is waiting for memory.
Times are microseconds, as floats. Entries sort by their due time in whole microseconds, and then by their order.
"""

from __future__ import annotations

from typing import Any


def whole(time: float) -> float:
    """Round to a microsecond.

    A float as large as 2**52 has no fraction, so adding it rounds. The nudge is for common times
    such as 1/128 s, which end in exactly a half and would round either way.
    """
    return time + 0.0007 + 2.0**52 - 2.0**52 if time < 2.0**52 else time


class Link:
    """What has a due time, and may have neighbours in a ring. In a tie, the lower order is first."""

    __slots__ = ("_due", "_next", "_order", "_previous")
    _due: float
    _order: int
    _next: Any
    _previous: Any


class Entry(Link):
    __slots__ = ("_index", "_whole_due")
    _whole_due: float

    def __init__(self) -> None:
        self._previous = self._next = None
        self._index = -1  # it is in no heap


def _precedes(entry: Entry, other: Entry) -> bool:
    if entry._whole_due != other._whole_due:
        return entry._whole_due < other._whole_due
    return entry._order < other._order


class Heap:
    __slots__ = ("entries",)

    def __init__(self) -> None:
        self.entries: list[Any] = []

    def first(self) -> Any:
        return self.entries[0] if self.entries else None

    def put(self, entry: Entry, due: float, order: int) -> bool:
        """Add an entry, or move it. True if it is the first, or was."""
        entry._due, entry._whole_due, entry._order = due, whole(due), order
        if (index := entry._index) < 0:
            index = len(self.entries)
            self.entries.append(entry)
        self._fill(index, entry)
        return index == 0 or entry._index == 0

    def remove(self, entry: Entry) -> bool:
        """True if it was the first."""
        index, entry._index = entry._index, -1
        if index >= 0 and (last := self.entries.pop()) is not entry:
            self._fill(index, last)
        return index == 0

    def _fill(self, gap: int, entry: Entry) -> None:
        """Move a gap up or down to where the entry belongs, and put it there."""
        entries = self.entries
        while gap > 0 and _precedes(entry, parent := entries[(gap - 1) // 4]):
            entries[gap], parent._index, gap = parent, gap, parent._index
        while 4 * gap + 1 < len(entries) and _precedes(child := self._first_child(gap), entry):
            entries[gap], child._index, gap = child, gap, child._index
        entries[gap], entry._index = entry, gap

    def _first_child(self, index: int) -> Any:
        """The one that precedes the others."""
        entries = self.entries
        first, count = entries[4 * index + 1], len(entries)
        for child in range(4 * index + 2, 4 * index + 5):
            if child < count and _precedes(entries[child], first):
                first = entries[child]
        return first
