"""The calls between this node and one other, in order and once each.

Calls gather until the writer's next batch, and go out as one numbered entry of the peer's stream. A number that
comes again is a resend, and is dropped. A number that never comes is a gap: what the two nodes believe of each
other can't be trusted then, so every seat between them is given up, and its client told.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from jobserver.cluster._codec import pack_entry
from jobserver.cluster._guests import Guests
from jobserver.cluster._remote import Visits

if TYPE_CHECKING:
    from jobserver.cluster._node import Node

MAX_WAITING_CALLS = 500_000  # past this they are dropped, which the peer sees as a gap
CALLS_PER_ENTRY = 10_000


class Peer:
    def __init__(self, node: Node, peer_id: str) -> None:
        self.node, self.hub, self.id = node, node.hub, peer_id
        self.closed = False
        self.visits, self.guests = Visits(self), Guests(self)
        self._calls: list[list[Any]] = []
        self._sent = self._received = self._confirmed = 0
        self._handlers: dict[str, Callable[..., None]] = {"reset": self._sever} | {
            name.removeprefix("on_"): getattr(side, name)
            for side in (self.visits, self.guests)
            for name in dir(side)
            if name.startswith("on_")
        }

    def call(self, *call: Any) -> None:
        if self.closed:
            return
        if not self._calls:
            self.node.engine.wake()
        elif len(self._calls) >= MAX_WAITING_CALLS:
            self._calls.clear()
            self._sent += 1
        self._calls.append(list(call))

    def confirm(self, *, again: bool = False) -> None:
        """Follow the last entry with one more, so that its loss would show as a gap."""
        if again or self._confirmed != self._sent:
            self._confirmed = self._sent + 1
            self.call("nothing")

    def entries(self) -> Iterator[bytes]:
        calls, self._calls = self._calls, []
        for start in range(0, len(calls), CALLS_PER_ENTRY):
            self._sent += 1
            yield pack_entry(self.node.id, self._sent, calls[start : start + CALLS_PER_ENTRY])

    def receive(self, number: int, calls: list[list[Any]]) -> None:
        if number <= self._received:
            return
        if missing := number - self._received - 1:
            self.hub.log("error", "gap in a node's messages", node=self.id, missing=missing)
            self._sever()
            self.call("reset")
        self._received = number
        for name, *args in calls:
            if handler := self._handlers.get(name):
                handler(*args)

    def close(self) -> None:
        """One of the two nodes has died."""
        self.closed = True
        self._sever()

    def _sever(self) -> None:
        self.visits.sever()
        self.guests.sever()
