"""Makes an ASGI WebSocket look like the event loop's transport of a socket, which is what a `Connection` drives.

A connection deals in frames, and ASGI in messages, so each is turned into the other here. Two tasks do the waiting: one
receives while reading isn't paused, and one sends what has been written.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, MutableMapping
from contextvars import Context
from functools import lru_cache, partial
from typing import Any, TypeAlias

from websockets.frames import BINARY, CLOSE, TEXT, Close, CloseCode, Frame

from jobserver.server._connection import Connection
from jobserver.timer import Job, Timer
from jobserver.wire import split_frames

Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]

SEND_BUFFER = 64 * 1024  # like the kernel's: this much may be written in one turn, and the peer is not yet behind
MESSAGES_PER_TURN = 64  # `receive` doesn't yield while the host has more
# A host that stops cuts its WebSockets first, and only then ends the lifespan. A cut is kept from the connection for
# this long, so that its player is shut down with the server, and not dropped just before.
HOST_SHUTDOWN_SECONDS = 5.0


class AsgiSocket:
    def __init__(self, connection: Connection, receive: Receive, send: Send, timer: Timer, context: Context) -> None:
        """The connection is called in `context`, and the host in the request's own."""
        self.connection, self._receive, self._send = connection, receive, send
        self._timer, self._call = timer, context.run
        self._unsent: deque[bytes] = deque()
        self._unsent_size = self._high_water = 0
        self._is_sending = self._is_behind = self._is_closing = False
        self._takes_output = True
        self._may_read, self._has_output = asyncio.Event(), asyncio.Event()
        self._may_read.set()
        self._tasks: tuple[asyncio.Task[None], ...] = ()
        self._late_loss: Job | None = None

    async def run(self) -> None:
        """Until either side has closed."""
        reader, writer = asyncio.create_task(self._read()), asyncio.create_task(self._write())
        self._tasks = reader, writer
        try:
            done, _ = await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
            if errors := [error for task in done if not task.cancelled() and (error := task.exception())]:
                self._is_closing = True
                raise errors[0]
        finally:
            reader.cancel()
            writer.cancel()
            self._drop_output()
            lose = partial(self.connection.connection_lost, None)
            if self._is_closing:
                self._call(lose)
            else:  # the host has cancelled this, or has said that it is restarting
                self._late_loss = self._call(self._timer.after, HOST_SHUTDOWN_SECONDS, lose)

    async def _read(self) -> None:
        while True:
            for _ in range(MESSAGES_PER_TURN):
                await self._may_read.wait()
                message = await self._receive()
                if message["type"] == "websocket.disconnect":
                    self._is_closing |= message.get("code") != CloseCode.SERVICE_RESTART
                    return
                text = message.get("text")
                frame = Frame(BINARY, message["bytes"]) if text is None else Frame(TEXT, text.encode())
                self._call(self.connection.data_received, frame.serialize(mask=True))
            await asyncio.sleep(0)

    async def _write(self) -> None:
        while self._unsent or not self._is_closing:
            if not self._unsent:
                self._has_output.clear()
                await self._has_output.wait()
                continue
            try:
                await self._send_next()
            except (OSError, RuntimeError):  # how hosts say that the peer has gone; its input is still to be read
                self._drop_output()
                self._may_read.set()

    async def _send_next(self) -> None:
        data, self._is_sending = self._unsent[0], True
        for message in _shared_messages(data) if len(data) <= SEND_BUFFER else _messages(data):
            await self._send(dict(message))  # a middleware may change it
        self._is_sending = False
        if self._takes_output:
            self._unsent_size -= len(self._unsent.popleft())
            if self._is_behind and not self._unsent:
                self._is_behind = False
                self._call(self.connection.resume_writing)

    def _drop_output(self) -> None:
        self._takes_output, self._unsent_size = False, 0
        self._unsent.clear()

    # As a transport

    def write(self, data: bytes) -> None:
        if not self._takes_output:
            return
        self._unsent.append(data)
        self._unsent_size += len(data)
        self._has_output.set()
        # Only a `send` that is waiting lets other code run, and so get here.
        if self._unsent_size > (self._high_water if self._is_sending else SEND_BUFFER) and not self._is_behind:
            self._is_behind = True
            self.connection.pause_writing()

    def set_write_buffer_limits(self, high: int) -> None:
        self._high_water = high

    def get_write_buffer_size(self) -> int:
        return self._unsent_size

    def get_extra_info(self, name: str) -> None:
        """The socket itself is the host's."""

    def pause_reading(self) -> None:
        if self._takes_output:  # else little more can come, and a host that is stopping waits until that is taken
            self._may_read.clear()

    def resume_reading(self) -> None:
        self._may_read.set()

    def can_write_eof(self) -> bool:
        return True

    def write_eof(self) -> None:
        self.close()

    def is_closing(self) -> bool:
        return self._is_closing

    def close(self) -> None:
        self._is_closing = True
        self._has_output.set()
        if not self._takes_output:
            self.abort()

    def abort(self) -> None:
        self._is_closing = True
        self._drop_output()
        for task in self._tasks:
            task.cancel()
        if self._late_loss is not None:
            self._late_loss.reschedule(0)
            self._late_loss = None


def _messages(data: bytes) -> list[Message]:
    messages: list[Message] = []
    for opcode, payload in split_frames(data):
        if opcode == CLOSE:
            close = Close.parse(payload)
            messages.append({"type": "websocket.close", "code": int(close.code), "reason": close.reason})
        elif opcode == TEXT:
            messages.append({"type": "websocket.send", "text": payload.decode()})
        else:
            messages.append({"type": "websocket.send", "bytes": payload})
    return messages


_shared_messages = lru_cache(maxsize=16)(_messages)  # a broadcast is the same bytes for everyone in its room
