"""What each record does to a room: who is in it, which hook runs, and what comes out.

The core never asks what time it is, and does no I/O. The same records at the same times give the same output.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from itertools import islice
from math import inf
from typing import TYPE_CHECKING, Any

from jobserver.rooms import _calls, _data
from jobserver.rooms import _records as records
from jobserver.rooms._allowance import Allowance
from jobserver.rooms._jobs import FAILED, Jobs, attempt
from jobserver.rooms._life import CLOSED, CLOSING, NEW, OPEN, TRANSITIONS
from jobserver.rooms._matching import Matching
from jobserver.rooms._options import empty_micros, member_limits
from jobserver.rooms._records import INTERNAL_ERROR, ROOM_GONE, Act, Data, Input, LeaveReason, Output, Question, Said
from jobserver.rooms._session import LEAVING, MEMBER, RESERVED, STANDING, Session, Stay
from jobserver.timer import checks
from jobserver.wire import Problem, Text

if TYPE_CHECKING:
    from jobserver.rooms._room import Room

MAX_LISTED = 100


class Core:
    def __init__(self, room: Room, jobs: Jobs, post: Callable[[Input], None]) -> None:
        self.room, self.jobs, self.clock, self._post = room, jobs, jobs.clock, post
        self.state = NEW
        self.is_lobby = self.every_beat = False
        self.matching = Matching()
        self._admitting = False
        self._close_at: float | None = None  # while it is empty
        self.stays: dict[int, Stay] = {}  # the members' and those of joins under way, by seat
        self.members: dict[Session, Stay] = {}
        self.output: list[Output] = []
        self.unwritten = False  # something has been sent since the last `Write`
        self.before_shut: Callable[[], None] = _nothing  # the last moment at which it is whole

    def open(self, *, is_lobby: bool, every_beat: bool) -> None:
        """`every_beat` is whether the game has an `on_flush`."""
        self.is_lobby, self.every_beat = is_lobby, every_beat
        if is_lobby:
            self._change("visited")

    @property
    def ended(self) -> bool:
        return self.state is CLOSING or self.state is CLOSED

    @property
    def closed(self) -> bool:
        return self.state is CLOSED

    @property
    def is_deserted(self) -> bool:
        """Whether it keeps seats only for players who have no connection."""
        return not any(stay.session._connected for stay in self.stays.values()) and self._seats_taken() > 0

    def next_due(self) -> float:
        """When it next has something to do without a record."""
        if self.state is not OPEN:
            return inf
        return min(self.clock.next_due(), inf if self._close_at is None else self._close_at)

    def advance(self, until: float, deadline: float) -> bool:
        """Run some of the jobs that come before a record of that time. True once there are no more.

        `deadline` only decides how many calls that takes.
        """
        if self.jobs.waiting and self.clock.unfinished is None:
            self.jobs.run_waiting()
            return False
        if self.state is not OPEN:
            self.clock.jump(until)
            return True
        if self._close_at is None or until < self._close_at - 0.5:
            return self.jobs.run_timers(until, deadline)
        if self.jobs.run_timers(self._close_at, deadline):
            self._end("")
        return False

    def apply(self, record: Input) -> None:
        match record:
            case records.Line() | records.GamePacket() | records.Who() | records.Help() | records.Echo():
                self._hear(record)
            case records.Flush() | records.CatchUp():
                self._end_turn(record)
            case records.Admit() | records.Enter() | records.Settle() | records.Leave():
                self._reply(record)
            case records.Call() | records.Hold() | records.Recall():
                self._reply(record)
            case records.Rename() | records.Dropped() | records.Returned():
                self._take_news(record)
            case records.SpawnDone(spawn, task):
                if spawn.then is not None and not self.ended:
                    self.jobs.run(spawn.then, (task,))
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
            case records.TimerChanged() | records.Away() | records.Deliver():  # the last two are for saved rooms
                pass
            case _:
                self.act(record)

    def act(self, record: Act) -> None:
        """What the game does: at once inside one of this room's jobs, and otherwise in its turn."""
        if not self.clock.running:
            self._post(record)
            return
        if self.jobs.tap is not None:
            self.jobs.tap.note_act(record)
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
            case records.Matching():
                self._set_matching(record.wanted)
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
        if (stay := self._member(record.seat)) is None:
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

    def _take_news(self, record: records.News) -> None:
        if (stay := self.stays.get(record.seat)) is None:
            return
        session, room = stay.session, self.room
        match record:
            case records.Rename() if record.name != session._name:
                old_name, session._name = session._name, record.name
                self._announce(room.on_name_changed, stay, old_name)
            case records.Dropped():
                session._connected = False
                self._announce(room.on_connection_lost, stay)
            case records.Returned():
                session._connected, session._address = True, record.address
                self._announce(room.on_connection_restored, stay, record.fresh)

    def _announce(self, hook: Callable[..., object], stay: Stay, *args: object) -> None:
        if stay.presence is MEMBER and not self.ended:
            self.jobs.run(hook, (stay.session, *args), stay.session)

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
        if isinstance(record, records.Call):
            return self._call(record)
        if isinstance(record, records.Hold) or (stay := self.stays.get(record.seat)) is None:
            return ROOM_GONE
        match record:
            case records.Enter():
                return self._enter(stay, record)
            case records.Settle():
                return _data.travelling_copy(stay.session.data)[0]
            case records.Leave():
                return self._depart(stay, LeaveReason(record.reason))
        return None

    def _call(self, record: records.Call) -> _calls.Ending | Problem:
        if self.ended:
            return ROOM_GONE
        if (method := _calls.find_method(self.room, record.method)) is None:
            return _calls.Ending.of_failure(_calls.no_such_method(type(self.room), record.method))
        return self._run_call(method, record)

    def _run_call(self, method: Callable[..., object], record: records.Call) -> _calls.Ending:
        self._change("visited")
        # A second copy, so that the method can't change the record that it was called by.
        return _calls.run_method(self.jobs, method, _calls.copy_arguments(record.args))

    # Coming and going

    def _admit(self, record: records.Admit) -> tuple[float, float | None] | Problem:
        if self.ended:
            return ROOM_GONE
        limit = self.room.max_sessions
        is_first = self.state is NEW and not self.stays
        if record.matched and not (is_first or self.matching.has_seat(self._seats_taken(), limit)):
            self.matching.tell_again()
            return records.NOT_MATCHING
        if limit is not None and not self.is_lobby and len(self.stays) >= checks.number("max_sessions", limit):
            return Problem("room_full", f"{self.jobs.room_name} is full at {limit}; try another room")
        limits = member_limits(self.room)
        stay, self._admitting = Stay(self, record), True
        verdict = self.jobs.run(_checking_verdict(self.room.on_admit), (stay.session,), stay.session)
        self._admitting = False
        if verdict is None and not self.ended:
            self.stays[stay.seat], self._close_at = stay, None
            return limits
        stay.end()
        return (
            INTERNAL_ERROR if verdict is FAILED else ROOM_GONE if verdict is None else Problem("refused", f"{verdict}")
        )

    def _enter(self, stay: Stay, record: records.Enter) -> None:
        session, arrived_with, stay.arrived_with = stay.session, stay.arrived_with, None
        session._name = record.name
        session._address, session._connected = record.address, record.connected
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
        if not record.connected:
            self._announce(self.room.on_connection_lost, stay)

    def _seats_taken(self) -> int:
        return len(self.stays)

    def _set_matching(self, wanted: bool) -> None:
        """Those who are on their way in go to another match, unless the game counts them as it admits them."""
        self.matching.wanted = wanted
        for stay in () if wanted or self._admitting else self.stays.values():
            if stay.matched and stay.presence is RESERVED:
                self.jobs.interrupt(partial(self._evict, stay, LeaveReason.CLOSED, ""))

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
        stay.end()
        del self.stays[stay.seat]
        self._notice_if_empty()
        return data

    def _evict(self, stay: Stay, reason: LeaveReason, notice: str) -> None:
        if stay.seat in self.stays:
            data = self._depart(stay, reason)
            if notice:
                self.output.append(last_line := records.Send(stay.seat, Text(notice)))
                if self.jobs.tap is not None:
                    self.jobs.tap.note_act(last_line)
            self.output.append(records.Evicted(stay.seat, reason, data))

    # The room's life

    def _change(self, event: str) -> bool:
        before, self.state = self.state, TRANSITIONS[event].get(self.state, self.state)
        return self.state is not before

    def _end_turn(self, record: records.Flush | records.CatchUp) -> None:
        self._notice_if_empty()
        if type(record) is records.Flush and self.every_beat and not self.ended:
            self.jobs.run(self.room.on_flush, ())
        if self.matching.applies and not self.ended:
            self.output += self.matching.news(self._seats_taken(), 0 if self.is_deserted else self.room.max_sessions)

    def _notice_if_empty(self) -> None:
        if self.stays or self.is_lobby or self._close_at is not None:
            return
        wait, error = attempt(self._time_to_stay) if self.state is OPEN else (0.0, None)
        if wait:
            self._close_at = self.clock.time + wait
        else:
            self._end("")
        if error is not None:
            self.jobs.report(error)

    def _time_to_stay(self) -> float:
        return empty_micros(self.room)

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
        self.before_shut()
        self._shut()

    def _shut(self) -> None:
        self._change("finished")
        self.clock.timer.close()
        self.output.append(records.Closed())


def _nothing() -> None:
    pass


def _checking_verdict(on_admit: Callable[[Session], object]) -> Callable[[Session], str | None]:
    @wraps(on_admit)  # so that logs name the game's function
    def ask(session: Session) -> str | None:
        verdict = on_admit(session)
        if verdict is not None and not isinstance(verdict, str):
            checks.plain_result("on_admit", verdict)
            raise TypeError(f"on_admit must return a reason to refuse or None, not {verdict!r}")
        return verdict

    return ask


def listing(title: str, entries: list[str], total: int) -> str:
    more = f", and {total - len(entries)} more" if total > len(entries) else ""
    return f"* {title}: {', '.join(entries)}{more}"


def closed_error(room_name: str) -> RuntimeError:
    return RuntimeError(f"room {room_name} has closed")
