"""Which pages may open a WebSocket, and which of them may be their visitor.

A browser sends a site's cookies along, whichever page asks, and only names that page in `Origin`. Clients that are not
browsers send no `Origin`, and have nobody's cookies but their own.
"""

from __future__ import annotations

import ipaddress
from contextvars import copy_context
from urllib.parse import urlsplit

from jobserver.server._admission import Identity
from jobserver.server._context import ServerContext
from jobserver.server._handshake import Handshake


def may_connect(context: ServerContext, handshake: Handshake) -> bool:
    origin, listed = handshake.headers.get("Origin", ""), context.settings.web_origin
    if "*" in listed or origin.lower() in listed or _is_own(handshake):
        return True
    host = handshake.headers.get("Host", "")
    context.hub.log(
        "warning", "a page may not connect; allow it with --web-origin", origin=origin[:200], host=host[:200]
    )
    return False


def identity(context: ServerContext, handshake: Handshake) -> Identity | None:
    """None for a guest. Any site can be `*`, or `null` by a sandboxed frame, so those are never anyone."""
    if context.settings.identify is None:
        return None
    origin = handshake.headers.get("Origin", "").lower()
    if _is_own(handshake) or (origin in context.settings.web_origin and origin not in ("*", "null")):
        return Identity(handshake, copy_context())
    context.hub.log("warning", "a page is not identified; name its origin with --web-origin", origin=origin[:200])
    return None


def _is_own(handshake: Handshake) -> bool:
    if (origin := handshake.headers.get("Origin")) is None:
        return True
    scheme, _, place = origin.lower().partition("://")
    default_port = {"http": ":80", "https": ":443"}.get(scheme)
    if default_port is None or place != handshake.headers.get("Host", "").lower().removesuffix(default_port):
        return False
    if handshake.scope is None:
        return is_localhost_or_address(origin)
    # An app says for itself which hosts it answers to. Its page without TLS could have been written by anyone.
    return scheme == "https" or handshake.scope.get("scheme") != "wss"


def is_localhost_or_address(url: str) -> bool:
    """Any other name proves nothing, as its owner can point it at this machine."""
    try:
        if (hostname := urlsplit(url).hostname) != "localhost":
            ipaddress.ip_address(hostname or "")
    except ValueError:
        return False
    return True
