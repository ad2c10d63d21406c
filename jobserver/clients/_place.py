"""This node's end of one room: its clients' seats there, their open questions, and their output.

A place posts records and receives records. It doesn't know whether the room is in this process or in another.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Protocol

from jobserver.clients._answer import Answer
from jobserver.clients._outbox import Member, Outbox
from jobserver.clients._tally import Tally
from jobserver.rooms import records
from jobserver.wire import Problem

MAX_WAITING_MOVES = 16
UNREACHABLE = Problem("unavailable", "that room keeps closing or can't be reached; try again")
HELD_ELSEWHERE = Problem("unavailable", "another server process has that room, with players in it; try again later")
UNLOADABLE = Problem("unavailable", "that room's save can't be loaded; the server's log has the cause")


def no_saved_room(room: str) -> Problem:
    return Problem("no_room", f"there is no room {room}; check the name")


class Occupant(Member, Protocol):
    id: int
    name: str
    user_id: str | None
    address: str
    connected: bool

    def charge(self, size: int) -> None: ...

    def sent_on(self, seat: Seat) -> None:
        """The room has evicted it, or asks it to move."""


class Seat:
    """A client's side of one stay. Its place notes here what the room says, for the client to act on."""

    __slots__ = (
        *("data", "eviction", "max_rate", "moves", "number", "occupant", "place", "post", "posted", "resume_timeout"),
        *("returned", "settled", "entered"),
    )
    max_rate: float  # the room's options, once it has admitted the client
    resume_timeout: float | None

    def __init__(self, place: Place, number: int, occupant: Occupant, data: records.Data) -> None:
        self.place, self.number, self.occupant = place, number, occupant
        self.post = place.post  # one look-up less for each line
        self.data = data  # `session.data` as last seen, for when the room can't say
        self.posted = self.settled = 0  # how much it has said, and how much of that is known to be answered
        self.entered = False
        self.eviction: str | None = None
        self.moves: tuple[str, ...] = ()
        self.returned: list[records.Said] = []  # what it said too late for this room


class Place:
    def __init__(
        self, name: str, kind: str, post: Callable[[Any], None], new_number: Callable[[], int], tally: Tally
    ) -> None:
        """A saved room's `name` is `kind:name`."""
        self.name, self.kind, self.post, self._new_number = name, kind, post, new_number
        self.seats: dict[int, Seat] = {}
        self.questions: dict[int, Answer[records.Reply]] = {}
        self.outbox = Outbox(tally)

    @property
    def is_saved(self) -> bool:
        return ":" in self.name

    def ask(self, question: Callable[..., records.Question], *fields: Any) -> Answer[records.Reply]:
        number = self._new_number()
        answer = self.questions[number] = Answer()
        self.post(question(number, *fields))
        return answer

    async def reserve(self, occupant: Occupant, data: records.Data, *, matched: bool) -> Seat | Problem:
        seat = Seat(self, self._new_number(), occupant, data)
        self.seats[seat.number] = seat
        who = occupant.id, occupant.name, data, occupant.user_id, occupant.address, occupant.connected
        reply = await self.ask(records.Admit, seat.number, *who, matched)
        if reply.problem is None and seat.eviction is None:
            seat.max_rate, seat.resume_timeout = reply.value
            return seat
        if reply.problem is None:
            await self.release(seat, records.LeaveReason.CLOSED)
        self.seats.pop(seat.number, None)
        return reply.problem or records.ROOM_GONE

    async def settle(self, seat: Seat) -> None:
        posted = seat.posted
        reply = await self.ask(records.Settle, seat.number)
        if reply.problem is None and seat.eviction is None and not self.is_saved:  # whose `Kept` may be newer
            seat.data = reply.value
        seat.settled = posted

    async def release(self, seat: Seat, reason: str) -> None:
        """Give a seat up, evicted or not. By the reply, all that the room had for it has come."""
        if (reply := await self.ask(records.Leave, seat.number, reason)).value is not None:
            seat.data = reply.value
        self.outbox.remove(seat.occupant)
        del self.seats[seat.number]

    def receive(self, output: list[records.Output]) -> Iterator[None]:
        """Clients hear of their answers last, so that what they do next comes behind all of this output."""
        outbox, seats = self.outbox, self.seats
        sent_on: dict[Seat, None] = {}
        replies = []
        for record in output:
            match record:
                case records.Broadcast():
                    skipped = seats.get(record.skip) if record.skip else None
                    outbox.broadcast(record.message, skipped.occupant if skipped else None)
                case records.Write():
                    yield from outbox.flush()
                case records.Reply():
                    replies.append(record)
                case (
                    records.Spawn()
                    | records.Outcome()
                    | records.Posted()
                    | records.TaskQueued()
                    | records.Vacancy()
                    | records.Closed()
                ):
                    pass
                case _ if seat := seats.get(record.seat):
                    if self._note(seat, record):
                        sent_on[seat] = None
                    yield
        for seat in sent_on:
            seat.occupant.sent_on(seat)
            yield
        for reply in replies:
            if answer := self.questions.pop(reply.question, None):
                answer.give(reply)
                yield

    def _note(self, seat: Seat, record: records.ForSeat) -> bool:
        """True if the client has to go elsewhere."""
        match record:
            case records.Send():
                self.outbox.send(seat.occupant, record.message, at_once=record.at_once)
            case records.Entered():
                self.outbox.add(seat.occupant)
                seat.entered = True
            case records.Stood():
                self.outbox.remove(seat.occupant)
            case records.Charge():
                seat.occupant.charge(record.size)
            case records.Kept():
                seat.data = record.data
            case records.Move():
                seat.moves = (*seat.moves, record.target)[:MAX_WAITING_MOVES]
                return True
            case records.Evicted():
                self.outbox.remove(seat.occupant)
                if seat.eviction is None:
                    seat.eviction, seat.data = record.reason, seat.data if record.data is None else record.data
                    return True
            case _:
                seat.returned.append(record)
        return False
