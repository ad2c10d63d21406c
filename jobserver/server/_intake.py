"""Lets a connection's input through to its client, one event at a time.

Input waits, as bytes, until there is a client, while that is busy with a command, and while it is over its rate.
Reading then stops, so at most one read's worth waits here, and the rest stays with the sender.
"""

from __future__ import annotations

from time import monotonic
from typing import Protocol

from jobserver.clients import Client
from jobserver.timer import Job, Timer
from jobserver.wire import Decoder, Packet, Problem

EVENTS_PER_TURN = 256  # then other clients get the loop
SHORTEST_WAIT = 0.01


class Source(Protocol):
    def pause_reading(self) -> None: ...
    def resume_reading(self) -> None: ...
    def reply(self, data: bytes) -> None: ...


class Intake:
    __slots__ = ("_pumping", "_retry", "_source", "_timer", "client", "decoder", "paused")

    def __init__(self, source: Source, decoder: Decoder, timer: Timer) -> None:
        self._source, self.decoder, self._timer = source, decoder, timer
        self.client: Client | None = None
        self._retry: Job | None = None
        self._pumping = self.paused = False

    def receive(self, data: bytes) -> None:
        client = self.client
        # Most reads are one plain line from a client that isn't being held back.
        if client and not client.procedures and self._retry is None and (line := self.decoder.plain_line(data)):
            wait = client.allowance.spend(monotonic(), 1, len(data)) if client.allowance else 0.0
            client.handle(line)
            if wait > 0.0:
                self._come_back(max(wait, SHORTEST_WAIT))
            return
        self.decoder.feed(data)
        if not self.pump() and not self.paused and self.decoder.waiting:
            self.paused = True
            self._source.pause_reading()

    def end_of_input(self) -> None:
        self.decoder.ended = True
        self.pump()

    def pump(self) -> bool:
        """Let through all that may pass. True if nothing more will."""
        if self._pumping or self._retry is not None or self.client is None:
            return False
        self._pumping = True
        try:
            return self._let_through(self.client)
        finally:
            self._pumping = False

    def stop(self) -> None:
        self.client = None
        if self._retry is not None:
            self._retry.cancel()

    def _let_through(self, client: Client) -> bool:
        decoder, allowance = self.decoder, client.allowance
        for _ in range(EVENTS_PER_TURN):
            if client.ending or client.procedures:
                return client.ending
            event = decoder.next()
            if event is None:
                if self.paused:
                    self.paused = False
                    self._source.resume_reading()
                return True
            is_line = isinstance(event, (str, Packet, Problem))
            wait = allowance.spend(monotonic(), is_line, decoder.used) if allowance else 0.0
            if isinstance(event, bytes):
                self._source.reply(event)
            else:
                client.handle(event)
            if wait > 0.0:
                return self._come_back(max(wait, SHORTEST_WAIT))
        return self._come_back(0.0)

    def _come_back(self, delay: float) -> bool:
        if self.client is None or self.client.ending:
            return True
        self._retry = self._timer.after(delay, self._resume)
        return False

    def _resume(self) -> None:
        self._retry = None
        self.pump()
