"""The half of a link that reads: it decodes bytes, and gives them to its receiver one event at a time.

Input waits here, as bytes, while the receiver is busy with a command or over its rate, and while the server is
overloaded. Reading goes on meanwhile, within a budget, so that it is known what came when, and a close loses nothing.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from math import inf
from time import monotonic
from typing import TypeAlias

from jobserver.rooms import TokenBucket
from jobserver.server._load_shedder import LoadShedder
from jobserver.sessions import Deadline, Link, Receiver
from jobserver.timer import Job, Timer
from jobserver.wire import Decoder, Event, Format, Heard, Packet, Problem, Text

TURN_SECONDS = 0.002  # then other clients get the loop
SHORTEST_WAIT = 0.01
MAX_AHEAD, MAX_TOTAL_AHEAD = 256 * 1024, 16 * 1024 * 1024  # bytes, for one connection and for all
READ_OVERHEAD = 128  # what keeping one read costs, besides its bytes
LATE_SECONDS = 1.0
TOO_FAST = Problem("too_fast", "your input is over this room's rate, and runs over a second late; send less often")

# The events that one turn is good for during an overload. A room's members split the larger figure, so that a small
# room, whose lines cost little, keeps up while the busy ones are slowed.
SHARE_OF_A_CLIENT, SHARE_OF_A_ROOM = 2, 20

_COUNTED = (str, Packet, Problem)  # the events that count as a line

# Takes tokens for lines and bytes at a time, and gives the seconds for which they must wait.
Spend: TypeAlias = Callable[[TokenBucket, float, int, int], float]


class ReadBudget:
    """What all of a server's readers may still take in ahead of their receivers."""

    def __init__(self) -> None:
        self.left = MAX_TOTAL_AHEAD


