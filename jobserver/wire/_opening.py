"""Knows by its first bytes a connection that speaks something else: a browser's request, or a proxy's header.

A web page can make a browser post to any port. Without this, its cookies would be chat, and its body commands.
"""

from __future__ import annotations

import re

from jobserver.wire._messages import Problem

LONGEST_WAIT = 4096  # bytes of a request line, after which its start must do

HTTP = Problem("wrong_protocol", "this port doesn't speak HTTP; browsers use the server's --web-port", fatal=True)
PROXY = Problem("wrong_protocol", "that is a PROXY header, which needs --proxy-protocol", fatal=True)

_PROXY_2 = b"\r\n\r\n\0\r\nQUIT\n"
_PROXY_1 = re.compile(rb"PROXY (?:TCP[46] |UNKNOWN[ \r])")
_METHOD, _TARGET = rb"[A-Z][A-Z-]{2,19}", rb"[!-~\x80-\xfe]"
_REQUEST = re.compile(rb"%s %s++ HTTP/\d(?:\.\d)?[\r\n]" % (_METHOD, _TARGET))
_LONG_REQUEST = re.compile(rb"%s (?:/|https?://)%s{%d}" % (_METHOD, _TARGET, LONGEST_WAIT))
_UNFINISHED = re.compile(rb"[A-Z][A-Z-]{0,19}|%s %s{0,%d}+(?: [HTP/.\d]{0,8})?" % (_METHOD, _TARGET, LONGEST_WAIT + 8))


def foreign_opening(data: bytes) -> Problem | None:
    if _PROXY_1.match(data) or data.startswith(_PROXY_2):
        return PROXY
    return HTTP if _REQUEST.match(data) or _LONG_REQUEST.match(data) else None


def may_become_foreign(data: bytes) -> bool:
    """Such bytes are neither a whole line with any text, nor a whole packet, so waiting delays nothing."""
    return _PROXY_2.startswith(data) or _UNFINISHED.fullmatch(data) is not None
