"""Chat servers on other libraries, as their docs suggest: `web_side websockets|socketio`. On uvloop, uncompressed."""

from __future__ import annotations

import asyncio
import socket
import sys
from collections import defaultdict
from contextlib import suppress
from typing import Any

import uvloop

from jobserver.server._limits import raise_descriptor_limit


async def on_websockets(sock: socket.socket) -> None:
    from websockets.asyncio.server import broadcast, serve
    from websockets.exceptions import ConnectionClosed

    rooms: dict[str, set[Any]] = defaultdict(set)

    async def member(connection: Any) -> None:
        name = (await connection.recv()).split()[1]
        rooms[name].add(connection)
        await connection.send(f"* You joined {name}.")
        with suppress(ConnectionClosed):
            async for text in connection:
                broadcast(rooms[name], text)
        rooms[name].remove(connection)

    await serve(member, sock=sock, compression=None, backlog=4096)


async def on_socketio(sock: socket.socket) -> None:
    import socketio
    from aiohttp import web

    server, rooms = socketio.AsyncServer(async_mode="aiohttp", async_handlers=False), {}

    @server.event
    async def line(sid: str, text: str) -> None:
        if sid in rooms:
            await server.emit("line", text, to=rooms[sid])
        else:
            rooms[sid] = text.split()[1]
            await server.enter_room(sid, rooms[sid])
            await server.emit("line", f"* You joined {rooms[sid]}.", to=sid)

    server.attach(app := web.Application())
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.SockSite(runner, sock, backlog=4096).start()


async def main(library: str) -> None:
    raise_descriptor_limit(20_000)
    sock = socket.create_server(("127.0.0.1", 0))
    await {"websockets": on_websockets, "socketio": on_socketio}[library](sock)
    print(f"Listening on 127.0.0.1:{sock.getsockname()[1]}", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1]))
