"""Carries a connection on one node to its session on another. A session never moves, so its token stays good.

    connection <-> Relay <-> Peer <-> Peer <-> FarLink <-> tether or client

Decoded input goes up, and encoded output comes down. The connection's own node does the rest: limits, pings, closing.
The session's rate is enforced at both ends, as a new connection comes with a new allowance.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any, NamedTuple, TypeAlias

from jobserver.clients import Answer, Caller, Claim, Link, Listener
from jobserver.rooms import Allowance
from jobserver.timer import Job, Timer
from jobserver.wire import Format, Heard, Packet, Problem, Signal, format_named

EVENTS_PER_RECEIPT = 32


# Up, to the session


class Ask(NamedTuple):
    claim: list[Any]
    format: str
    address: str
    resumable: bool


class Hear(NamedTuple):
    kind: str
    fields: list[Any]
    wants_receipt: bool


class Lost(NamedTuple):
    pass


class Back(NamedTuple):
    address: str


# Down, to the connection


class Verdict(NamedTuple):
    problem: list[Any] | None


class Out(NamedTuple):
    data: bytes
    is_flush: bool


class Receipt(NamedTuple):
    pass


class Reformat(NamedTuple):
    format: str


class Untie(NamedTuple):
    pass


class Cut(NamedTuple):
    cause: str


class Shut(NamedTuple):
    cause: str


Up: TypeAlias = Ask | Hear | Lost | Back
Down: TypeAlias = Verdict | Out | Receipt | Reformat | Untie | Cut | Shut

_EVENTS: dict[str, Callable[..., Heard]] = {"str": str, "Packet": Packet, "Problem": Problem, "Signal": Signal}


class Relay:
    """The connection's listener."""

    ending = False
    neighbours = 10  # a guess, for a node that is overloaded
    log_fields: Mapping[str, object] = {}

    def __init__(self, claim: Claim, caller: Caller, send: Callable[[Up], None], on_end: Callable[[], object]) -> None:
        self._caller, self._send, self._on_end = caller, send, on_end
        self._link: Link | None = None
        self.allowance: Allowance | None = caller.allowance
        self.answer: Answer[Problem | None] = Answer()
        self.busy, self._heard = False, 0
        send(Ask(list(claim), caller.link.format.name, caller.link.address, caller.link.resumable))

    def handle(self, event: Heard) -> None:
        if event is Signal.SKIPPED:
            return
        self._heard += 1
        # A command may change how the next bytes are to be read, and after an end there is nothing to read.
        is_plain = event[0] != "/" if isinstance(event, str) else isinstance(event, Packet)
        self.busy = not is_plain or self._heard % EVENTS_PER_RECEIPT == 0
        fields = [event.value] if isinstance(event, Signal) else [event] if isinstance(event, str) else list(event)
        self._send(Hear(type(event).__name__, fields, self.busy))

    def disconnected(self) -> None:
        self._send(Lost())

    def reconnected(self, address: str) -> None:
        self._send(Back(address))

    def receive(self, record: Down) -> None:
        if isinstance(record, Verdict):
            self._begin(Problem(*record.problem) if record.problem else None)
        elif self._link is not None:
            self._pass_on(record, self._link)

    def _pass_on(self, record: Down, link: Link) -> None:
        match record:
            case Out():
                try:
                    link.write(record.data) if record.is_flush else link.reply(record.data)
                except RuntimeError:
                    pass  # uvloop, for a connection that was reset a moment ago
            case Receipt():
                self.busy = False
                link.resume_input()
            case Reformat():
                link.use_format(format_named(record.format))
            case Untie():
                self._link = link.untied()
                self._link.serve(self)
            case Cut():
                link.cut(record.cause)
            case Shut():
                self._on_end()
                link.close(record.cause)

    def sever(self, problem: Problem) -> None:
        self._send(Lost())
        self.receive(Shut("dropped") if self.answer.given else Verdict(list(problem)))

    def _begin(self, problem: Problem | None) -> None:
        self._link = None if problem else self._caller.hand_over()
        if self._link is not None:
            self.busy = True  # until the session has had its say
            self._link.serve(self)
        else:
            self._on_end()
            if problem is None:
                self._send(Lost())
        self.answer.give(problem)


