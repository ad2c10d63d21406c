"""The operating system's side of sockets and TLS. A failure to set up is one sentence that names the cause."""

from __future__ import annotations

import errno
import os
import socket
import ssl
import sys
from contextlib import suppress

from jobserver.server._settings import SettingError, Settings

LISTEN_BACKLOG = 4096
MAX_UNSENT = 16 * 1024

# A silent dead peer is found in 30 s. Output sent just before that starts the count anew: under 60 s in all.
_TCP_OPTIONS = {
    "TCP_NODELAY": 1,
    "TCP_KEEPIDLE": 15,
    "TCP_KEEPALIVE": 15,  # macOS's name for that
    "TCP_KEEPINTVL": 5,
    "TCP_KEEPCNT": 3,
    "TCP_USER_TIMEOUT": 28_000,
}


def listen(host: str, port: int, *, reuse_port: bool = False) -> list[socket.socket]:
    """One socket for each of the host's addresses, all on one port."""
    sockets: list[socket.socket] = []
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        addresses = dict.fromkeys((family, address) for family, _, _, _, address in found)
        unusable = OSError("it has no address")
        for family, address in addresses:
            try:
                where = (address[0], port, *address[2:])
                sock = socket.create_server(where, family=family, backlog=LISTEN_BACKLOG, reuse_port=reuse_port)
            except OSError as error:
                if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    raise
                unusable = error  # such as ::1 for localhost, where IPv6 is off
                continue
            sockets.append(sock)
            port = sock.getsockname()[1]
        if not sockets:
            raise unusable
    except (OSError, UnicodeError) as error:
        for sock in sockets:
            sock.close()
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code) if code > 0 else getattr(error, "strerror", None) or error
        mend = "; stop what uses the port, or pick another" if code == errno.EADDRINUSE else ""
        raise OSError(code, f"can't listen on {host}:{port}: {cause}{mend}") from error
    return sockets


def tune(sock: socket.socket) -> None:
    sock.setblocking(False)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_OOBINLINE, 1)  # telnet's synch sends half of a command as urgent data
    for name, value in _TCP_OPTIONS.items():
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def limit_unsent(sock: socket.socket | None) -> None:
    """Otherwise the kernel takes up to megabytes for a slow peer."""
    if sock is not None and hasattr(socket, "TCP_NOTSENT_LOWAT"):
        with suppress(OSError):  # it has just closed
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, MAX_UNSENT)


def unacknowledged(sock: socket.socket | None) -> int:
    """Bytes that the kernel holds and the peer has not received. Only Linux says; elsewhere it is 0."""
    if sys.platform != "linux" or sock is None:
        return 0
    import fcntl
    import termios

    try:
        return int.from_bytes(fcntl.ioctl(sock.fileno(), termios.TIOCOUTQ, bytes(4)), sys.byteorder)
    except (OSError, ValueError):  # it has just closed
        return 0


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    if not settings.tls_cert:
        return None
    for name, path in (("tls_cert", settings.tls_cert), ("tls_key", settings.tls_key)):
        if path and not (os.path.isfile(path) and os.access(path, os.R_OK)):
            raise SettingError(name, f"{os.fspath(path)} is not a file that can be read")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")  # never prompt
    except ssl.SSLError as error:
        cause = "doesn't match its key" if error.reason == "KEY_VALUES_MISMATCH" else "can't be loaded"
        raise SettingError(
            "tls_cert", f"{os.fspath(settings.tls_cert)} {cause}; give a PEM certificate and its unencrypted key"
        ) from error
    return context
