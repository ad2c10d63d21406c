"""What each record does to a room: who is in it, which hook runs, and what comes out.

The core never asks what time it is, and does no I/O. The same records at the same times give the same output.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from jobserver.rooms import _data
from jobserver.rooms import _records as records
from jobserver.rooms._allowance import Allowance
from jobserver.rooms._jobs import FAILED, Jobs, attempt
from jobserver.rooms._records import INTERNAL_ERROR, ROOM_GONE, Act, Data, Input, LeaveReason, Output, Question, Said
from jobserver.rooms._session import Session
from jobserver.timer import checks
from jobserver.wire import Problem, Text

if TYPE_CHECKING:
    from jobserver.rooms._room import Room

MAX_LISTED = 100


class State(Enum):
    NEW = auto()  # its timers wait, so that its first member hears them
    OPEN = auto()
    CLOSING = auto()  # none of the game's jobs run any more, only `on_leave` and `on_close`
    CLOSED = auto()  # it still answers, to turn late records away


class Presence(Enum):
    """A stay only ever moves down this list."""

    RESERVED = auto()  # admitted, but still in its old room
    MEMBER = auto()
    STANDING = auto()  # no longer a member, and `on_leave` is yet to run
    LEAVING = auto()  # in `on_leave`, which may still send to it


NEW, OPEN, CLOSING, CLOSED = State
RESERVED, MEMBER, STANDING, LEAVING = Presence

# What each event does to a room's life. In a state that is not listed, it does nothing.
TRANSITIONS = {
    "visited": {NEW: OPEN},
    "ended": {NEW: CLOSING, OPEN: CLOSING},
    "finished": {CLOSING: CLOSED},
}


class Stay:
    """The room's side of a seat."""

    __slots__ = ("_core", "allowance", "arrived_with", "presence", "seat", "session")

    def __init__(self, core: Core, admit: records.Admit) -> None:
        self._core, self.seat, self.presence = core, admit.seat, RESERVED
        self.arrived_with: Data | None = admit.data
        self.allowance: Allowance | None = None
        self.session = Session(self, admit.session_id, admit.name, _data.Draft(_data.travelling_copy(admit.data)[0]))

    def act(self, record: Act) -> None:
        self._core.act(record)

    def afford(self, size: int) -> bool:
        if self.allowance is None:
            return True
        if affordable := self.allowance.afford(self._core.clock.now() / 1e6, size):
            self.act(records.Charge(self.seat, size))
        return affordable


