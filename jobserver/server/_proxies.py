"""Finds a client's own address, where a proxy stands between."""

from __future__ import annotations

import asyncio
import ipaddress
import re
import socket
import struct
from collections.abc import Callable, Iterable

from jobserver.wire import Problem

LONGEST_LINE = 107  # of a version 1 header

UNTRUSTED = Problem("wrong_protocol", "with --proxy-protocol, only a --trusted-proxy may connect")
NO_HEADER = Problem("wrong_protocol", "with --proxy-protocol, a connection must begin with a PROXY header")

_WITH_PORT = re.compile(r"\[(.*)\](?::\d+)?|([^:]*):\d+")


def plain_address(text: str) -> str:
    """One spelling for each address. Raises `ValueError` if it is none."""
    address = ipaddress.ip_address(text.partition("%")[0])
    return str(getattr(address, "ipv4_mapped", None) or address)


def forwarded_address(peer: str, headers: Iterable[str], trusts: Callable[[str], bool]) -> str:
    """Each proxy appends its own peer to `X-Forwarded-For`. Left of the first stranger, anyone may have written it."""
    address = peer
    for entry in reversed(",".join(headers).split(",")):
        if not trusts(address):
            break
        found = _WITH_PORT.fullmatch(entry.strip())
        try:
            address = plain_address(found[1] or found[2] or "" if found else entry.strip())
        except ValueError:
            break
    return address


async def read_proxy_header(sock: socket.socket, peer: str) -> str | None:
    """The address that it gives, or None if it is bad. Not a byte more is read, as TLS may follow."""
    from proxyprotocol import ProxyProtocolIncompleteError
    from proxyprotocol.detect import ProxyProtocolDetect

    header, parser = b"", ProxyProtocolDetect()
    while True:
        try:
            source = parser.unpack(header).source
        except ProxyProtocolIncompleteError as incomplete:
            wanted = incomplete.want_read.want_bytes or int(len(header) < LONGEST_LINE)
        except (ValueError, LookupError, struct.error):
            return None
        else:
            return plain_address(f"{source[0]}") if isinstance(source, tuple) else peer  # none: the proxy's own check
        if not (more := wanted and await asyncio.get_running_loop().sock_recv(sock, wanted)):
            return None
        header += more
