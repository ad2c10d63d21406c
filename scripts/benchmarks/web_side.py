"""Chat servers on other libraries, or under uvicorn, as their docs suggest. `SIDES` has the argument's choices.

All are on uvloop, and uncompressed.
"""

from __future__ import annotations

import asyncio
import socket
import sys
from collections import defaultdict
from contextlib import suppress
from typing import Any

import uvloop

from jobserver import Server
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


def socketio_chat(mode: str) -> Any:
    import socketio

    server, rooms = socketio.AsyncServer(async_mode=mode, async_handlers=False), {}

    @server.event
    async def line(sid: str, text: str) -> None:
        if sid in rooms:
            await server.emit("line", text, to=rooms[sid])
        else:
            rooms[sid] = text.split()[1]
            await server.enter_room(sid, rooms[sid])
            await server.emit("line", f"* You joined {rooms[sid]}.", to=sid)

    return server


async def on_socketio(sock: socket.socket) -> None:
    from aiohttp import web

    socketio_chat("aiohttp").attach(app := web.Application())
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.SockSite(runner, sock, backlog=4096).start()


async def on_uvicorn(sock: socket.socket, prefix: str, mounted: Any) -> None:
    import uvicorn
    from fastapi import FastAPI

    (app := FastAPI()).mount(prefix, mounted)
    host = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws_per_message_deflate=False, backlog=4096))
    serving = asyncio.create_task(host.serve([sock]))
    while not (host.started or serving.done()):
        await asyncio.sleep(0.01)


async def mounted(sock: socket.socket) -> None:
    server = await Server(port=None, log_level="warning").__aenter__()  # the process is killed
    await on_uvicorn(sock, "/play", server.asgi)


async def mounted_socketio(sock: socket.socket) -> None:
    import socketio

    await on_uvicorn(sock, "/socket.io", socketio.ASGIApp(socketio_chat("asgi")))


SIDES = {"websockets": on_websockets, "socketio": on_socketio, "mounted": mounted, "mounted-socketio": mounted_socketio}


async def main(library: str) -> None:
    raise_descriptor_limit(20_000)
    sock = socket.create_server(("127.0.0.1", 0))
    await SIDES[library](sock)
    print(f"Listening on 127.0.0.1:{sock.getsockname()[1]}", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1]))
