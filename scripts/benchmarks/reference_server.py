"""Servers to compare with, which check nothing: `reference_server floor|batched|unbatched`.

The floor is the least that Python on uvloop can do: split lines, join them per room, and write once per member
every 250 ms. The other two are the same on plain asyncio streams, with and without that batching.
"""

from __future__ import annotations

import asyncio
import sys
from typing import Any

import uvloop

from jobserver.server._limits import raise_descriptor_limit

INTERVAL = 0.25


class Room:
    def __init__(self) -> None:
        self.writes: list[Any] = []
        self.lines: list[bytes] = []
        self.loop = asyncio.get_running_loop()
        self.due = self.loop.time() + len(ROOMS) * 0.618 % 1 * INTERVAL
        self.flush()

    def flush(self) -> None:
        self.due += INTERVAL
        self.loop.call_at(self.due, self.flush)
        if self.lines:
            data = b"\n".join(self.lines) + b"\n"
            self.lines.clear()
            for write in self.writes:
                write(data)


ROOMS: dict[bytes, Room] = {}


def join(line: bytes, write: Any) -> Room:
    name = line.split()[1]
    room = ROOMS[name] = ROOMS.get(name) or Room()
    room.writes.append(write)
    write(b"* You joined %s.\n" % name)
    return room


class Floor(asyncio.Protocol):
    __slots__ = ("rest", "room", "write")

    def connection_made(self, transport: Any) -> None:
        self.write, self.rest = transport.write, b""
        self.room: Any = None

    def data_received(self, data: bytes) -> None:
        *lines, self.rest = (self.rest + data).split(b"\n")
        if self.room is None:
            self.room = join(lines.pop(0), self.write)
        self.room.lines += lines

    def connection_lost(self, exc: Exception | None) -> None:
        self.room.writes.remove(self.write)


async def main(kind: str) -> None:
    async def serve_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        room = join(await reader.readline(), writer.write)
        try:
            async for line in reader:
                if kind == "batched":
                    room.lines.append(line[:-1])
                else:
                    for write in room.writes:
                        write(line)
        except ConnectionError:
            pass
        room.writes.remove(writer.write)

    raise_descriptor_limit(20_000)
    if kind == "floor":
        server = await asyncio.get_running_loop().create_server(Floor, "127.0.0.1", 0, backlog=4096)
    else:
        server = await asyncio.start_server(serve_stream, "127.0.0.1", 0, backlog=4096)
    print(f"Listening on 127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    (uvloop.run if sys.argv[1] == "floor" else asyncio.run)(main(sys.argv[1]))
