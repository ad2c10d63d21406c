"""Accepts connections.

`loop.create_server` accepts a whole burst before any limit can be checked, and runs out of descriptors in
silence or with a log entry per attempt. Here each socket is judged as it is accepted, TLS handshakes included.
"""

from __future__ import annotations

import asyncio
import errno
import os
import socket
import ssl
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

from jobserver._tasks import keep_running
from jobserver.server._admission import Opening
from jobserver.server._connection import Connection, PlainConnection
from jobserver.server._context import ServerContext
from jobserver.server._limits import SERVER_FULL
from jobserver.server._proxies import NO_HEADER, UNTRUSTED, plain_address, read_proxy_header
from jobserver.server._sockets import tune
from jobserver.server._transport import Transport
from jobserver.wire import Problem, Text

ACCEPTS_PER_TURN = 64
RETRY_SECONDS = 0.1


class Port(NamedTuple):
    """What differs between the ports that players connect to."""

    new_opening: Callable[[Transport, str], Opening]  # the second is the peer's address
    refusal: Callable[[Problem], bytes]  # for a socket that gets no connection


def stream_port(context: ServerContext, *, packets: bool) -> Port:
    new_decoder = context.settings.new_decoder
    return Port(
        lambda transport, address: Opening(context, transport, new_decoder(packets), address),
        lambda problem: new_decoder(packets).format.encode(Text(problem.line)),
    )


class Listener:
    def __init__(self, context: ServerContext, sock: socket.socket, tls: ssl.SSLContext | None, port: Port) -> None:
        self._context, self._socket, self._tls, self._port = context, sock, tls, port
        self._loop = asyncio.get_running_loop()
        self._reserve = _open_reserve()
        sock.setblocking(False)
        self._tasks: set[asyncio.Task[None]] = set()
        self._tasks.add(keep_running("listener", self._accept_forever))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._socket.close()
        if self._reserve is not None:
            os.close(self._reserve)

    async def _accept_forever(self) -> None:
        while True:
            try:
                self._greet(*await self._loop.sock_accept(self._socket))
                for _ in range(ACCEPTS_PER_TURN):
                    self._greet(*self._socket.accept())
            except (BlockingIOError, ConnectionError):
                pass
            except OSError as error:
                self._context.hub.log("warning", "can't accept", reason=error.strerror)
                if error.errno not in (errno.EMFILE, errno.ENFILE) or not self._turn_away_on_reserve():
                    await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(0)

    def _greet(self, sock: socket.socket, address: Any) -> None:
        settings, peer = self._context.settings, plain_address(address[0])
        if not self._context.limits.has_socket_to_spare:
            self._turn_away_now(sock, SERVER_FULL)
            return
        if settings.proxy_protocol and not settings.trusts(peer):
            self._context.hub.log("warning", UNTRUSTED.text, address=peer)
            self._turn_away_now(sock, UNTRUSTED)
            return
        connection = (Connection if self._tls else PlainConnection)(self._context)
        opening = self._port.new_opening(connection, peer)
        connection.when_open(opening.begin)
        task = asyncio.create_task(self._connect(sock, connection, opening))
        self._tasks.add(task)

        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if task.cancelled() or task.exception():
                cause = "shutdown" if task.cancelled() else "tls_failed" if self._tls else "dropped"
                connection.lose(cause)
                sock.close()

        task.add_done_callback(finished)

    async def _connect(self, sock: socket.socket, connection: Connection, opening: Opening) -> None:
        tune(sock)
        if self._context.settings.proxy_protocol and not await self._read_address(sock, connection, opening):
            return
        async with self._context.hub.timeouts.timeout(opening.handshake_seconds) if self._tls else nullcontext():
            await self._loop.connect_accepted_socket(lambda: connection, sock, ssl=self._tls)

    async def _read_address(self, sock: socket.socket, connection: Connection, opening: Opening) -> bool:
        address = None
        with suppress(OSError):  # a timeout is one
            async with self._context.hub.timeouts.timeout(opening.handshake_seconds):
                address = await read_proxy_header(sock, opening.address)
        if address is None:
            self._context.hub.log("warning", NO_HEADER.text, address=opening.address)
            connection.lose("")
            self._turn_away_now(sock, NO_HEADER)
        else:
            opening.claim_place(address)
        return address is not None

    def _turn_away_now(self, sock: socket.socket, refusal: Problem) -> None:
        """With no descriptor to wait on, there is no time for a handshake, and so TLS clients aren't told."""
        self._context.count_disconnect(refusal.code)
        with sock, suppress(OSError):
            sock.setblocking(False)
            if self._tls is None:
                sock.send(self._port.refusal(refusal))
                sock.shutdown(socket.SHUT_WR)
                sock.recv(65536)  # unread input would turn the close into a reset

    def _turn_away_on_reserve(self) -> bool:
        """Something else has used up the descriptors. Free ours for a moment, to tell those who wait."""
        if self._reserve is not None:
            os.close(self._reserve)
        try:
            for _ in range(ACCEPTS_PER_TURN):
                self._turn_away_now(self._socket.accept()[0], SERVER_FULL)
        except OSError:
            return False
        finally:
            self._reserve = _open_reserve()
        return True


def _open_reserve() -> int | None:
    try:
        return os.open(os.devnull, os.O_RDONLY)
    except OSError:
        return None
