"""`server.asgi`: the web port inside an ASGI host.

The host has read the request and does the framing. From the upgrade on, an `AsgiSocket` stands in for the socket, so
the connection, its limits and its resume are the web port's own code.
"""

from __future__ import annotations

import asyncio
import traceback
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from websockets.http11 import Response

from jobserver._log import LimitedLog
from jobserver.server._admission import Identity, Opening
from jobserver.server._connection import Connection
from jobserver.server._context import ServerContext
from jobserver.server._handshake import Handshake
from jobserver.server._limits import SERVER_FULL
from jobserver.server._proxies import forwarded_address, plain_address
from jobserver.server.web import _origins, _responses
from jobserver.server.web._asgi_socket import AsgiSocket, Message, Receive, Send
from jobserver.server.web._link import WebLink
from jobserver.wire import PING, WEB_FORMAT, WebDecoder


class AsgiLink(WebLink):
    """ASGI can't send a ping. A client that speaks JSON answers a message instead, and the host must watch the rest."""

    __slots__ = ()

    ping = WEB_FORMAT.with_json.encode(PING)

    def check_silence(self, *, closely: bool) -> None:
        if self.format.has_json:
            super().check_silence(closely=closely)
            if self.has_input and not closely:  # while reading is paused, only a send shows that the host has cut it
                self.reply(self.ping)


class AsgiOpening(Opening):
    link_type = AsgiLink


class AsgiApp:
    def __init__(
        self, server: AbstractAsyncContextManager[object], running: Callable[[], ServerContext | None]
    ) -> None:
        self._server, self._running, self._log = server, running, LimitedLog()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._run_server(receive, send)
            return
        if scope["type"] == "websocket" and (await receive())["type"] != "websocket.connect":
            return
        if (context := self._running()) is None:
            self._log("warning", "the Server of server.asgi is not running; enter it in the app's lifespan")
        if context is None or context.stopping:
            await _respond(scope, send, _responses.text(503, "the game server is not running"))
        elif scope["type"] == "http":
            # Not every router says what prefix it has matched, and the files have no folders.
            await _respond(scope, send, _responses.page(scope["method"], "/" + scope["path"].rpartition("/")[2]))
        elif context.loop is not asyncio.get_running_loop():
            raise RuntimeError("server.asgi is not on its Server's event loop; enter that in the app's lifespan")
        else:
            await _upgrade(context, scope, receive, send)

    async def _run_server(self, receive: Receive, send: Send) -> None:
        await receive()
        step = "startup"
        try:
            async with self._server:
                await send({"type": "lifespan.startup.complete"})
                step = "shutdown"
                await receive()
        except Exception:  # a host takes an error for an app that has no lifespan, and would go on
            await send({"type": f"lifespan.{step}.failed", "message": traceback.format_exc()})
        else:
            await send({"type": "lifespan.shutdown.complete"})


async def _upgrade(context: ServerContext, scope: Message, receive: Receive, send: Send) -> None:
    headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]]
    handshake = Handshake(headers, scope.get("query_string", b"").decode("latin-1"), scope)
    if not _origins.may_connect(context, handshake):
        context.count_disconnect("bad_origin")
        await _respond(scope, send, _responses.foreign_origin())
    elif not context.limits.has_socket_to_spare:
        context.count_disconnect(SERVER_FULL.code)
        await _respond(scope, send, _responses.text(503, SERVER_FULL.line))
    else:
        await send({"type": "websocket.accept"})
        if context.stopping:  # it has begun meanwhile, and may be past closing the connections
            await send({"type": "websocket.close", "code": 1001, "reason": "shutdown"})
            return
        address = forwarded_address(_peer(scope), handshake.headers, context.settings.trusts)
        identity, variables = _origins.identity(context, handshake), context.hub.new_context()
        socket = AsgiSocket(Connection(context), receive, send, context.hub.timer, variables)
        variables.run(_admit, context, socket, address, identity)
        await socket.run()


def _admit(context: ServerContext, socket: AsgiSocket, address: str, identity: Identity | None) -> None:
    opening = AsgiOpening(context, socket.connection, WebDecoder(context.settings.max_line), address)
    socket.connection.connection_made(socket)
    opening.admit(identity)


def _peer(scope: Message) -> str:
    try:
        return plain_address(scope["client"][0])
    except (KeyError, TypeError, ValueError):  # a Unix socket, or a test's client
        return "127.0.0.1"


async def _respond(scope: Message, send: Send, response: Response) -> None:
    if scope["type"] == "websocket" and "websocket.http.response" not in (scope.get("extensions") or ()):
        await send({"type": "websocket.close"})  # the host answers 403
        return
    kind = "http" if scope["type"] == "http" else "websocket.http"
    del response.headers["Connection"]  # that is the host's to say
    headers = [(name.lower().encode(), value.encode()) for name, value in response.headers.raw_items()]
    await send({"type": f"{kind}.response.start", "status": response.status_code, "headers": headers})
    await send({"type": f"{kind}.response.body", "body": bytes(response.body)})
