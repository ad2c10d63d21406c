"""One session's stay in a room of this process. Its methods queue jobs; the private ones are those jobs."""

from __future__ import annotations

from enum import Enum, auto
from itertools import islice
from typing import TYPE_CHECKING

from jobserver.rooms._answer import Answer
from jobserver.rooms._commands import HELP, MAX_LISTED, listing
from jobserver.rooms._data import plain_copy
from jobserver.rooms._roles import Data, LeaveReason, Occupant
from jobserver.rooms._session import Session
from jobserver.wire import Message, Problem, Text

if TYPE_CHECKING:
    from jobserver.rooms._host import RoomHost
    from jobserver.rooms._runner import Runner


class State(Enum):
    """A seat only ever moves down this list."""

    RESERVED = auto()  # admitted, but still in its old room
    MEMBER = auto()
    STANDING = auto()  # no longer a member, and `on_leave` is yet to run
    LEAVING = auto()  # in `on_leave`, which may still send to it
    GONE = auto()


class LocalSeat:
    __slots__ = ("_last_flush", "_travelling", "audience", "occupant", "place", "session", "state")

    def __init__(self, host: RoomHost, occupant: Occupant, session_id: int, name: str, data: Data) -> None:
        self.place = host
        self.occupant = occupant
        self.audience = occupant.audience_in(host)
        self.session = Session(self, session_id, name, plain_copy(data)[0])
        self.state = State.RESERVED
        self._travelling: Data | None = data  # the data it came with, and later the data it leaves with
        self._last_flush = 0  # the flush that will answer its latest line

    # What the client does

    @property
    def valid(self) -> bool:
        return self.state is not State.GONE

    @property
    def settled(self) -> bool:
        return self.place.runner.flushes_done >= self._last_flush

    def settle(self) -> Answer[Data]:
        answer: Answer[Data] = Answer()
        runner = self.place.runner

        def catch_up(_: None) -> None:  # timers that are due by now may yet change the data, or kick
            runner.post(lambda: self.place.hub.later(answer.give, self._snapshot()))
            runner.hurry()

        runner.flushed(self._last_flush).then(catch_up)
        return answer

    def enter(self, data: Data, greeting: str) -> Answer[None]:
        answer: Answer[None] = Answer()
        self.place.runner.post(self._enter, data, greeting, answer)
        self.place.runner.hurry()
        return answer

    def say(self, text: str) -> None:
        runner = self.place.runner
        self._last_flush = runner.flushes_begun + 1
        runner.post(self._say, text)

    def packet(self, packet_id: int, payload: bytes) -> None:
        self._unsettle().post(self._packet, packet_id, payload)

    def echo(self, text: str) -> None:
        self._unsettle().post(self._answer, text)

    def ask(self, question: str) -> None:
        self._unsettle().post(self._who if question == "who" else self._help)

    def rename(self, name: str) -> None:
        self.place.runner.post(setattr, self.session, "_name", name)
        self.place.runner.hurry()

    def leave(self, reason: LeaveReason) -> Answer[Data]:
        answer: Answer[Data] = Answer()
        self.place.runner.post(self._leave, reason, answer)
        if self.settled or self.place.closed:
            self.place.runner.hurry()
        return answer

    def _unsettle(self) -> Runner:
        runner = self.place.runner
        self._last_flush = runner.flushes_begun + 1
        return runner

    def _enter(self, data: Data, greeting: str, answer: Answer[None]) -> None:
        self.place.hub.later(answer.give, None)
        if self.state is not State.RESERVED:
            return
        # The old room's `on_leave` has had its turn at the data, and what `on_admit` wrote goes on top.
        before, self._travelling = self._travelling or {}, None
        admitted = self.session.data
        written = {k: v for k, v in admitted.items() if k not in before or before[k] != v}
        self.session.data = {k: v for k, v in data.items() if k in admitted or k not in before} | written
        if greeting:
            self.audience.send(self.occupant, Text(greeting))
        self.state = State.MEMBER
        self.place.add_member(self)
        self.place.run(self.place.room.on_join, (self.session,), self.session)

    def _say(self, text: str) -> None:
        host, session = self.place, self.session
        if session in host.members and not host.closing:
            host.run(host.room.on_message, (session, text), session)

    def _packet(self, packet_id: int, payload: bytes) -> None:
        if self.session in self.place.members and not self.place.closing:
            self.place.run(self.place.room.on_packet, (self.session, packet_id, payload), self.session)

    def _who(self) -> None:
        members = self.place.members
        entries = [f"{session.name}#{session.id}" for session in islice(members, MAX_LISTED)]
        self._answer(listing(f"{len(members)} in {self.place.name}", entries, len(members)))

    def _help(self) -> None:
        for line in (*HELP, *str(self.place.room.help or "").splitlines()):
            self._answer(f"* {line}")

    def _answer(self, text: str) -> None:
        """The client's own command is answered even if the room has closed on it meanwhile."""
        self.audience.send(self.occupant, Text(text))

    def _leave(self, reason: LeaveReason, answer: Answer[Data]) -> None:
        self._depart(reason)
        self.place.hub.later(answer.give, self._snapshot())

    def _snapshot(self) -> Data:
        return plain_copy(self.session.data if self._travelling is None else self._travelling)[0]

    # What the room does

    def send(self, message: Message) -> None:
        if self.state is State.MEMBER or self.state is State.LEAVING:
            self.audience.send(self.occupant, message)
            self.place.runner.want_flush()

    def kick(self, reason: str) -> None:
        runner = self.place.runner
        if not runner.running:
            runner.post(self.kick, reason)
        elif self.state is State.MEMBER:
            self.stand_up()
            runner.interrupt(
                self.evict, LeaveReason.KICKED, Problem("kicked", reason or "the room has sent you away").line
            )

    def move(self, target: str) -> None:
        runner = self.place.runner
        if not runner.running:
            runner.post(self.move, target)
        elif self.state is State.MEMBER:
            # The move waits for a write, so two rooms that pass a session back and forth can't spin.
            self._last_flush = max(self._last_flush, runner.flushes_done + 1)
            self.place.hub.later(self.occupant.moved, self, target)

    def stand_up(self) -> None:
        if self.state is State.MEMBER:
            self.state = State.STANDING
            self.place.remove_member(self)

    def evict(self, reason: LeaveReason, notice: str) -> None:
        if self.state is not State.GONE:
            entered = self.state is not State.RESERVED
            self._depart(reason)
            if notice:
                self.audience.send(self.occupant, Text(notice))
            self.place.hub.later(self.occupant.evicted, self, reason, self._snapshot() if entered else None)

    def discard(self) -> None:
        self.state = State.GONE
        self.session._seat = None

    def _depart(self, reason: LeaveReason) -> None:
        host = self.place
        self.stand_up()
        if self.state is State.STANDING:
            self.state = State.LEAVING
            host.run(host.room.on_leave, (self.session, reason), self.session)
            self._travelling, complaints = plain_copy(self.session.data)
            if complaints and reason in (LeaveReason.MOVED, LeaveReason.CLOSED):
                host.report(TypeError("; ".join(complaints)), None, self.session)
        self.discard()
        host.vacate(self)
