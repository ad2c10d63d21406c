"""Finds a client's own address, where a proxy stands between."""

from __future__ import annotations

import asyncio
import ipaddress
import re
import socket
import struct
from collections.abc import Callable, Mapping

from jobserver.wire import Problem

LONGEST_LINE = 107  # of a version 1 header

UNTRUSTED = Problem("wrong_protocol", "with --proxy-protocol, only a --trusted-proxy may connect")
NO_HEADER = Problem("wrong_protocol", "with --proxy-protocol, a connection must begin with a PROXY header")

_START_SIZE = 8  # which tells the versions apart
_V2_SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
_V2_HEAD = struct.Struct("!12sBBH")
_LOCAL, _PROXY = 0x20, 0x21  # each with the version
_UNSPECIFIED, _UNIX, _DATAGRAM = 0, 3, 2  # and the last two are the highest family and protocol

_WITH_PORT = re.compile(r"\[(.*)\](?::\d+)?|([^:]*):\d+")


def plain_address(text: str) -> str:
    """One spelling for each address. Raises `ValueError` if it is none."""
    address = ipaddress.ip_address(text.partition("%")[0])
    return str(getattr(address, "ipv4_mapped", None) or address)


def forwarded_address(peer: str, headers: Mapping[str, str], trusts: Callable[[str], bool]) -> str:
    """Each proxy appends its own peer to `X-Forwarded-For`. Left of the first stranger, anyone may have written it."""
    address = peer
    for entry in reversed(headers.get("X-Forwarded-For", "").split(",")):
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
    try:
        start = await _read(sock, _START_SIZE)
        if start == _V2_SIGNATURE[:_START_SIZE]:
            source = await _read_version_2(sock, start)
        elif start.startswith(b"PROXY "):
            source = await _read_version_1(sock, start)
        else:
            return None
    except (ValueError, EOFError, struct.error):
        return None
    return plain_address(f"{source[0]}") if isinstance(source, tuple) else peer


async def _read_version_1(sock: socket.socket, line: bytes) -> object:
    from proxyprotocol.v1 import ProxyProtocolV1

    while not line.endswith(b"\n") and len(line) < LONGEST_LINE:
        line += await _read(sock, 1)
    return ProxyProtocolV1().unpack_line(line).source


async def _read_version_2(sock: socket.socket, start: bytes) -> object:
    """The library is given only the addresses of a relayed connection.

    It would look for a checksum among the addresses of a LOCAL header, and it lets unassigned families pass.
    """
    from proxyprotocol.v2 import ProxyProtocolV2

    head = start + await _read(sock, _V2_HEAD.size - len(start))
    signature, command, family_and_protocol, length = _V2_HEAD.unpack(head)
    if signature != _V2_SIGNATURE or command not in (_LOCAL, _PROXY):
        raise ValueError("not a header of version 2")
    block = await _read(sock, length)
    if command == _LOCAL:  # the proxy's own connection, such as a health check: all else is to be ignored
        return None
    family, protocol = divmod(family_and_protocol, 16)
    if family > _UNIX or protocol > _DATAGRAM:
        raise ValueError("an unassigned family or protocol")
    if family in (_UNSPECIFIED, _UNIX) or protocol == _UNSPECIFIED:
        return None
    return ProxyProtocolV2().unpack(head + block).source


async def _read(sock: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := await asyncio.get_running_loop().sock_recv(sock, size - len(data))):
            raise EOFError
        data += more
    return data
