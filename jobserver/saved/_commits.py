"""Holds a room's output until the change behind it is committed.

One commit is under way at a time. The changes that are made meanwhile become the next one. Output stays in order.
Output with no change behind it waits for a *check* instead, as another process may have taken the room and changed it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from jobserver.rooms import discard, records
from jobserver.saved.store import Change
from jobserver.wire import Problem

if TYPE_CHECKING:
    from jobserver.saved._handle import SaveHandle

NOT_SAVED = Problem("unavailable", "the room stopped before its save was confirmed; this may or may not have happened")


class Commits:
    def __init__(self, handle: SaveHandle) -> None:
        self._handle = handle
        self._is_held = False  # from its first change to its last
        self.ready: list[records.Output] = []  # may leave
        self._under_way = False
        self._behind_it: list[records.Output] = []
        self._next: Change | None = None
        self._behind_next: list[records.Output] = []
        self.lost: tuple[str, Problem] | None = None  # its members' eviction, and the answer to its questions

    def note(self, change: Change) -> None:
        self._next = change.after(self._next)
        self._is_held = not change.last

    def hold(self, output: list[records.Output]) -> None:
        """Until all the changes that are noted by now have been committed."""
        self._behind_next += output
        if self._under_way:
            return
        output, self._behind_next = self._behind_next, []
        change, self._next = self._next, None
        if self.lost:
            self.ready += self._disowned(output, *self.lost)
        elif change or (output and self._is_held and self._handle.may_be_taken):
            self._under_way, self._behind_it = True, output
            self._handle.commit(change) if change else self._handle.check()
        else:
            self.ready += output

    def committed(self) -> None:
        if self._under_way:
            self.ready += self._behind_it
            self._under_way, self._behind_it = False, []

    def stop(self, eviction: str, answer: Problem = NOT_SAVED) -> None:
        """Start no further commit."""
        self.lost = self.lost or (eviction, answer)

    def abandon(self) -> None:
        """Wait no longer for the one that is under way."""
        self._behind_next[:0], self._under_way, self._behind_it = self._behind_it, False, []

    def _disowned(self, output: list[records.Output], eviction: str, answer: Problem) -> Iterable[records.Output]:
        """Nothing that tells of a change, and yet an answer for everyone who waits."""
        discard(output)
        for record in output:
            match record:
                case records.Reply():
                    yield records.Reply(
                        record.question, None, records.ROOM_GONE if record.problem == records.ROOM_GONE else answer
                    )
                case records.Evicted():
                    yield records.Evicted(record.seat, eviction, None)
                case records.Outcome():
                    yield records.Outcome(record.result, None, RuntimeError(NOT_SAVED.text))
                case records.Closed():
                    yield record
