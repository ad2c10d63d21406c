"""Lets a connection's input through to its listener, usually a client, one event at a time.

Input waits, as bytes, until there is one, while that is busy with a command or over its rate, and while the
valve is shut. Reading then stops, so at most one read's worth waits here, and the rest stays with the sender.
"""

from __future__ import annotations

from math import inf
from time import monotonic
from typing import Protocol

from jobserver.clients import Listener
from jobserver.server._valve import Valve
from jobserver.timer import Job, Timer
from jobserver.wire import Decoder, Event, Packet, Problem

TURN_SECONDS = 0.002  # then other clients get the loop
SHORTEST_WAIT = 0.01
_NEVER = -inf

# The events that a turn at a shut valve is good for. A room's members split the larger figure, so that a small room,
# whose lines cost little, keeps up while the busy ones are slowed.
SHARE_OF_A_CLIENT, SHARE_OF_A_ROOM = 2, 20


class Source(Protocol):
    def pause_reading(self) -> None: ...
    def resume_reading(self) -> None: ...
    def reply(self, data: bytes) -> None: ...

    def throttled(self, listener: Listener, trial_left: float) -> None: ...


class Intake:
    __slots__ = (
        *("_deferred", "_pumping", "_retry", "_share", "_source", "_timer", "_valve"),
        *("decoder", "held", "listener", "paused", "trial_ends"),
    )

    def __init__(self, source: Source, decoder: Decoder, timer: Timer, valve: Valve | None = None) -> None:
        """With no valve, as in a `Sim`, it never waits for other work."""
        self._source, self.decoder, self._timer, self._valve = source, decoder, timer, valve
        self.listener: Listener | None = None
        self._retry: Job | None = None
        self._share = 0
        self.trial_ends = _NEVER  # see `Debts`
        self._deferred: Event | None = None  # until then
        self.held = False  # until `_retry` comes, or its turn at the valve
        self._pumping = self.paused = False

    def receive(self, data: bytes) -> None:
        listener, valve, now = self.listener, self._valve, monotonic()
        # Most reads are one plain line from a client that isn't being held back.
        free = listener and not listener.busy and not self.held and (valve is None or now < valve.open_until)
        if listener and free and (line := self.decoder.plain_line(data)):
            wait = allowance.spend(now, 1, len(data)) if (allowance := listener.allowance) else 0.0
            listener.handle(line) if wait <= 0.0 else self._overdraw(listener, line, wait)
            return
        self.decoder.feed(data)
        if not self.pump() and not self.paused and self.decoder.waiting:
            self.paused = True
            self._source.pause_reading()

    def switch(self, listener: Listener) -> None:
        """What a session owes for its rate goes with it, or each new connection would bring it a free line."""
        self.listener = listener
        if not self.held and (wait := _owed(listener)) > 0.0:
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
        self.listener = self._deferred = None
        self.decoder.discard()
        if self._retry is not None:
            self._retry.cancel()

    def _let_through(self) -> bool:
        decoder, valve, turn_ends = self.decoder, self._valve, monotonic() + TURN_SECONDS
        has_passed_any = False
        while (listener := self.listener) is not None:  # each event may bring another
            if listener.ending or listener.busy:
                return listener.ending
            if (event := self._deferred) is not None:
                self._deferred = None
                self._pass(listener, event)
                if (wait := _owed(listener)) > 0.0:
                    return self._come_back(wait)
                continue
            now = monotonic()
            if valve and decoder.waiting and has_passed_any and now > turn_ends:
                return self._come_back(0.0)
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
            if wait > 0.0:
                return self._overdraw(listener, event, wait)
            self._pass(listener, event)
            has_passed_any = True
        return False

    def _pass(self, listener: Listener, event: Event) -> None:
        self._source.reply(event) if isinstance(event, bytes) else listener.handle(event)

    def _overdraw(self, listener: Listener, event: Event, wait: float) -> bool:
        """This event has used up the allowance, so the next one waits. On trial, this one waits for the end of that."""
        trial_left = self.trial_ends - monotonic()
        if trial_left > 0.0 or self.decoder.waiting:
            self._source.throttled(listener, trial_left)
        if trial_left > 0.0:
            self._deferred = event
            return self._come_back(trial_left)
        self._pass(listener, event)
        return self._come_back(max(wait, SHORTEST_WAIT))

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


def _owed(listener: Listener) -> float:
    return listener.allowance.spend(monotonic(), 0, 0) if listener.allowance else 0.0
