"""The sending side of a socket. It notices a client that is behind, and cuts off one that is too far behind."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jobserver.server._tls_queue import TlsQueue

if TYPE_CHECKING:
    from jobserver.server._backlog import Backlogs

HIGH_WATER = 1024  # unsent bytes from which a connection counts as behind


def _discard(data: bytes) -> None:
    """Stands in for `transport.write` while there is nobody to write to."""


class Outflow(asyncio.BaseProtocol):
    __slots__ = ("_backlogs", "_behind", "_replied", "_send", "_tls", "_transport", "write")

    def __init__(self, backlogs: Backlogs) -> None:
        self._backlogs, self._behind, self._replied = backlogs, False, 0
        self._transport: Any = None
        self._tls: TlsQueue | None = None
        self._send: Callable[[bytes], None] = _discard
        # While the client keeps up, this is the transport's own method, so a flush's write costs no check.
        self.write: Callable[[bytes], None] = _discard

    def connection_made(self, transport: Any) -> None:
        self._transport, self._tls = transport, None if transport.can_write_eof() else TlsQueue(transport)
        self.write = self._send = (self._tls or transport).write
        transport.set_write_buffer_limits(min(HIGH_WATER, self._backlogs.max_each))

    def pause_writing(self) -> None:
        self._behind, self._replied = True, 0
        if self._tls:
            self._tls.paused = True
        if self.write is not _discard:
            self.write = self._write_behind
        self._backlogs.update(self)

    def resume_writing(self) -> None:
        self._behind = False
        if self.write is not _discard:
            self.write = self._send
        self._backlogs.forget(self)
        if self._tls:
            self._tls.resume()

    def reply(self, data: bytes) -> None:
        if self.write is _discard or self._transport.is_closing():
            return
        try:
            # One large flush is no backlog yet, so a reply just after it must not cut the client off.
            if self._behind and self._replied <= self._backlogs.max_each:
                self._replied += len(data)
                self._send(data)
                self._backlogs.update(self)
            else:
                self.write(data)
        except RuntimeError:
            pass  # uvloop, for a TLS connection that was reset a moment ago

    def unsent(self) -> int:
        return int(self._transport.get_write_buffer_size()) + (len(self._tls.waiting) if self._tls else 0)

    def abort(self, cause: str) -> None:
        self._drop_output()
        if self._transport is not None:
            self._transport.abort()

    def _take_no_more(self) -> None:
        self.write = self._send = _discard

    def _drop_output(self) -> None:
        self._take_no_more()
        self._backlogs.forget(self)
        if self._tls:
            self._tls.waiting.clear()

    def _write_behind(self, data: bytes) -> None:
        if self.unsent() > self._backlogs.max_each:
            self.abort("backlog")
        else:
            self._send(data)
            self._backlogs.update(self)
