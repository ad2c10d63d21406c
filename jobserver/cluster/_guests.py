"""Forwards between one room on this node and another node's clients. `Visit` is the other end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from jobserver.clients import UNREACHABLE
from jobserver.rooms import Host, records


class Guests:
    """It listens to the room for as long as that node has a seat or a question there, and then calls `on_empty`."""

    def __init__(self, host: Host, send: Callable[[Any], None], on_empty: Callable[[], object]) -> None:
        self._host, self._send, self._on_empty = host, send, on_empty
        self._seats: dict[int, None] = {}
        self._questions: dict[int, records.Question] = {}
        self._unwritten = False
        host.listeners.append(self._listen)

    def post(self, record: Any) -> None:
        if isinstance(record, records.Question):
            self._questions[record.question] = record
        if isinstance(record, records.Admit):
            self._seats[record.seat] = None
        self._host.post(record)

    def sever(self) -> None:
        """The other node is gone, or can't be trusted to have heard everything."""
        seats, questions, self._seats, self._questions = self._seats, self._questions, {}, {}
        self._close()
        for seat in seats:
            self._send(records.Evicted(seat, records.LOST, None))
            self._host.post(records.Leave(0, seat, records.LeaveReason.DROPPED))
        for question in questions:
            self._send(records.Reply(question, None, UNREACHABLE))

    def _listen(self, output: list[records.Output]) -> Iterator[None]:
        for record in output:
            if self._is_theirs(record):
                self._send(record)
        if not self._seats and not self._questions:
            self._close()
        return iter(())

    def _is_theirs(self, record: records.Output) -> bool:
        match record:
            case records.Broadcast():
                theirs = bool(self._seats)
            case records.Write():
                theirs, self._unwritten = self._unwritten, False
                return theirs
            case records.Reply():
                asked = self._questions.pop(record.question, None)
                if isinstance(asked, records.Leave) or (isinstance(asked, records.Admit) and record.problem):
                    self._seats.pop(asked.seat, None)
                return asked is not None
            case (
                records.Spawn()
                | records.Outcome()
                | records.Posted()
                | records.TaskQueued()
                | records.Vacancy()
                | records.Closed()
            ):
                return False
            case _:
                theirs = record.seat in self._seats
        self._unwritten |= theirs and isinstance(record, records.Broadcast | records.Send)
        return theirs

    def _close(self) -> None:
        if self._listen in self._host.listeners:
            self._host.listeners.remove(self._listen)
            self._on_empty()
