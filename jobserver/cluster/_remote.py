"""This node's clients in another node's rooms.

`RemoteRoom` and `RemoteSeat` stand in for the room and the seat. The owner sends a room's output once per node,
and an `Outbox` here writes it to each member, as the owner's own does there.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jobserver.cluster._codec import as_message
from jobserver.cluster._lease import ROOM_LOST, Lease
from jobserver.rooms._answer import Answer
from jobserver.rooms._client import Client
from jobserver.rooms._outbox import Outbox
from jobserver.rooms._roles import ROOM_GONE, Data, LeaveReason, Seat
from jobserver.wire import Problem, Text

if TYPE_CHECKING:
    from jobserver.cluster._peer import Peer


class Visits:
    """All of this node's seats on one peer. The `on_` methods are the calls that the owner makes."""

    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self.rooms: dict[str, RemoteRoom] = {}  # by epoch
        self.seats: dict[int, RemoteSeat] = {}
        self._questions: dict[int, Callable[[Any], None]] = {}
        self._last_number = 0

    def room(self, key: str, lease: Lease) -> RemoteRoom:
        return self.rooms.get(lease.epoch) or RemoteRoom(self, key, lease)

    def new_number(self) -> int:
        self._last_number += 1
        return self._last_number

    def question(self, on_answer: Callable[[Any], None]) -> int:
        """The answer is None if the peer doesn't know the seat, or is lost."""
        number = self.new_number()
        self._questions[number] = on_answer
        return number

    def sever(self) -> None:
        for seat in list(self.seats.values()):
            self.peer.call("seat", seat.number, 0, "leave", LeaveReason.DROPPED)
            seat.lose()
        for number in list(self._questions):
            self.on_answer(number, None)

    def on_answer(self, number: int, value: Any) -> None:
        if on_answer := self._questions.pop(number, None):
            on_answer(value)

    def on_add(self, number: int) -> None:
        if seat := self.seats.get(number):
            seat.member = True
            seat.place.outbox.add(seat.client)

    def on_remove(self, number: int) -> None:
        if seat := self.seats.get(number):
            seat.stand_up()

    def on_send(self, number: int, message: list[Any]) -> None:
        if seat := self.seats.get(number):
            seat.place.outbox.send(seat.client, as_message(message))

    def on_broadcast(self, epoch: str, message: list[Any], skip: int) -> None:
        if room := self.rooms.get(epoch):
            skipped = self.seats.get(skip)
            room.outbox.broadcast(as_message(message), skipped.client if skipped else None)

    def on_flush(self, epoch: str) -> None:
        if room := self.rooms.get(epoch):
            for _ in room.outbox.flush():
                pass

    def on_moved(self, number: int, target: str) -> None:
        if seat := self.seats.get(number):
            self.peer.hub.later(seat.client.moved, seat, target)

    def on_evicted(self, number: int, reason: str, data: Data | None) -> None:
        if seat := self.seats.get(number):
            seat.evict(LeaveReason(reason), data)

    def on_lost(self, number: int) -> None:
        if seat := self.seats.get(number):
            seat.lose()


class RemoteRoom:
    def __init__(self, visits: Visits, key: str, lease: Lease) -> None:
        self.visits, self.epoch, self._key = visits, lease.epoch, key
        self.name, self.kind = lease.name, lease.kind
        self.outbox = Outbox(visits.peer.hub.tally)
        self.seat_count = 0

    def reserve(self, occupant: Client, session_id: int, name: str, data: Data) -> Answer[Seat | Problem]:
        visits, peer = self.visits, self.visits.peer
        if peer.closed:
            return Answer.of(ROOM_GONE)
        seat = RemoteSeat(visits.rooms.setdefault(self.epoch, self), occupant, data)
        answer: Answer[Seat | Problem] = Answer()

        def on_answer(refusal: list[Any] | None) -> None:
            seat.admitted = refusal == [] and seat.valid
            if not seat.admitted:
                seat.forget()
            peer.hub.later(answer.give, seat if seat.admitted else Problem(*refusal or ROOM_GONE))

        peer.call("reserve", seat.number, visits.question(on_answer), self._key, self.epoch, session_id, name, data)
        return answer


class RemoteSeat:
    def __init__(self, place: RemoteRoom, client: Client, data: Data) -> None:
        self.place, self.client = place, client
        self._visits = place.visits
        self._data = data  # the latest seen, for when the owner can't answer
        self._queued = self._answered = 0
        self.admitted = self.member = False
        self.number = self._visits.new_number()
        self._visits.seats[self.number] = self
        place.seat_count += 1

    @property
    def valid(self) -> bool:
        return self.number in self._visits.seats

    @property
    def settled(self) -> bool:
        return self._answered == self._queued

    def settle(self) -> Answer[Data]:
        answer, queued = self._ask("settle"), self._queued
        answer.then(lambda _: setattr(self, "_answered", queued))
        return answer

    def enter(self, data: Data, greeting: str) -> Answer[Any]:
        self._data = data
        return self._ask("enter", data, greeting)

    def say(self, text: str) -> None:
        self._queue("say", text)

    def packet(self, packet_id: int, payload: bytes) -> None:
        self._queue("packet", packet_id, payload)

    def echo(self, text: str) -> None:
        self._queue("echo", text)

    def ask(self, question: str) -> None:
        self._queue("ask", question)

    def rename(self, name: str) -> None:
        self._visits.peer.call("seat", self.number, 0, "rename", name)

    def leave(self, reason: LeaveReason) -> Answer[Data]:
        answer = self._ask("leave", reason)
        answer.then(lambda _: self.forget())
        return answer

    def _queue(self, method: str, *args: Any) -> None:
        self._queued += 1
        self._visits.peer.call("seat", self.number, 0, method, *args)

    def _ask(self, method: str, *args: Any) -> Answer[Data]:
        visits = self._visits
        if not self.valid:
            return Answer.of(self._data)
        answer: Answer[Data] = Answer()

        def on_answer(data: Data | None) -> None:
            if data is not None:
                self._data = data
            visits.peer.hub.later(answer.give, self._data)

        visits.peer.call("seat", self.number, visits.question(on_answer), method, *args)
        return answer

    def stand_up(self) -> None:
        if self.member:
            self.member = False
            self.place.outbox.remove(self.client)

    def lose(self) -> None:
        if not self.admitted:
            self.forget()  # its join is told, and looks the room up again
            return
        self.stand_up()
        self.client.send_now(Text(ROOM_LOST.line))
        self.evict(LeaveReason.CLOSED, self._data if self.client.seat is self else None)

    def evict(self, reason: LeaveReason, data: Data | None) -> None:
        if data is not None:
            self._data = data
        self.forget()
        self._visits.peer.hub.later(self.client.evicted, self, reason, data)

    def forget(self) -> None:
        self.stand_up()
        if self._visits.seats.pop(self.number, None):
            self.place.seat_count -= 1
            if not self.place.seat_count:
                del self._visits.rooms[self.place.epoch]
