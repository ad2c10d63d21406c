"""Output on its way into TLS.

Whenever the socket can take more, an event loop's TLS layer passes on all that it has, to a buffer beneath it whose
size can't be asked. A backlog would vanish there. So TLS is given a piece at a time, and the rest waits here.
"""

from __future__ import annotations

from typing import Any

PIECE = 32 * 1024


class TlsQueue:
    __slots__ = ("_holds", "_transport", "paused", "waiting")

    def __init__(self, transport: Any) -> None:
        self._transport, self.waiting, self.paused = transport, bytearray(), False
        self._holds = True

    def write(self, data: bytes) -> None:
        self.waiting += data
        self._pass_on()

    def resume(self) -> None:
        self.paused = False
        self._pass_on()

    def hold_nothing(self) -> None:
        """TLS is about to close, and takes nothing after that."""
        self._holds = False
        self._pass_on()

    def _pass_on(self) -> None:
        while self.waiting and not ((self.paused and self._holds) or self._transport.is_closing()):
            piece = self.waiting[: PIECE if self._holds else None]
            del self.waiting[: len(piece)]
            self._transport.write(piece)
