"""One connected client, from its greeting to its goodbye.

Whatever changes a client (a join, a rename, leaving) is a procedure. Procedures run one at a time, in order, and
input waits while one runs. None is ever cancelled: a client that drops in the middle of a join finishes that
step, then leaves. So no procedure sees another's half-done work.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TYPE_CHECKING, Any

from jobserver.rooms import _commands, _names
from jobserver.rooms._allowance import Allowance
from jobserver.rooms._answer import Answer, start
from jobserver.rooms._roles import ROOM_GONE, Audience, Data, LeaveReason, Link, Seat
from jobserver.wire import Event, Message, Packet, Problem, Signal, Text

if TYPE_CHECKING:
    from jobserver.rooms._host import RoomHost
    from jobserver.rooms._hub import Hub

JOIN_ATTEMPTS = 5
MAX_WAITING_MOVES = 16
LINES_PER_RECEIPT = 1024  # a client has at most twice this many lines queued in its room


class Client:
    __slots__ = (
        *("_data", "_lines", "procedures", "_receipt", "allowance"),
        *("ending", "hub", "id", "link", "name", "seat"),
    )

    def __init__(self, hub: Hub, link: Link, session_id: int, allowance: Allowance | None = None) -> None:
        self.hub, self.link, self.allowance = hub, link, allowance
        self.id: int = session_id
        self.name: str = f"guest-{session_id}"
        self.seat: Seat | None = None
        self.ending = False  # no more input is taken
        self._data: Data = {}  # `session.data`, while it is between rooms
        self.procedures: list[tuple[Callable[..., Awaitable[object]], tuple[Any, ...]]] = []
        self._lines = 0
        self._receipt: Answer[Data] | None = None
        hub.clients[session_id] = self

    # Input and output

    def handle(self, event: Event) -> None:
        if isinstance(event, str):
            self.hub.tally.lines_in += 1
            if not (event[0] == "/" and _commands.run(self, event)) and self.seat is not None:
                self.seat.say(event)
                self.count_queued()
        elif isinstance(event, Packet):
            self.hub.tally.lines_in += 1
            if self.seat is not None:
                self.seat.packet(*event)
                self.count_queued()
        elif isinstance(event, Problem):
            if event.fatal:
                self.end(LeaveReason.DROPPED, event.code, event.line)
            else:
                self.tell(event.line)
        elif event is Signal.QUIT:
            self.quit()
        elif event is Signal.END:
            self.end(LeaveReason.DROPPED, "dropped", settle=True)

    def tell(self, text: str) -> None:
        """Send a line, behind the answers to the client's earlier lines."""
        if self.seat is None or self.seat.settled:
            self.send_now(Text(text))
        else:
            self.seat.echo(text)
            self.count_queued()

    def send_now(self, message: Message) -> None:
        self.hub.tally.lines_out += 1
        self.link.reply(self.link.format.encode(message))

    def count_queued(self) -> None:
        """Hold input back if the room is not keeping up. A `Sim` has no such limit, as it has no rate."""
        self._lines += 1
        if self._lines == LINES_PER_RECEIPT and self.seat is not None and self.allowance:
            earlier, self._receipt, self._lines = self._receipt, self.seat.settle(), 0
            if earlier is not None:
                self.do(lambda: earlier)

    # Procedures

    def do(self, procedure: Callable[..., Awaitable[object]], *args: Any) -> None:
        self.procedures.append((procedure, args))
        if len(self.procedures) == 1:
            start(self._work())

    async def _work(self) -> None:
        while self.procedures:
            procedure, args = self.procedures[0]
            await procedure(*args)
            if len(self.procedures) == 1:
                await self.arrive(announce=True)  # if it has lost its room
            del self.procedures[0]
        self.link.resume_input()

    async def settle(self) -> Data:
        return self._data if self.seat is None else await self.seat.settle()

    async def arrive(self, target: str = _names.LOBBY, *, announce: bool = False) -> None:
        """Join a room if it has none. With nowhere to be, it is disconnected."""
        if self.seat is None and not self.ending and await self.join(target, announce=announce):
            self.end(LeaveReason.DROPPED, "refused")

    async def join(self, target: str, *, announce: bool = True) -> Problem | None:
        """Tells the client how it went, and returns the refusal if there was one."""
        data = await self.settle()
        if self.ending:
            return None
        seat = await self._get_seat(target, data)
        if isinstance(seat, Problem):
            self.send_now(Text(seat.line))
            return seat
        greeting = f"* You joined {seat.place.name}." if announce else ""
        if seat is self.seat:
            self.send_now(Text(greeting))
        elif self.ending:
            await seat.leave(LeaveReason.DROPPED)
        else:
            old, self.seat = self.seat, seat
            if old is not None:
                self._data = await old.leave(LeaveReason.MOVED)
            if not self.ending:
                await seat.enter(self._data, greeting)
        return None

    async def _get_seat(self, target: str, data: Data) -> Seat | Problem:
        seat: Seat | Problem = ROOM_GONE
        for _ in range(JOIN_ATTEMPTS):
            place = await self.hub.find_room(target)
            if isinstance(place, Problem):
                return place
            if self.seat is not None and self.seat.place == place:
                return self.seat
            seat = await place.reserve(self, self.id, self.name, data)
            if not isinstance(seat, Problem) and not seat.valid:
                seat = ROOM_GONE
            if seat != ROOM_GONE:
                break
        return seat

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
            self.seat.rename(name)

    def quit(self) -> None:
        self.end(LeaveReason.QUIT, "quit", "* Bye.")

    def end(self, reason: LeaveReason, cause: str, farewell: str = "", *, settle: bool = False) -> None:
        """Take no more input, leave the room behind the lines already queued there, and disconnect."""
        self.ending = True
        self.do(self._disconnect, reason, cause, farewell, settle)

    async def _disconnect(self, reason: LeaveReason, cause: str, farewell: str, settle: bool) -> None:
        if self.hub.clients.get(self.id) is not self:
            return
        if settle:
            await self.settle()
        seat, self.seat = self.seat, None
        if seat is not None:
            await seat.leave(reason)
        if farewell:
            self.send_now(Text(farewell))
        self.hub.directory.release_name(self.name, self)
        del self.hub.clients[self.id]
        self.link.close(cause)

    # What its room does to it

    def audience_in(self, host: RoomHost) -> Audience:
        return host.outbox

    def evicted(self, seat: Seat, reason: LeaveReason, data: Data | None) -> None:
        if seat is self.seat:
            self.seat = None
            if data is not None:
                self._data = data
        if reason is LeaveReason.KICKED:
            self.end(reason, "kicked")
        else:
            self.do(self.settle)  # `_work` then finds it a room

    def moved(self, seat: Seat, target: str) -> None:
        if len(self.procedures) < MAX_WAITING_MOVES:
            self.do(self._move, seat, target)

    async def _move(self, seat: Seat, target: str) -> None:
        if not self.ending and self.seat in (seat, None):
            await self.join(target)

    def afford(self, size: int) -> bool:
        return self.allowance is None or self.allowance.afford(monotonic(), size)
