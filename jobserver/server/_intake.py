"""Lets a connection's input through to its listener, usually a client, one event at a time.

Input waits, as bytes, until there is one, while that is busy with a command or over its rate, and while the
valve is shut. Reading then stops, so at most one read's worth waits here, and the rest stays with the sender.
"""

from __future__ import annotations

from time import monotonic
from typing import Protocol

from jobserver.clients import Listener
from jobserver.server._valve import Valve
from jobserver.timer import Job, Timer
from jobserver.wire import Decoder, Packet, Problem

EVENTS_PER_TURN = 256  # then other clients get the loop
SHORTEST_WAIT = 0.01

# The events that a turn at a shut valve is good for. A room's members split the larger figure, so that a small room,
# whose lines cost little, keeps up while the busy ones are slowed.
SHARE_OF_A_CLIENT, SHARE_OF_A_ROOM = 2, 20


class Source(Protocol):
    def pause_reading(self) -> None: ...
    def resume_reading(self) -> None: ...
    def reply(self, data: bytes) -> None: ...


class Intake:
    __slots__ = ("_pumping", "_retry", "_share", "_source", "_timer", "_valve", "decoder", "held", "listener", "paused")

    def __init__(self, source: Source, decoder: Decoder, timer: Timer, valve: Valve | None = None) -> None:
        self._source, self.decoder, self._timer, self._valve = source, decoder, timer, valve
        self.listener: Listener | None = None
        self._retry: Job | None = None
        self._share = 0
        self.held = False  # until `_retry` comes, or its turn at the valve
        self._pumping = self.paused = False

    def receive(self, data: bytes) -> None:
        listener, valve, now = self.listener, self._valve, monotonic()
        # Most reads are one plain line from a client that isn't being held back.
        free = listener and not listener.busy and not self.held and (valve is None or now < valve.open_until)
        if listener and free and (line := self.decoder.plain_line(data)):
            wait = allowance.spend(now, 1, len(data)) if (allowance := listener.allowance) else 0.0
            listener.handle(line)
            if wait > 0.0:
                self._come_back(max(wait, SHORTEST_WAIT))
            return
        self.decoder.feed(data)
        if not self.pump() and not self.paused and self.decoder.waiting:
            self.paused = True
            self._source.pause_reading()

    def switch(self, listener: Listener) -> None:
        """What a session owes for its rate goes with it, or each new connection would bring it a free line."""
        self.listener = listener
        if listener.allowance and not self.held and (wait := listener.allowance.spend(monotonic(), 0, 0)) > 0.0:
            self._come_back(wait)

    def end_of_input(self) -> None:
        self.decoder.ended = True
        self.pump()

    def pump(self) -> bool:
        """Let through all that may pass. True if nothing more will."""
        if self._pumping or self.held:
            return False
        self._pumping = True
        try:
            return self._let_through()
        finally:
            self._pumping = False

    def stop(self) -> None:
        self.listener = None
        self.decoder.discard()
        if self._retry is not None:
            self._retry.cancel()

    def _let_through(self) -> bool:
        decoder, valve = self.decoder, self._valve
        for _ in range(EVENTS_PER_TURN):
            if (listener := self.listener) is None:  # each event may bring another
                return False
            if listener.ending or listener.busy:
                return listener.ending
            now = monotonic()
            if valve and decoder.waiting and valve.is_shut(now):
                if not self._share:
                    self.held = True
                    valve.wait(self._take_turn)
                    return False
                self._share -= 1
            event = decoder.next()
            if event is None:
                if self.paused:
                    self.paused = False
                    self._source.resume_reading()
                return True
            is_line = isinstance(event, (str, Packet, Problem))
            wait = allowance.spend(now, is_line, decoder.used) if (allowance := listener.allowance) else 0.0
            if isinstance(event, bytes):
                self._source.reply(event)
            else:
                listener.handle(event)
            if wait > 0.0:
                return self._come_back(max(wait, SHORTEST_WAIT))
        return self._come_back(0.0)

    def _come_back(self, delay: float) -> bool:
        if self.listener is None or self.listener.ending:
            return True
        if self._retry is not None:
            self._retry.cancel()
        self.held, self._retry = True, self._timer.after(delay, self._resume)
        return False

    def _take_turn(self) -> None:
        if self.listener is not None:
            self._share = max(SHARE_OF_A_CLIENT, SHARE_OF_A_ROOM // self.listener.neighbours)
            self._resume()

    def _resume(self) -> None:
        self.held, self._retry = False, None
        self.pump()
