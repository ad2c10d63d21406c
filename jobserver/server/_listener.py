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
from contextlib import nullcontext, suppress
from typing import Any

from jobserver._tasks import keep_running
from jobserver.server._connection import Connection
from jobserver.server._gate import SERVER_FULL
from jobserver.server._ports import Port
from jobserver.server._proxies import NO_HEADER, UNTRUSTED, plain_address, read_proxy_header
from jobserver.server._shared import Shared
from jobserver.server._sockets import tune
from jobserver.wire import Problem

ACCEPTS_PER_TURN = 64
RETRY_SECONDS = 0.1


class Listener:
    def __init__(self, shared: Shared, sock: socket.socket, tls: ssl.SSLContext | None, port: Port) -> None:
        self._shared, self._socket, self._tls, self._port = shared, sock, tls, port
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
                self._shared.hub.log("warning", "can't accept", reason=error.strerror)
                if error.errno not in (errno.EMFILE, errno.ENFILE) or not self._turn_away_on_reserve():
                    await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(0)

    def _greet(self, sock: socket.socket, address: Any) -> None:
        settings, peer = self._shared.settings, plain_address(address[0])
        if not self._shared.gate.has_socket_to_spare:
            self._turn_away_now(sock, SERVER_FULL)
            return
        if settings.proxy_protocol and not settings.trusts(peer):
            self._shared.hub.log("warning", UNTRUSTED.text, address=peer)
            self._turn_away_now(sock, UNTRUSTED)
            return
        connection = self._port.new_connection(peer)
        task = asyncio.create_task(self._connect(sock, connection))
        self._tasks.add(task)

        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if task.cancelled() or task.exception():
                cause = "shutdown" if task.cancelled() else "tls_failed" if self._tls else "dropped"
                connection.finish(cause)
                sock.close()

        task.add_done_callback(finished)

    async def _connect(self, sock: socket.socket, connection: Connection) -> None:
        tune(sock)
        if self._shared.settings.proxy_protocol and not await self._identify(sock, connection):
            return
        async with self._shared.hub.patience.timeout(connection.handshake_seconds) if self._tls else nullcontext():
            await self._loop.connect_accepted_socket(lambda: connection, sock, ssl=self._tls)

    async def _identify(self, sock: socket.socket, connection: Connection) -> bool:
        address = None
        with suppress(OSError):  # a timeout is one
            async with self._shared.hub.patience.timeout(connection.handshake_seconds):
                address = await read_proxy_header(sock, connection.address)
        if address is None:
            self._shared.hub.log("warning", NO_HEADER.text, address=connection.address)
            connection.finish("")
            self._turn_away_now(sock, NO_HEADER)
        else:
            connection.identify(address)
        return address is not None

    def _turn_away_now(self, sock: socket.socket, refusal: Problem) -> None:
        """With no descriptor to wait on, there is no time for a handshake, and so TLS clients aren't told."""
        self._shared.count_disconnect(refusal.code)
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
