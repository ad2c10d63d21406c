"""One of the bot's clients, and the room that it shares with others."""

from __future__ import annotations

import asyncio
import re
from collections import Counter
from time import monotonic
from typing import Any

from jobserver.bot._ledger import Batch, Ledger, Reader
from jobserver.wire import text_packet

CACHED_READS = 8


class BotRoom:
    """Its lines are `<name> <number>`. The name is random, so other bots' and people's lines don't match."""

    def __init__(self, name: str, members: int, latencies: Counter[int], *, packets: bool) -> None:
        self.name, self.packets = name, packets
        self.ledger = Ledger(members, latencies)
        self.players: list[Player] = []
        self._own_line = re.compile(rf"^(?:<[^>\n]*> )?{name} (\d{{1,12}})\r?$", re.MULTILINE | re.ASCII)
        self._reads: list[tuple[bytes, Batch, bytes]] = []  # the newest first

    def speak(self) -> None:
        """The next member sends the next line."""
        sent_at = self.ledger.sent_at
        number = len(sent_at)
        sent_at.append(monotonic())
        self.players[number % len(self.players)].send(f"{self.name} {number}")

    def parse(self, data: bytes) -> tuple[Batch, bytes]:
        """The bot's lines in these bytes, and the unfinished rest."""
        for known, batch, rest in self._reads:
            if known == data:
                return batch, rest
        text, rest = self.split(data)
        batch = Batch(list(map(int, self._own_line.findall(text))))
        self._reads.insert(0, (data, batch, rest))
        if len(self._reads) > CACHED_READS:
            self.ledger.count_latencies(self._reads.pop()[1])
        return batch, rest

    def split(self, data: bytes) -> tuple[str, bytes]:
        """The text of the whole lines or packets, and the rest."""
        if not self.packets:
            end = data.rfind(b"\n") + 1
            return data[:end].decode(errors="replace"), data[end:]
        lines, at = [], 0
        while at + 4 <= len(data) and at + (size := max(data[at] | data[at + 1] << 8, 4)) <= len(data):
            if data[at + 2 : at + 4] == b"\x02\x00":
                lines.append(data[at + 10 : at + size].decode("utf-16-le", "replace"))
            at += size
        return "\n".join(lines), data[at:]

    def finish(self) -> None:
        for _, batch, _ in self._reads:
            self.ledger.count_latencies(batch)


class Player(asyncio.Protocol):
    def __init__(self, room: BotRoom, reader: Reader) -> None:
        self._room, self._reader = room, reader
        self._rest = b""
        self._joining = True
        self.transport: Any = None
        self.joined: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()  # or why not

    @property
    def connected(self) -> bool:
        return self.transport is not None and not self.transport.is_closing()

    def send(self, text: str) -> None:
        if self.connected:
            self.transport.write(text_packet(text) if self._room.packets else f"{text}\n".encode())

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.send(f"/join {self._room.name}")

    def data_received(self, data: bytes) -> None:
        room = self._room
        if self._rest:
            data = self._rest + data
        if self._joining:
            text, self._rest = room.split(data)
            if f"* You joined {room.name}." in text:
                self._end_join(None)
            elif error := re.search(r"^! .*", text, re.MULTILINE):
                self._end_join(f"the server said {error[0].strip()!r}")
            return
        batch, self._rest = room.parse(data)
        if batch.numbers:
            room.ledger.record(self._reader, batch, monotonic())

    def connection_lost(self, exc: Exception | None) -> None:
        self._end_join("the server closed the connection; do --port, --packets and --tls match it?")

    def _end_join(self, failure: str | None) -> None:
        self._joining = False
        if not self.joined.done():
            self.joined.set_result(failure)
