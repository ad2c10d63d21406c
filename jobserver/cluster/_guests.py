"""Another node's clients in this node's rooms. Each has an ordinary seat; a `Guest` stands in for the client."""

from __future__ import annotations

from collections.abc import Iterable
from time import monotonic
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from jobserver.rooms._host import RoomHost
from jobserver.rooms._roles import ROOM_GONE, Audience, Data, LeaveReason, Seat
from jobserver.wire import Message, Problem

if TYPE_CHECKING:
    from jobserver.cluster._peer import Peer


class Guests:
    """All of one peer's seats on this node. The `on_` methods are the calls that it makes."""

    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self.by_number: dict[int, Guest] = {}
        self._relays: WeakValueDictionary[str, Relay] = WeakValueDictionary()

    def sever(self) -> None:
        guests, self.by_number = self.by_number, {}
        for number, guest in guests.items():
            self.peer.call("lost", number)
            if guest.seat is not None:
                self.peer.hub.later(guest.seat.leave, LeaveReason.DROPPED)

    def on_reserve(
        self, number: int, question: int, key: str, epoch: str, session_id: int, name: str, data: Data
    ) -> None:
        guest = self.by_number[number] = Guest(self, number, self._relays.setdefault(epoch, Relay(self.peer, epoch)))

        def on_room(host: RoomHost | None) -> None:
            if host is None:
                on_seat(ROOM_GONE)
            else:
                host.reserve(guest, session_id, name, data).then(on_seat)

        def on_seat(seat: Seat | Problem) -> None:
            if isinstance(seat, Problem):
                self.by_number.pop(number, None)
                self.peer.call("answer", question, list(seat))
            elif number in self.by_number:
                guest.seat = seat
                self.peer.call("answer", question, [])
            else:
                seat.leave(LeaveReason.DROPPED)

        self.peer.node.find_host(key, epoch).then(on_room)

    def on_seat(self, number: int, question: int, method: str, *args: Any) -> None:
        guest = self.by_number.get(number)
        answer = None
        if guest is not None and guest.seat is not None:
            if method == "leave":
                del self.by_number[number]
                answer = guest.seat.leave(LeaveReason(args[0]))
            elif method in ("settle", "enter", "say", "packet", "echo", "ask", "rename"):
                if method == "say":
                    guest.allowance.spend(monotonic(), 1, len(args[0]))
                answer = getattr(guest.seat, method)(*args)
        if question and answer is not None:
            answer.then(lambda value: self.peer.call("answer", question, value))
        elif question:
            self.peer.call("answer", question, None)


class Guest:
    def __init__(self, guests: Guests, number: int, relay: Relay) -> None:
        self._guests, self.number, self._relay = guests, number, relay
        self.seat: Seat | None = None
        # Its own node limits its lines. This copy leaves its timers what the lines don't use.
        self.allowance = guests.peer.node.new_allowance()

    def audience_in(self, host: RoomHost) -> Audience:
        return self._relay

    def moved(self, seat: Seat, target: str) -> None:
        self._guests.peer.call("moved", self.number, target)

    def evicted(self, seat: Seat, reason: LeaveReason, data: Data | None) -> None:
        self._guests.by_number.pop(self.number, None)
        self._guests.peer.call("evicted", self.number, reason, data)

    def afford(self, size: int) -> bool:
        return self.allowance.afford(monotonic(), size)


class Relay:
    """One room's audience on one peer: each call is made again on that peer's `Outbox`."""

    def __init__(self, peer: Peer, epoch: str) -> None:
        self._peer, self._epoch = peer, epoch
        self._unwritten = False

    def add(self, member: Guest) -> None:
        self._peer.call("add", member.number)

    def remove(self, member: Guest) -> None:
        self._peer.call("remove", member.number)

    def send(self, member: Guest, message: Message) -> None:
        self._unwritten = True
        self._peer.call("send", member.number, list(message))

    def broadcast(self, message: Message, skip: Guest | None) -> None:
        self._unwritten = True
        self._peer.call("broadcast", self._epoch, list(message), skip.number if skip else 0)

    def flush(self) -> Iterable[None]:
        if self._unwritten:
            self._unwritten = False
            self._peer.call("flush", self._epoch)
        return ()