class Reader(Link):
    __slots__ = (
        *("_ahead", "_arrived", "_behind_since", "_budget", "_held", "_next", "_paused", "_queue", "_retry"),
        *("_running", "_share", "_shedder", "_timer", "_told", "decoder", "ended", "idle_deadline", "is_idle"),
        *("receiver", "spend"),
    )

    def __init__(
        self, decoder: Decoder, address: str, timer: Timer, budget: ReadBudget, shedder: LoadShedder | None = None
    ) -> None:
        """With no shedder, as in a `Sim`, it never waits for other work."""
        super().__init__(decoder.format, address)
        self.decoder, self._timer, self._budget, self._shedder = decoder, timer, budget, shedder
        self.receiver: Receiver | None = None
        self.spend: Spend = TokenBucket.spend
        self.idle_deadline: Deadline | None = None  # each read restarts it
        self.is_idle = True  # no input waits, except the start of a line or packet
        self._held = False  # until `_retry` comes, or its turn at the shedder
        self.ended = self._paused = self._running = False
        self._next: Event | None = None  # its tokens are taken, and it waits for `_retry`, or was put back
        self._retry: Job | None = None
        self._share = 0
        # Behind the decoder's bytes: later reads with their times, and the callbacks of `after_input`.
        self._queue: deque[tuple[float, bytes] | Callable[[], object]] | None = None
        self._ahead = 0  # the size of those reads
        self._arrived = 0.0  # when the decoder's bytes were read
        self._behind_since, self._told = inf, False

    def receive(self, data: bytes) -> None:
        if self.idle_deadline is not None and not self.decoder.is_keepalive(data):
            self.idle_deadline.restart()
        now = monotonic()
        if self.is_idle:
            self.is_idle, self._arrived = False, now
            self.decoder.feed(data)
            self._pass_on(now)
        else:
            self._count(len(data) + READ_OVERHEAD)
            self._enqueue((now, data))
            self.resume_input()
        if not (self.is_idle or self._paused):
            waits_at_shedder = self._held and self._retry is None
            if waits_at_shedder or self._ahead > MAX_AHEAD or self._budget.left < 0:
                self._paused = True
                self._pause_reading()

    def end_of_input(self) -> None:
        self.ended, self.is_idle = True, False
        self.resume_input()

    @property
    def has_input(self) -> bool:
        """Whether some waits that can still run."""
        return not (self.is_idle or self.receiver is None or self.receiver.ending)

    @property
    def is_waiting_for_us(self) -> bool:
        """If so, the client's silence is not its own doing."""
        return not self.is_idle or (self.receiver is not None and not self.receiver.takes_input)

    def ignore_rate(self) -> None:
        self.spend = lambda bucket, now, lines, size: 0.0
        if self._retry is not None and self._retry.cancel():
            self._go_on()

    def stop(self) -> None:
        """Drop the input that waits, and forget the receiver."""
        queue, self._queue, self.is_idle = self._queue, None, True
        self.receiver = self._next = None
        self.decoder.discard()
        self._count(-self._ahead)
        if self._retry is not None:
            self._retry.cancel()
        for item in queue or ():
            if callable(item):
                item()

    # As a link

    def use_format(self, format: Format) -> None:
        self.format = self.decoder.format = format

    def serve(self, receiver: Receiver) -> None:
        self.receiver = receiver

    def put_back(self, event: Heard) -> None:
        self._next = event

    def after_input(self, callback: Callable[[], object]) -> None:
        callback() if self.is_idle else self._enqueue(callback)

    def resume_input(self) -> None:
        if not (self._running or self._held or self.is_idle):
            self._pass_on(monotonic())

    def _pass_on(self, began: float) -> None:
        """Give the receiver all that it may have now."""
        decoder, shedder, now = self.decoder, self._shedder, began
        self._running = True
        try:
            while (receiver := self.receiver) and receiver.takes_input:  # each event may bring another receiver
                if (event := self._next) is not None:
                    self._next = None
                elif shedder and now > shedder.clear_until and decoder.data and self._is_shed(shedder, now):
                    return None
                elif (event := decoder.next()) is None:
                    if self._refill():
                        continue
                    return self._become_idle()
                elif receiver.bucket:
                    wait = self.spend(receiver.bucket, now, isinstance(event, _COUNTED), decoder.used)
                    if wait > 0.0:
                        return self._delay(receiver, event, now, wait)
                self.reply(event) if isinstance(event, bytes) else receiver.handle(event)
                if not (decoder.data or self._queue or self.ended or self._next):
                    return self._become_idle()
                if (now := monotonic()) > began + TURN_SECONDS and shedder:
                    return self._come_back(0.0)
        finally:
            self._running = False

    # What a subclass with a transport does

    def _pause_reading(self) -> None: ...

    def _resume_reading(self) -> None: ...

    def _throttled(self, receiver: Receiver) -> None:
        """The receiver's rate is holding an event back."""

    # Waiting

    def _is_shed(self, shedder: LoadShedder, now: float) -> bool:
        """During an overload it uses up its share, and then waits in line for the next."""
        if shedder.is_overloaded(now):
            if self._share:
                self._share -= 1
            else:
                self._held = True
                shedder.wait(self._take_turn)
        return self._held

    def _delay(self, receiver: Receiver, event: Event, now: float, wait: float) -> None:
        self._next, self._behind_since = event, min(self._behind_since, now)
        self._come_back(max(wait, SHORTEST_WAIT))
        self._throttled(receiver)
        if not self._told and now + wait - max(self._arrived, self._behind_since) >= LATE_SECONDS:
            self._told = True
            receiver.send_now(Text(TOO_FAST.line))

    def _come_back(self, delay: float) -> None:
        self._held, self._retry = True, self._timer.after(delay, self._go_on)

    def _take_turn(self) -> None:
        if self.receiver is not None:
            self._share = max(SHARE_OF_A_CLIENT, SHARE_OF_A_ROOM // self.receiver.neighbours)
            self._go_on()

    def _go_on(self) -> None:
        self._held, self._retry = False, None
        self.resume_input()

    # The bytes that wait

    def _refill(self) -> bool:
        """The decoder has run dry. False if there is nothing more."""
        if self._queue:
            if callable(item := self._queue.popleft()):
                item()
            else:
                self._arrived, data = item
                self._count(-len(data) - READ_OVERHEAD)
                self.decoder.feed(data)
            return True
        has_news, self.decoder.ended = self.ended and not self.decoder.ended, self.ended
        return has_news

    def _become_idle(self) -> None:
        self.is_idle, self._queue = True, None
        if self._paused:  # more may wait in the kernel, so it has not caught up
            self._paused = False
            self._resume_reading()
        else:
            self._behind_since, self._told = inf, False

    def _enqueue(self, item: tuple[float, bytes] | Callable[[], object]) -> None:
        if self._queue is None:  # an empty deque is large, beside the rest of a session
            self._queue = deque()
        self._queue.append(item)

    def _count(self, size: int) -> None:
        self._ahead += size
        self._budget.left -= size