class FarLink:
    """The session's link, and before that the `Caller` who asks for it."""

    allowance = None

    def __init__(self, ask: Ask, timer: Timer, send: Callable[[Down], None], on_end: Callable[[], object]) -> None:
        self._timer, self._send, self._on_end = timer, send, on_end
        self._retry: Job | None = None
        self.format: Format = format_named(ask.format)
        self.address, self.resumable = ask.address, ask.resumable
        self._listener: Listener | None = None
        self._waiting: deque[Hear] = deque()
        self._owes_receipt = True
        self._owes_verdict = self._pumping = self._ended = self._down = False

    @property
    def link(self) -> Link:
        return self

    def hand_over(self) -> Link | None:
        # With the first output, and so behind the closing of the old link, which may free a place on that node.
        self._owes_verdict = True
        return None if self._ended else self

    def answered(self, problem: Problem | None) -> None:
        if problem is not None:
            self._end(Verdict(list(problem)))

    def receive(self, record: Up) -> None:
        match record:
            case Hear():
                self._waiting.append(record)
                self.resume_input()
            case Lost() if self.resumable:  # a tether there has counted what waits here, so that must still run
                self._lose()
            case Lost():
                self._waiting.clear()
                self._lose()
            case Back() if self._listener:
                self.address, self._down = record.address, False
                self._listener.reconnected(record.address)

    def sever(self) -> None:
        self._end(Shut("dropped"))
        self._lose()

    def _lose(self) -> None:
        if self._listener is None:
            self._end(Shut("dropped"))
        elif not self._down:
            self._down = True
            self._listener.disconnected()

    def _end(self, last: Down) -> None:
        if not self._ended:
            self._tell(last)
            self._ended = True
            self._waiting.clear()
            self._on_end()

    def _tell(self, record: Down) -> None:
        if self._ended:
            return
        if self._owes_verdict:
            self._owes_verdict = False
            self._send(Verdict(None))
        self._send(record)

    # As a link

    def write(self, data: bytes, /) -> None:
        self._tell(Out(data, True))

    def reply(self, data: bytes) -> None:
        self._tell(Out(data, False))

    def use_format(self, format: Format) -> None:
        self.format = format
        self._tell(Reformat(format.name))

    def serve(self, listener: Listener) -> None:
        self._listener = listener
        if self._down:
            listener.disconnected()

    def untied(self) -> Link:
        if self.resumable:
            self.resumable = False
            self._tell(Untie())
        return self

    def resume_input(self) -> None:
        if self._pumping or self._retry is not None:
            return
        self._pumping = True
        try:
            while (listener := self._listener) and not (listener.busy or listener.ending):
                if self._owes_receipt:
                    self._owes_receipt = False
                    self._tell(Receipt())
                if not self._waiting or self._must_wait(listener.allowance):
                    break
                kind, fields, self._owes_receipt = self._waiting.popleft()
                if listener.allowance:
                    listener.allowance.spend(monotonic(), 1, len(fields[-1]) if kind in ("str", "Packet") else 0)
                listener.handle(_EVENTS[kind](*fields))
        finally:
            self._pumping = False

    def _must_wait(self, allowance: Allowance | None) -> bool:
        if (wait := allowance.spend(monotonic(), 0, 0) if allowance else 0.0) > 0.0:
            self._retry = self._timer.after(wait, self._try_again)
        return wait > 0.0

    def _try_again(self) -> None:
        self._retry = None
        self.resume_input()

    def cut(self, cause: str) -> None:
        self._tell(Cut(cause))
        self._waiting.clear()
        self._lose()

    def close(self, cause: str) -> None:
        self._listener = None
        self._end(Shut(cause))
