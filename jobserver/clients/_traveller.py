"""A client's way from room to room. It outlives its connection, at least until it has left its room.

Whatever changes a client (a join, a rename, leaving) is a procedure. Procedures run one at a time, in order, and
input waits while one runs. None is ever cancelled: a client that drops in the middle of a join finishes that
step, then leaves. So no procedure sees another's half-done work.

A game's input is for the room that the client was in when it was read, or that the client's own join asked for. When
the client ends up anywhere else, the input that has been read by then is *stale*, and runs nowhere.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from jobserver.clients import _names
from jobserver.clients._answer import Answer, pause, start
from jobserver.clients._kinds import MayOpen
from jobserver.clients._link import Link
from jobserver.clients._place import UNREACHABLE, Place, Seat
from jobserver.clients.returning._recall import recall
from jobserver.rooms import Allowance, records
from jobserver.wire import Message, Problem, Text

if TYPE_CHECKING:
    from jobserver.clients._hub import Hub

JOIN_ATTEMPTS = 5
MAX_MOVES = 32  # in a row, with no moment in which the client could have acted
LINES_PER_RECEIPT = 1024  # a client has at most twice this many lines queued in its room
ROOM_LOST = Problem("room_lost", "the server that held your room is gone; /join it anew")
WRONG_ROOM = Problem("wrong_room", "what you sent was for a room that you are not in, and nobody got it")
TOO_MANY_MOVES = Problem("too_many_moves", f"rooms have passed you on {MAX_MOVES} times in a row, so you stop here")
_LOSSES = {
    records.LOST: ROOM_LOST,
    records.UNSAVED: Problem("room_lost", "your room could not be saved, and has stopped; /join it anew"),
    records.TAKEN: Problem("room_lost", "another server process has taken your room over; /join it anew"),
}

Reason = records.LeaveReason


class State(Enum):
    """A client only ever moves down this list."""

    PLAYING = auto()
    ENDING = auto()  # it takes no more input
    GONE = auto()


@dataclass(slots=True)
class StaleInput:
    told: bool = False  # the client has had `wrong_room` for it


class Traveller:
    __slots__ = (
        *("_data", "_moves", "_receipt", "_unsaid", "address", "allowance", "barrier", "connected", "hub", "id"),
        *("link", "name", "procedures", "seat", "stale_input", "state", "user_id"),
    )

    def __init__(
        self,
        hub: Hub,
        link: Link,
        session_id: int,
        allowance: Allowance | None = None,
        data: records.Data | None = None,
    ) -> None:
        self.hub, self.link, self.allowance = hub, link, allowance
        self.id: int = session_id
        self.name: str = f"guest-{session_id}"
        self.user_id: str | None = None
        self.address, self.connected = link.address, True
        self.barrier: Problem | None = None  # why it may be in no room yet
        self.state = State.PLAYING
        self.seat: Seat | None = None
        self.procedures: list[tuple[Callable[..., Awaitable[object]], tuple[Any, ...]]] = []  # the first is running
        self._data = data or {}  # `session.data`, while it is between rooms
        self._unsaid: tuple[records.Said, ...] = ()  # what came too late for its last room, and is for the next
        self.stale_input: StaleInput | None = None  # while the next input is that
        self._moves = 0  # that rooms have asked for since it last took input
        self._receipt: Answer[None] | None = None
        hub.clients[session_id] = self

    @property
    def ending(self) -> bool:
        return self.state is not State.PLAYING

    # What it says and is told

    def say(self, record: Callable[..., records.Said], *fields: Any) -> None:
        """Post to its room, and hold input back if that is not keeping up."""
        if (seat := self.seat) is not None:
            seat.posted += 1
            seat.post(record(seat.number, *fields))
            if not seat.posted % LINES_PER_RECEIPT and self.allowance:  # a `Sim` has no such limit, as it has no rate
                earlier, self._receipt = self._receipt, start(seat.place.settle(seat), self.hub.report_fault)
                if earlier is not None:
                    self.do(lambda: earlier)

    def tell(self, text: str) -> None:
        """Send a line, behind the answers to the client's earlier lines."""
        if self.seat is None or self.seat.settled == self.seat.posted:
            self.send_now(Text(text))
        else:
            self.say(records.Echo, text)

    def send_now(self, message: Message) -> None:
        self.hub.tally.lines_out += 1
        self.link.reply(self.link.format.encode(message))

    def link_changed(self) -> None:
        if self.seat is not None:
            self.seat.place.outbox.regroup()

    def charge(self, size: int) -> None:
        if self.allowance:
            self.allowance.spend(monotonic(), 1, size)

    # Stale input

    def drop_stale_input(self) -> None:
        if self.stale_input and not self.stale_input.told:
            self.stale_input.told = True
            self.tell(WRONG_ROOM.line)

    def _expire_input(self) -> None:
        """It is leaving a room without having asked to."""
        self.stale_input = StaleInput(told=self.stale_input is not None and self.stale_input.told)

    def _mark_end_of_stale_input(self) -> None:
        """Call this before the client is told where it is, as what it sends after that is for there."""
        if self.stale_input:
            self.link.after_input(partial(self._end_stale_input, self.stale_input))

    def _end_stale_input(self, which: StaleInput) -> None:
        if self.stale_input is which:
            self.stale_input = None

    # Procedures

    def do(self, procedure: Callable[..., Awaitable[object]], *args: Any) -> None:
        self.procedures.append((procedure, args))
        if len(self.procedures) == 1:
            start(self._work(), self._fail)

    async def _work(self) -> None:
        while self.procedures:
            procedure, args = self.procedures[0]
            await procedure(*args)
            if len(self.procedures) == 1 and self.seat is None:
                await self.arrive(announce=True)
            del self.procedures[0]
        self._moves = 0
        self.link.resume_input()

    def _fail(self, error: BaseException) -> None:
        """A fault in a procedure leaves nothing to build on, so the client is told and let go."""
        self.hub.report_fault(error)
        self.procedures, self._unsaid = [], ()
        if self.seat is not None:
            start(self.seat.place.release(self.seat, Reason.DROPPED), self.hub.report_fault)
        self._hang_up("dropped", records.INTERNAL_ERROR.line)

    async def settle(self) -> None:
        """Wait until all that it has said has been answered, in its next room if need be."""
        while (seat := self.seat) is not None:
            await self.await_answers()
            if not self._unsaid:
                return
            await self._follow(seat)

    async def rename(self, name: str) -> Problem | None:
        if not _names.is_valid(name):
            return Problem("bad_name", f"a name is {_names.RULE}, as in /name ann")
        if _names.key(name) != _names.key(self.name):
            if _names.is_guest(name):
                return Problem("bad_name", "guest-N names are the server's; pick another")
            if problem := await self.hub.directory.claim_name(name, self):
                return problem
            self.hub.directory.release_name(self.name, self)
        self.set_name(name)
        return None

    def set_name(self, name: str) -> None:
        self.name = name
        if self.seat is not None:
            self.seat.post(records.Rename(self.seat.number, name))

    # From room to room

    async def arrive(self, target: str = _names.LOBBY, *, announce: bool = False) -> None:
        """Join a room if it has none. With nowhere to be, it is disconnected."""
        if self.seat is None and await self.change_rooms(target, MayOpen.ALWAYS, announce=announce):
            self._unsaid = ()
            self.end(Reason.DROPPED, "refused")

    async def join(self, target: str) -> None:
        """The client's own `/join`."""
        await self.settle()
        if not self._needs_a_room:
            return
        here = self.seat.place.name if self.seat else None
        seat = self.hub.refusal_to_join(target, here) or await self.reserve(target, MayOpen.IF_PUBLIC)
        await self.refuse_join(seat) if isinstance(seat, Problem) else await self.take_as_asked(seat)

    async def take_as_asked(self, seat: Seat) -> bool:
        """What the client has sent behind its join is for this room."""
        self.stale_input = None
        return await self.take(seat)

    async def refuse_join(self, problem: Problem) -> None:
        if self.hub.refusal_seconds:
            await pause(self.hub.timer, self.hub.refusal_seconds)
        self.stale_input = StaleInput()
        self._mark_end_of_stale_input()
        self.send_now(Text(problem.line))

    def sent_on(self, seat: Seat) -> None:
        if seat.eviction == Reason.KICKED:
            self.end(Reason.KICKED, "kicked")
        elif seat is self.seat and (self._follow, (seat,)) not in self.procedures[1:]:
            self.do(self._follow, seat)

    async def _follow(self, seat: Seat) -> None:
        """Do what this seat's room has asked, unless the client is in another by now."""
        while seat.moves and self.seat in (seat, None) and self._needs_a_room:
            await self.await_answers()
            target, seat.moves = seat.moves[0], seat.moves[1:]
            self._moves += 1
            if self._moves <= MAX_MOVES:
                await self.change_rooms(target, MayOpen.ALWAYS if _names.has_kind(target) else MayOpen.IF_PUBLIC)
            elif self._moves == MAX_MOVES + 1:
                self.send_now(Text(TOO_MANY_MOVES.line))
                where = {"room": seat.place.name, "target": target, "session": self.name, "session_id": self.id}
                self.hub.log("error", "rooms keep moving a session; its next moves are ignored", **where)
        if self.seat is seat and seat.eviction:
            await self.await_answers()
        await self.arrive(announce=True)

    async def await_answers(self) -> None:
        """Wait for its room's answers, and get up if that has closed meanwhile."""
        if (seat := self.seat) is not None:
            if seat.eviction is None:
                await seat.place.settle(seat)
            self._data = seat.data
            if seat.eviction is not None:
                self.seat = None
                await self._leave(seat, Reason.CLOSED)

    async def _leave(self, seat: Seat, reason: Reason) -> None:
        await seat.place.release(seat, reason)
        self._data = seat.data
        if seat.eviction not in (None, Reason.KICKED):
            self._unsaid += tuple(seat.returned)
            if not await self._follow_room(seat):
                self._lose_room()

    async def _follow_room(self, seat: Seat) -> bool:
        """True if it is back in a saved room that has moved to another node. Its input has come along."""
        if seat.eviction == records.LOST and seat.place.is_saved:
            if self.hub.stopping:
                self.leave(Reason.CLOSED)
                return False
            if self.seat is None and await self.return_to(seat.place.name, seat.number):
                return self.seat is not None
        if seat.eviction == records.TAKEN and not seat.entered and self.seat is None and self._moves < MAX_MOVES:
            self._moves += 1  # it was taken in the moment before this client came in, so try again
            await self.change_rooms(seat.place.name, MayOpen.NEVER)
            return self.seat is not None
        if loss := _LOSSES.get(seat.eviction or ""):
            self.send_now(Text(loss.line))
        return False

    def _lose_room(self) -> None:
        """Of what came too late for that room, only the built-in commands go on to the next."""
        unsaid = self._unsaid
        self._unsaid = tuple(each for each in unsaid if not isinstance(each, records.Line | records.GamePacket))
        if self.seat is None:  # else it is on its way to a room already
            self._expire_input()
        if len(self._unsaid) < len(unsaid):
            self.drop_stale_input()

    async def start_anew(self, data: records.Data) -> None:
        """Leave its room and its data behind."""
        if (seat := self.seat) is not None:
            self.seat = None
            await self._leave(seat, Reason.MOVED)
            seat.moves = ()
        self._data, self.barrier = data, None

    async def return_to(self, room: str, seat: int = 0, *, announce: bool = True) -> bool:
        """Go back to a saved room that expects this seat, or else this user. False if it doesn't."""
        asked = (seat, None) if seat else (0, self.user_id)
        data = await recall(room, asked, self.hub.find_room, self.hub.timer, lambda: self._needs_a_room)
        if data is None:
            return False
        if isinstance(data, Problem):
            self.send_now(Text(data.line))
            return False
        if data is True:  # it had dropped out
            await self.change_rooms(room, MayOpen.NEVER, announce=announce)
            return True
        before, self._data = self._data, data
        self.send_now(Text(f"* Room {_names.bare(room)} was restored."))
        if isinstance(reserved := await self.reserve(room, MayOpen.NEVER), Problem):
            self.send_now(Text(reserved.line))
        if (isinstance(reserved, Problem) or not await self.take(reserved, announce=False)) and not seat:
            await self.await_answers()
            self._data = before  # the room still keeps that data, and would give it again at each login
        return True

    @property
    def _needs_a_room(self) -> bool:
        return self.barrier is None and (not self.ending or bool(self._unsaid))

    async def change_rooms(self, target: str, may_open: MayOpen, *, announce: bool = True) -> Problem | None:
        """Get a seat, leave the old room, and enter. A refusal is told and returned, and changes nothing."""
        if not self._needs_a_room:
            return None
        seat = await self.reserve(target, may_open)
        if isinstance(seat, Problem):
            self.send_now(Text(seat.line))
            return seat
        if self.seat not in (None, seat):
            self._expire_input()
        await self.take(seat, announce=announce)
        return None

    async def reserve(self, target: str, may_open: MayOpen, *, matched: bool = False) -> Seat | Problem:
        """A seat that it gets must be given to `take`."""
        for _ in range(JOIN_ATTEMPTS):
            place: Place | Problem = await self.hub.find_room(target, may_open)
            if isinstance(place, Problem):
                return place
            if self.seat is not None and self.seat.place is place:
                return self.seat
            seat = await place.reserve(self, self._data, matched=matched)
            if seat not in (records.ROOM_GONE, UNREACHABLE):
                return seat
        return UNREACHABLE

    async def take(self, seat: Seat, *, announce: bool = True) -> bool:
        """Leave the old room, and enter. False if the new one has let the seat go meanwhile."""
        greeting = f"* You joined {_names.bare(seat.place.name)}." if announce else ""
        if seat is self.seat:
            if greeting:
                self.send_now(Text(greeting))
        elif not self._needs_a_room:
            await seat.place.release(seat, Reason.DROPPED)
        else:
            old, self.seat = self.seat, seat
            if old is not None:
                await self._leave(old, Reason.MOVED)
            if self._needs_a_room:
                return await self._enter(seat, greeting)
        return True

    async def _enter(self, seat: Seat, greeting: str) -> bool:
        seat.data = self._data
        self._apply_options(seat)
        self._mark_end_of_stale_input()
        balance = self.allowance.balance(monotonic()) if self.allowance else None
        reply = await seat.place.ask(
            records.Enter, seat.number, self.name, self._data, greeting, balance, self.address, self.connected
        )
        if reply.problem == records.INTERNAL_ERROR:
            self.end(Reason.DROPPED, "refused", reply.problem.line)
        unsaid, self._unsaid = self._unsaid, ()
        for record in unsaid if reply.problem != records.INTERNAL_ERROR else ():
            self.say(type(record), *record[1:])
        return reply.problem != records.ROOM_GONE

    def _apply_options(self, seat: Seat) -> None:
        if self.allowance:
            self.allowance.set_rate(seat.max_rate if self.hub.max_rate is None else self.hub.max_rate)

    # The end

    def quit(self) -> None:
        self.end(Reason.QUIT, "quit", "* Bye.")

    def end(self, reason: Reason, cause: str, farewell: str = "", *, settle: bool = False) -> None:
        """Take no more input, leave the room behind the lines already queued there, and close the connection."""
        self.leave(reason, settle=settle)
        self.do(self._finish, cause, farewell)

    def leave(self, reason: Reason, *, settle: bool = False) -> None:
        """The first half of `end`."""
        if self.state is State.PLAYING:
            self.state = State.ENDING
            self.do(self._leave_for_good, reason, settle)

    async def _leave_for_good(self, reason: Reason, settle: bool) -> None:
        if settle:
            await self.settle()
        await self.arrive(announce=True)  # from here on, only if it has lines left to say
        while (seat := self.seat) is not None:
            self.seat = None
            await self._leave(seat, reason)
            await self._follow(seat)

    async def _finish(self, cause: str, farewell: str) -> None:
        self._hang_up(cause, farewell)

    def _hang_up(self, cause: str, farewell: str) -> None:
        if self.state is not State.GONE:
            self.state, self.seat = State.GONE, None
            if farewell:
                self.send_now(Text(farewell))
            self.link.close(cause)
            self._release()

    def _release(self) -> None:
        self.hub.directory.release_name(self.name, self)
        del self.hub.clients[self.id]
