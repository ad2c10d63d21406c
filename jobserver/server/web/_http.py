"""Answers the one HTTP request of a connection: with a file, with an upgrade to WebSocket, or with why not."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from http import HTTPStatus
from importlib.resources import files
from urllib.parse import urlsplit

from websockets.datastructures import Headers
from websockets.http11 import Request, Response
from websockets.server import ServerProtocol
from websockets.streams import StreamReader

from jobserver.server._hosts import is_localhost_or_address

_SCRIPT = "text/javascript; charset=utf-8"
_FILES = {
    "/": ("index.html", "text/html; charset=utf-8"),
    "/page.css": ("page.css", "text/css; charset=utf-8"),
    "/page.js": ("page.js", _SCRIPT),
    "/jobserver.js": ("jobserver.js", _SCRIPT),
}
_FILE_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'self'",
}


def parse(head: bytes) -> Request:
    """Raises `ValueError`. The cause is left out, as it would quote the request."""
    reader = StreamReader()
    reader.feed_data(head)
    reader.feed_eof()
    try:
        next(Request.parse(reader.read_line))
    except StopIteration as finished:
        request: Request = finished.value
        return request
    except Exception:
        pass
    raise ValueError("this port takes HTTP GET requests without a body, and with lines of up to 8 KiB")


def text(status: int, sentence: str) -> Response:
    return _response(status, f"{sentence}\n".encode(), "text/plain; charset=utf-8")


def wants_upgrade(request: Request) -> bool:
    return any("websocket" in value.lower() for value in request.headers.get_all("Upgrade"))


def upgrade(request: Request) -> Response:
    """Its status is 101, unless the handshake is bad."""
    return ServerProtocol().accept(request)


def page(request: Request) -> Response:
    if request.method not in ("GET", "HEAD"):
        response = text(405, "this port takes GET requests")
        response.headers["Allow"] = "GET, HEAD"
    elif found := _FILES.get(request.path.partition("?")[0]):
        response = _response(200, _read(found[0]), found[1])
        response.headers.update(_FILE_HEADERS)
    else:
        response = text(404, "there is /, /jobserver.js, and WebSocket")
    if request.method == "HEAD":
        response.body = b""
    return response


def foreign_origin(request: Request, allowed: Sequence[str]) -> str | None:
    """The `Origin`, if a page from there may not connect."""
    hosts = request.headers.get_all("Host")
    for origin in request.headers.get_all("Origin"):
        if not ("*" in allowed or origin.lower() in allowed or (len(hosts) == 1 and _is_own(origin, hosts[0]))):
            return origin
    return None


def _is_own(origin: str, host: str) -> bool:
    return is_localhost_or_address(origin) and urlsplit(origin).netloc.lower() == host.lower()


@cache
def _read(name: str) -> bytes:
    return (files(__package__) / "static" / name).read_bytes()


def _response(status: int, body: bytes, content_type: str) -> Response:
    headers = {"Content-Type": content_type, "Content-Length": str(len(body)), "X-Content-Type-Options": "nosniff"}
    return Response(status, HTTPStatus(status).phrase, Headers(headers, Connection="close"), body)