class Core:
    def __init__(self, room: Room, jobs: Jobs, post: Callable[[Input], None]) -> None:
        self.room, self.jobs, self.clock, self._post = room, jobs, jobs.clock, post
        self.state = NEW
        self.is_lobby = self.every_beat = False
        self.stays: dict[int, Stay] = {}  # the members' and those of joins under way, by seat
        self.members: dict[Session, Stay] = {}
        self.output: list[Output] = []
        self.unwritten = False  # something has been sent since the last `Write`

    def open(self, *, is_lobby: bool, every_beat: bool) -> None:
        """`every_beat` is whether the game has an `on_flush`."""
        self.is_lobby, self.every_beat = is_lobby, every_beat
        if is_lobby:
            self._change("visited")

    @property
    def ended(self) -> bool:
        return self.state is CLOSING or self.state is CLOSED

    def advance(self, until: float, deadline: float) -> bool:
        """Run some of the jobs that come before a record of that time. True once there are no more."""
        if self.jobs.waiting:
            self.jobs.run_waiting()
            return False
        if self.state is OPEN:
            return self.jobs.run_timers(until, deadline)
        self.clock.jump(until)
        return True

    def apply(self, record: Input) -> None:
        match record:
            case records.Line() | records.GamePacket() | records.Who() | records.Help() | records.Echo():
                self._hear(record)
            case records.Flush() | records.CatchUp():
                self._end_turn(record)
            case records.Admit() | records.Enter() | records.Settle() | records.Leave():
                self._reply(record)
            case records.Rename():
                self._rename(record)
            case records.SpawnDone(then, task):
                if not self.ended:
                    self.jobs.run(then, (task,))
                elif not task.cancelled() and (error := task.exception()) is not None:
                    self.jobs.report(error)
            case records.Push():
                self._run_pushed(record)
            case records.Stop():
                self._end(record.notice)
            case records.Jump():
                self.clock.jump(record.time)
            case records.DateStep():
                self.clock.set_date(record.start)
            case records.TimerChanged():
                pass
            case _:
                self.act(record)

    def act(self, record: Act) -> None:
        """What the game does: at once inside one of this room's jobs, and otherwise in its turn."""
        if not self.clock.running:
            self._post(record)
            return
        match record:
            case records.Broadcast():
                if self.members:
                    self.output.append(record)
                    self.unwritten = True
            case records.Send():
                if (stay := self.stays.get(record.seat)) and (stay.presence is MEMBER or stay.presence is LEAVING):
                    self.output.append(record)
                    self.unwritten = True
            case records.Push():
                if not self.jobs.follow_up(partial(self._run_pushed, record)):
                    self._post(record)
            case records.Spawn() | records.Charge():
                self.output.append(record)
            case records.Close():
                self._end(record.notice)
            case records.Move() if self._member(record.seat):
                self.output.append(record)
            case records.Kick() if stay := self._member(record.seat):
                self._stand_up(stay)
                notice = Problem("kicked", record.reason or "the room has sent you away").line
                self.jobs.interrupt(partial(self._evict, stay, LeaveReason.KICKED, notice))

    def write(self) -> None:
        if self.unwritten:
            self.unwritten = False
            self.output.append(records.Write())

    # What members say

    def _member(self, seat: int) -> Stay | None:
        stay = self.stays.get(seat)
        return stay if stay is not None and stay.presence is MEMBER else None

    def _hear(self, record: Said) -> None:
        stay = self.stays.get(record.seat)
        if stay is None or stay.presence is not MEMBER:
            self.output.append(record)
            return
        session = stay.session
        match record:
            case records.Line():
                if stay.allowance is not None:
                    stay.allowance.spend(self.clock.time / 1e6, 1, len(record.text))
                self.jobs.run(self.room.on_message, (session, record.text), session)
            case records.GamePacket():
                if stay.allowance is not None:
                    stay.allowance.spend(self.clock.time / 1e6, 1, len(record.payload))
                self.jobs.run(self.room.on_packet, (session, record.packet_id, record.payload), session)
            case records.Who():
                entries = [f"{member.name}#{member.id}" for member in islice(self.members, MAX_LISTED)]
                session.send(listing(f"{len(self.members)} in {self.jobs.room_name}", entries, len(self.members)))
            case records.Help():
                for line in f"{record.commands}\n{self.room.help or ''}".splitlines():
                    session.send(f"* {line}")
            case records.Echo():
                self.output.append(records.Send(record.seat, Text(record.text), record.at_once))
                self.unwritten |= not record.at_once

    def _rename(self, record: records.Rename) -> None:
        if stay := self.stays.get(record.seat):
            stay.session._name = record.name

    def _run_pushed(self, record: records.Push) -> None:
        fn, args, result = record
        if result is None:
            if not self.ended:
                self.jobs.run(fn, args)
        elif result.set_running_or_notify_cancel():
            outcome = (None, closed_error(self.jobs.room_name)) if self.ended else self.jobs.call(fn, args)
            self.output.append(records.Outcome(result, *outcome))

    # Questions

    def _reply(self, record: Question) -> None:
        """The one place that answers, so that not even a fault leaves anyone waiting."""
        value, error = attempt(self._answer, record)
        problem = INTERNAL_ERROR if error is not None else value if isinstance(value, Problem) else None
        self.output.append(records.Reply(record.question, None if problem else value, problem))
        if error is not None:
            self.jobs.report(error)

    def _answer(self, record: Question) -> Any:
        if isinstance(record, records.Admit):
            return self._admit(record)
        if (stay := self.stays.get(record.seat)) is None:
            return ROOM_GONE
        match record:
            case records.Enter():
                return self._enter(stay, record)
            case records.Settle():
                return _data.travelling_copy(stay.session.data)[0]
            case records.Leave():
                return self._depart(stay, LeaveReason(record.reason))

    # Coming and going

    def _admit(self, record: records.Admit) -> Problem | None:
        if self.ended:
            return ROOM_GONE
        limit = self.room.max_sessions
        if limit is not None and not self.is_lobby and len(self.stays) >= checks.number("max_sessions", limit):
            return Problem("room_full", f"{self.jobs.room_name} is full at {limit}; try another room")
        stay = Stay(self, record)
        verdict = self.jobs.run(self._ask_to_admit, (stay.session,), stay.session)
        if verdict is None and not self.ended:
            self.stays[stay.seat] = stay
            return None
        stay.session._seat = None
        return (
            INTERNAL_ERROR if verdict is FAILED else ROOM_GONE if verdict is None else Problem("refused", f"{verdict}")
        )

    def _ask_to_admit(self, session: Session) -> str | None:
        verdict = self.room.on_admit(session)
        if verdict is not None and not isinstance(verdict, str):
            checks.plain_result("on_admit", verdict)
            raise TypeError(f"on_admit must return a reason to refuse or None, not {verdict!r}")
        return verdict

    def _enter(self, stay: Stay, record: records.Enter) -> None:
        session, arrived_with, stay.arrived_with = stay.session, stay.arrived_with, None
        session._name = record.name
        session.data = _data.merged(arrived_with or {}, session.data, _data.travelling_copy(record.data)[0])
        if record.balance is not None:
            stay.allowance = Allowance.from_balance(self.clock.time / 1e6, record.balance)
        if record.greeting:
            self.output.append(records.Send(stay.seat, Text(record.greeting)))
        stay.presence = MEMBER
        self.members[session] = stay
        self.output.append(records.Entered(stay.seat))
        self._change("visited")
        self.jobs.run(self.room.on_join, (session,), session)

    def _stand_up(self, stay: Stay) -> None:
        if stay.presence is MEMBER:
            stay.presence = STANDING
            del self.members[stay.session]
            self.output.append(records.Stood(stay.seat))

    def _depart(self, stay: Stay, reason: LeaveReason) -> Data | None:
        """End a stay. Gives the data that travels on, unless it never entered."""
        session, data = stay.session, None
        self._stand_up(stay)
        if stay.presence is STANDING:
            stay.presence = LEAVING
            self.jobs.run(self.room.on_leave, (session, reason), session)
            data, complaints = _data.travelling_copy(session.data)
            if complaints and reason in (LeaveReason.MOVED, LeaveReason.CLOSED):
                self.jobs.report(TypeError("; ".join(complaints)), None, session)
        session._seat = None
        del self.stays[stay.seat]
        if not self.stays and not self.is_lobby:
            self._end("")
        return data

    def _evict(self, stay: Stay, reason: LeaveReason, notice: str) -> None:
        if stay.seat in self.stays:
            data = self._depart(stay, reason)
            if notice:
                self.output.append(records.Send(stay.seat, Text(notice)))
            self.output.append(records.Evicted(stay.seat, reason, data))

    # The room's life

    def _change(self, event: str) -> bool:
        before, self.state = self.state, TRANSITIONS[event].get(self.state, self.state)
        return self.state is not before

    def _end_turn(self, record: records.Flush | records.CatchUp) -> None:
        if self.state is NEW and not self.stays:
            self._end("")
        if type(record) is records.Flush and self.every_beat and not self.ended:
            self.jobs.run(self.room.on_flush, ())

    def _end(self, notice: str) -> None:
        """Run no more of the game's jobs, and close as soon as the running one returns."""
        if self._change("ended"):
            self.jobs.close_with(partial(self._finish, notice))

    def _finish(self, notice: str) -> None:
        self.clock.end_scripts()
        for stay in list(self.members.values()):
            self._stand_up(stay)
        for stay in list(self.stays.values()):
            self._evict(stay, LeaveReason.CLOSED, notice)
        self.jobs.run(self.room.on_close, ())
        self._change("finished")
        self.clock.timer.close()
        self.output.append(records.Closed())


def listing(title: str, entries: list[str], total: int) -> str:
    more = f", and {total - len(entries)} more" if total > len(entries) else ""
    return f"* {title}: {', '.join(entries)}{more}"


def closed_error(room_name: str) -> RuntimeError:
    return RuntimeError(f"room {room_name} has closed")
