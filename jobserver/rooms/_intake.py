"""Lets a client's input through, one event at a time.

Input waits, as bytes, while a command is under way or the client is over its rate. Reading then stops, so at
most one read's worth waits here, and the rest stays with the sender.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from jobserver.rooms._allowance import Allowance
from jobserver.timer import Job
from jobserver.wire import Packet, Problem

if TYPE_CHECKING:
    from jobserver.rooms._client import Client

EVENTS_PER_TURN = 256  # then other clients get the loop
SHORTEST_WAIT = 0.01


class Intake:
    __slots__ = ("_client", "_pumping", "_retry", "allowance", "paused")

    def __init__(self, client: Client, allowance: Allowance | None) -> None:
        self._client = client
        self.allowance = allowance
        self._retry: Job | None = None
        self._pumping = self.paused = False

    def receive(self, data: bytes) -> None:
        client = self._client
        if client.ending:
            return
        # Most reads are one plain line from a client that isn't being held back.
        if self._retry is None and not client.busy and (line := client.decoder.plain_line(data)):
            wait = self.allowance.spend(1, len(data)) if self.allowance else 0.0
            client.handle(line)
            if wait > 0.0:
                self._come_back(max(wait, SHORTEST_WAIT))
            return
        client.decoder.feed(data)
        if not self.pump() and not self.paused and not client.ending and client.decoder.waiting:
            self.paused = True
            client.link.pause_reading()

    def end_of_input(self) -> None:
        self._client.decoder.ended = True
        self.pump()

    def pump(self) -> bool:
        """Let through all that may pass. True if that was everything."""
        if self._pumping or self._retry is not None:
            return False
        client, allowance = self._client, self.allowance
        decoder = client.decoder
        self._pumping = True
        try:
            for _ in range(EVENTS_PER_TURN):
                if client.busy or client.ending:
                    return False
                event = decoder.next()
                if event is None:
                    if self.paused:
                        self.paused = False
                        client.link.resume_reading()
                    return True
                is_line = isinstance(event, (str, Packet, Problem))
                wait = allowance.spend(is_line, decoder.used) if allowance else 0.0
                client.handle(event)
                if wait > 0.0:
                    return self._come_back(max(wait, SHORTEST_WAIT))
            return self._come_back(0.0)
        finally:
            self._pumping = False

    def stop(self) -> None:
        if self._retry is not None:
            self._retry.cancel()

    def _come_back(self, delay: float) -> bool:
        if not self._client.ending:
            self._retry = self._client.hub.timer.after(delay, self._resume)
        return False

    def _resume(self) -> None:
        self._retry = None
        self.pump()
