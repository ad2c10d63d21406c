"""Serves /metrics and /healthz, from a thread of its own, so that it can still say that the loop is stuck."""

from __future__ import annotations

import asyncio
import socket
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from time import monotonic
from typing import Any

from prometheus_client.exposition import choose_encoder

from jobserver._tasks import start_daemon
from jobserver.clients import names
from jobserver.rooms import Host
from jobserver.server._shared import Shared
from jobserver.server.monitor._metrics import Metrics

PULSE_SECONDS = 0.25
STUCK_SECONDS = 2.0
MAX_REQUESTS = 32


class Monitor:
    def __init__(self, shared: Shared, sockets: list[socket.socket]) -> None:
        self._shared = shared
        self.metrics = Metrics(shared)
        shared.hub.observe_flush = self.metrics.observe_flush
        shared.hub.on_open.append(self._fit_meter)
        self._beat()
        self._pulse = shared.hub.timer.every(PULSE_SECONDS, self._beat)
        self._servers = [_HttpServer(sock, self) for sock in sockets]
        for server in self._servers:
            start_daemon("metrics", partial(server.serve_forever, poll_interval=0.1))

    async def close(self) -> None:
        self._pulse.cancel()
        for server in self._servers:
            await asyncio.to_thread(server.shutdown)
            server.server_close()

    def trouble(self) -> str | None:
        if self._shared.stopping:
            return "shutting down"
        if (silence := monotonic() - self._last_beat) > STUCK_SECONDS:
            return f"the event loop or the timer has been stuck for {silence:.1f} s"
        hub = self._shared.hub
        lags = {
            "rooms' work": hub.scheduler.lag,
            "clients' input": self._shared.valve.lag,
            "other nodes' traffic": hub.directory.lag,
        }
        for what, seconds in lags.items():
            if seconds > STUCK_SECONDS:
                return f"overloaded: {what} has been waiting for {seconds:.1f} s"
        return hub.directory.trouble() or (hub.keeper.trouble() if hub.keeper else None)

    def _fit_meter(self, kind: str, host: Host) -> None:
        host.meter = self.metrics.kinds[names.LOBBY if host.core.is_lobby else kind]

    def _beat(self) -> None:
        self._last_beat = monotonic()


class _HttpServer(ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False

    def __init__(self, sock: socket.socket, monitor: Monitor) -> None:
        super().__init__(sock.getsockname()[:2], _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.monitor = sock, monitor
        self._free = threading.Semaphore(MAX_REQUESTS)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._free.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._free.release()


class _Handler(BaseHTTPRequestHandler):
    server: _HttpServer
    timeout = 5

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            pass  # the scraper gave up

    def do_GET(self) -> None:
        monitor = self.server.monitor
        match self.path.partition("?")[0]:
            case "/metrics":
                encode, content_type = choose_encoder(self.headers.get("Accept", ""))
                self._respond(200, encode(monitor.metrics.registry), content_type)
            case "/healthz":
                trouble = monitor.trouble()
                self._respond(503 if trouble else 200, f"{trouble or 'ok'}\n".encode())
            case _:
                self._respond(404, b"there is /metrics and /healthz\n")

    do_HEAD = do_GET

    def _respond(self, status: int, body: bytes, content_type: str = "text/plain; charset=utf-8") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""
