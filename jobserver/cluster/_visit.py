"""Forwards between this node's clients and one room on another node. `Guests` is the other end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from jobserver.clients import UNREACHABLE, Hub
from jobserver.rooms import records


class Visit:
    def __init__(self, hub: Hub, name: str, kind: str, send: Callable[[Any], None]) -> None:
        self._scheduler, self._send = hub.scheduler, send
        self.place = hub.new_place(name, kind, self._post)
        self._waiting: list[records.Output] = []
        self._delivering = self._severed = False

    @property
    def in_use(self) -> bool:
        return bool(self.place.seats or self.place.questions)

    def receive(self, *output: records.Output) -> None:
        self._waiting += output
        if not self._delivering:
            self._delivering = True
            self._scheduler.run(self._deliver())

    def sever(self) -> None:
        """The room can't be reached, or be trusted to have heard everything. Answer in its place from now on."""
        seats, questions = list(self.place.seats), list(self.place.questions)
        for seat in seats:
            self._send(records.Leave(0, seat, records.LeaveReason.DROPPED))
        self._severed = True
        self.receive(
            *[records.Evicted(seat, records.LOST, None) for seat in seats],
            *[records.Reply(question, None, UNREACHABLE) for question in questions],
        )

    def _post(self, record: Any) -> None:
        if not self._severed:
            self._send(record)
        elif isinstance(record, records.Question):
            self.receive(records.Reply(record.question, None, UNREACHABLE))

    def _deliver(self) -> Iterator[None]:
        try:
            while self._waiting:
                output, self._waiting = self._waiting, []
                yield from self.place.receive(_merged(output))
        finally:
            self._delivering = False


def _merged(output: list[records.Output]) -> list[records.Output]:
    """Flushes that have piled up become one, so a node that is behind writes less often, and catches up."""
    writes = [at for at, record in enumerate(output) if type(record) is records.Write]
    if len(writes) < 2:
        return output
    piled = [
        record._replace(at_once=False) if type(record) is records.Send else record  # which would overtake
        for record in output[writes[0] : writes[-1]]
        if type(record) is not records.Write
    ]
    return output[: writes[0]] + piled + output[writes[-1] :]
