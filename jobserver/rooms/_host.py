"""Keeps one room: who is in it, where its output goes, and when it closes.

The host owns the room's state. Everyone else queues a job with its runner.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jobserver.rooms import _names
from jobserver.rooms._answer import Answer
from jobserver.rooms._errands import Errands
from jobserver.rooms._outbox import Outbox
from jobserver.rooms._roles import ROOM_GONE, Audience, Data, LeaveReason, Occupant, Seat
from jobserver.rooms._runner import Runner
from jobserver.rooms._seat import LocalSeat
from jobserver.rooms._session import Session
from jobserver.timer import FATAL, checks
from jobserver.wire import Message, Problem

if TYPE_CHECKING:
    from jobserver.rooms._hub import Hub
    from jobserver.rooms._room import Room

INTERNAL_ERROR = Problem("internal_error", "the room failed at that; the server's log has the cause")
FAILED = object()


class RoomHost:
    hub: Hub
    kind: str
    key: str
    outbox: Outbox

    def __init__(self, room: Room, name: str) -> None:
        self.room, self.name = room, name
        self.key = ""
        self.seats: dict[LocalSeat, None] = {}  # the members' and those of joins under way
        self.members: dict[Session, LocalSeat] = {}
        self.audiences: dict[Audience, int] = {}  # with how many members each has
        self.closing = False  # none of the game's jobs run any more, only `on_leave` and `on_close`
        self.closed = False
        self.runner = Runner(self)
        self.errands = Errands(self)

    def open(self, hub: Hub, name: str, kind: str, *, every_beat: bool) -> None:
        if self.runner.hub is not None:
            raise ValueError("a room factory must make a new Room each time")
        if self.room.flush_interval is None:
            self.room.flush_interval = hub.flush_interval
        interval = checks.interval("flush_interval", self.room.flush_interval)
        if self.room.max_sessions is not None:
            checks.number("max_sessions", self.room.max_sessions)
        self.hub, self.name, self.kind, self.key = hub, name, kind, _names.key(name)
        self.outbox = Outbox(hub.tally)
        self.runner.timers_held = self.key != _names.LOBBY
        self.runner.open(hub, interval, every_beat=every_beat)

    def run(self, fn: Callable[..., object], args: tuple[Any, ...], session: Session | None = None) -> object:
        """Call the game's code. Returns `FAILED` if it raised."""
        try:
            result = self.runner.timed(fn, args)
            if result is not None:
                checks.plain_result("a room's job", result)
        except FATAL:
            raise
        except BaseException as error:
            self.report(error, fn, session)
            if session is not None:
                session.send(INTERNAL_ERROR.line)
            return FAILED
        return result

    def report(self, error: BaseException, fn: object, session: Session | None = None, **names: Any) -> None:
        if self.runner.hub is None:
            raise error
        self.hub.report(error, self.name, fn, session, **names)

    def broadcast(self, message: Message, skip: Session | None) -> None:
        skipped = self.members.get(skip) if skip else None
        for audience in self.audiences:
            audience.broadcast(message, skipped.occupant if skipped and skipped.audience is audience else None)
            self.runner.want_flush()

    # Seats

    def reserve(self, occupant: Occupant, session_id: int, name: str, data: Data) -> Answer[Seat | Problem]:
        answer: Answer[Seat | Problem] = Answer()
        self.runner.post(self._admit, LocalSeat(self, occupant, session_id, name, data), answer)
        self.runner.hurry()
        return answer

    def _admit(self, seat: LocalSeat, answer: Answer[Seat | Problem]) -> None:
        refusal = self._refusal(seat)
        if refusal is None:
            self.seats[seat] = None
        else:
            seat.discard()
            self.vacate(seat)
        self.hub.later(answer.give, refusal or seat)

    def _refusal(self, seat: LocalSeat) -> Problem | None:
        if self.closing:
            return ROOM_GONE
        limit = self.room.max_sessions
        if limit is not None and len(self.seats) >= limit and self.key != _names.LOBBY:
            return Problem("room_full", f"{self.name} is full at {limit}; try another room")
        verdict = self.run(self._ask_to_admit, (seat.session,), seat.session)
        if verdict is FAILED:
            return INTERNAL_ERROR
        if verdict is not None:
            return Problem("refused", str(verdict))
        return ROOM_GONE if self.closing else None

    def _ask_to_admit(self, session: Session) -> str | None:
        verdict = self.room.on_admit(session)
        if verdict is not None and not isinstance(verdict, str):
            checks.plain_result("on_admit", verdict)
            raise TypeError(f"on_admit must return a reason to refuse or None, not {verdict!r}")
        return verdict

    def add_member(self, seat: LocalSeat) -> None:
        self.runner.timers_held = False
        self.members[seat.session] = seat
        self.audiences[seat.audience] = self.audiences.get(seat.audience, 0) + 1
        seat.audience.add(seat.occupant)

    def remove_member(self, seat: LocalSeat) -> None:
        del self.members[seat.session]
        self.audiences[seat.audience] -= 1
        if not self.audiences[seat.audience]:
            del self.audiences[seat.audience]
        seat.audience.remove(seat.occupant)

    def vacate(self, seat: LocalSeat) -> None:
        self.seats.pop(seat, None)
        if not self.seats and self.key != _names.LOBBY:
            self.end("")

    # Closing

    def close(self, reason: str) -> None:
        if self.key == _names.LOBBY:
            raise RuntimeError("the lobby can't be closed; kick or move its members instead")
        notice = f"* Room {self.name} closed: {reason}" if reason else f"* Room {self.name} closed."
        if self.runner.running:
            self.end(notice)
        else:
            self.runner.post(self.end, notice)

    def end(self, notice: str) -> None:
        """Run no more of the game's jobs, and close as soon as the running one returns."""
        if not self.closing:
            self.closing = True
            self.runner.follow_up(self._finish, notice)
            self.runner.timer.clear()
            self.runner.book()

    def _finish(self, notice: str) -> None:
        for seat in list(self.members.values()):
            seat.stand_up()
        for seat in list(self.seats):
            seat.evict(LeaveReason.CLOSED, notice)
        self.run(self.room.on_close, ())
        self.closed = True
        self.runner.timer.close()
        self.runner.finish()
        self.hub.forget_room(self)
