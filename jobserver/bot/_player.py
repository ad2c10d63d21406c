"""One of the bot's clients, over one connection after another."""

from __future__ import annotations

import asyncio
import re
from time import monotonic
from typing import Any

from jobserver.bot._dialects import Read
from jobserver.bot._ledger import Batch, BotRoom, Reader

MISMATCH = "do --port, --packets, --websocket and --tls match the server?"


class Player:
    def __init__(self, room: BotRoom, reader: Reader, *, wants_token: bool) -> None:
        self.room, self._reader, self._wants_token = room, reader, wants_token
        self._token = ""
        self._received = 0
        self._sent: list[bytes] = []  # since its token
        self.transport: Any = None  # once it has joined or resumed
        self.resumes = 0

    @property
    def connected(self) -> bool:
        return self.transport is not None and not self.transport.is_closing()

    def send(self, text: str) -> None:
        data = self.room.dialect.encode(text)
        if self._token:
            self._sent.append(data)
        if self.connected:
            self.transport.write(data)

    def first_lines(self) -> list[str]:
        if self._token:
            return [f"/resume {self._token} {self._received}"]
        return [f"/join {self.room.name}", *["/resume"] * self._wants_token]

    def begins_with(self, message: str, transport: Any) -> bool:
        """Whether this message ends a connection's opening."""
        if self._token and message.startswith("* Resumed "):
            self.resumes += 1
            transport.write(b"".join(self._sent[int(message.split()[2]) :]))
        elif self._wants_token and message.startswith("* Resume "):
            self._token = message.split()[2]
        elif self._wants_token or f"* You joined {self.room.name}." not in message:
            return False
        self.transport = transport
        return True

    def take(self, read: Read, batch: Batch) -> None:
        self._received += len(read.messages)
        if batch.numbers:
            self.room.ledger.record(self._reader, batch, monotonic())


class Connection(asyncio.Protocol):
    def __init__(self, player: Player, request: bytes) -> None:
        self._player, self._room, self._request = player, player.room, request
        self._rest = b""
        self.opened: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()  # or why not

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        transport.write(self._request or self._first_lines())

    def data_received(self, data: bytes) -> None:
        if self._rest:
            data = self._rest + data
        if self.opened.done():
            read, batch = self._room.parse(data)
            self._rest = read.rest
            self._player.take(read, batch)
            if read.answer:
                self._transport.write(read.answer)
        elif self._request:
            self._read_response(data)
        else:
            self._open(self._room.dialect.split(data))

    def connection_lost(self, exc: Exception | None) -> None:
        self._fail(f"the server closed the connection; {MISMATCH}")

    def _first_lines(self) -> bytes:
        return b"".join(map(self._room.dialect.encode, self._player.first_lines()))

    def _read_response(self, data: bytes) -> None:
        head, end, rest = data.partition(b"\r\n\r\n")
        if not end:
            self._rest = data
        elif not head.startswith(b"HTTP/1.1 101"):
            self._fail(f"the server said {head.splitlines()[0].decode(errors='replace')!r}")
        else:
            self._request = self._rest = b""
            self._transport.write(self._first_lines())
            self.data_received(rest)

    def _open(self, read: Read) -> None:
        self._rest = read.rest
        for at, message in enumerate(read.messages, 1):
            if self._player.begins_with(message, self._transport):
                self.opened.set_result(None)
                read = read._replace(messages=read.messages[at:])
                self._player.take(read, self._room.batch_of(read))
                return
            if error := re.search(r"^! .*", message, re.MULTILINE):
                self._fail(f"the server said {error[0].strip()!r}")
                return

    def _fail(self, why: str) -> None:
        if not self.opened.done():
            self.opened.set_result(why)
            self._transport.abort()
