"""A client's way from room to room. It outlives its connection, at least until it has left its room.

Whatever changes a client (a join, a rename, leaving) is a procedure. Procedures run one at a time, in order, and
input waits while one runs. None is ever cancelled: a client that drops in the middle of a join finishes that
step, then leaves. So no procedure sees another's half-done work.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from enum import Enum, auto
from time import monotonic
from typing import TYPE_CHECKING, Any

from jobserver.clients import _names
from jobserver.clients._answer import Answer, start
from jobserver.clients._kinds import MayOpen
from jobserver.clients._link import Link
from jobserver.clients._place import UNREACHABLE, Place, Seat
from jobserver.clients.saved._recall import recall
from jobserver.rooms import Allowance, records
from jobserver.wire import Message, Problem, Text

if TYPE_CHECKING:
    from jobserver.clients._hub import Hub

JOIN_ATTEMPTS = 5
LINES_PER_RECEIPT = 1024  # a client has at most twice this many lines queued in its room
ROOM_LOST = Problem("room_lost", "the server that held your room is gone; /join it anew")
_LOSSES = {
    records.LOST: ROOM_LOST,
    records.UNSAVED: Problem("room_lost", "your room could not be saved, and has stopped; /join it anew"),
}

Reason = records.LeaveReason


class State(Enum):
    """A client only ever moves down this list."""

    PLAYING = auto()
    ENDING = auto()  # it takes no more input
    GONE = auto()


class Traveller:
    __slots__ = (
        *("_data", "_receipt", "_unsaid", "address", "allowance", "barrier", "connected", "hub", "id", "link", "name"),
        *("procedures", "seat", "state", "user_id"),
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
        self._unsaid: tuple[records.Said, ...] = ()  # lines that came too late for a room that closed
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
        await self.settle()
        await self.change_rooms(target, MayOpen.IF_PUBLIC)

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
            await self.change_rooms(target, MayOpen.ALWAYS if _names.has_kind(target) else MayOpen.IF_PUBLIC)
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
                await self._leave(seat, Reason.CLOSED, may_return=True)

    async def _leave(self, seat: Seat, reason: Reason, *, may_return: bool = False) -> None:
        await seat.place.release(seat, reason)
        self._data = seat.data
        if seat.eviction == records.LOST and seat.place.is_saved:  # so it will be back
            if self.hub.stopping:
                self.leave(Reason.CLOSED)
                return
            if may_return and await self.return_to(seat.place.name, seat.number):
                return
        if loss := _LOSSES.get(seat.eviction or ""):
            self.send_now(Text(loss.line))
        if seat.eviction != Reason.KICKED:
            self._unsaid += tuple(seat.returned)

    async def start_anew(self, data: records.Data) -> None:
        """Leave its room and its data behind."""
        if (seat := self.seat) is not None:
            self.seat = None
            await self._leave(seat, Reason.MOVED)
            seat.moves = ()
        self._data, self.barrier = data, None

    async def return_to(self, room: str, seat: int = 0) -> bool:
        """Go back to a saved room that expects this seat, or else this user. False if it doesn't."""
        asked = (seat, None) if seat else (0, self.user_id)
        if (data := await recall(room, asked, self.hub.find_room, self.hub.timer, lambda: not self.ending)) is None:
            return False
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
