"""What differs between the three ports that players connect to."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import NamedTuple

from jobserver.server._connection import Connection, PlainConnection
from jobserver.server._shared import Shared
from jobserver.wire import Problem, Text


class Port(NamedTuple):
    new_connection: Callable[[str], Connection]  # from the peer's address
    refusal: Callable[[Problem], bytes]  # for a socket that gets no connection


def stream_port(shared: Shared, *, packets: bool, tls: bool) -> Port:
    kind, new_decoder = Connection if tls else PlainConnection, shared.settings.new_decoder
    return Port(
        lambda address: kind(shared, new_decoder(packets), address),
        lambda problem: new_decoder(packets).format.encode(Text(problem.line)),
    )


def web_port(shared: Shared, parts: AsyncExitStack, *, tls: bool) -> Port:
    from jobserver.server.web import _connection, _http

    parts.callback(shared.hub.timer.script(_connection.watch_pulses(shared)).cancel)
    return Port(
        partial(_connection.WebConnection if tls else _connection.PlainWebConnection, shared),
        lambda problem: _http.text(503 if problem.code == "server_full" else 400, problem.line).serialize(),
    )
