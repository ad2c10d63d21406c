"""What nodes send each other: msgpack of `[version, sender, number, calls]`, each call `[name, *arguments]`.

Extension types keep `session.data` exactly as it would travel within one process.
"""

from __future__ import annotations

from typing import Any

import msgpack

from jobserver.wire import Message, Packet, Text

VERSION = 1
_CONTAINERS: dict[int, Any] = {1: tuple, 2: set, 3: frozenset}
_BIG_INT = 4


def pack_entry(sender: str, number: int, calls: list[list[Any]]) -> bytes:
    return _pack([VERSION, sender, number, calls])


def unpack_entry(entry: bytes) -> tuple[str, int, list[list[Any]]]:
    """Raises `ValueError` for anything but an entry of this version."""
    try:
        version, *rest = _unpack(entry)
    except (TypeError, KeyError, msgpack.UnpackException) as error:
        raise ValueError("not an entry") from error
    if version != VERSION:
        raise ValueError(f"version {version!r}, and this node speaks {VERSION}")
    sender, number, calls = rest
    return sender, number, calls


def as_message(fields: list[Any]) -> Message:
    """The reverse of `list(message)`."""
    return Text(*fields) if isinstance(fields[0], str) else Packet(*fields)


def _pack(value: Any) -> bytes:
    return bytes(msgpack.packb(value, default=_extend, strict_types=True, unicode_errors="surrogatepass"))


def _unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, ext_hook=_restore, strict_map_key=False, unicode_errors="surrogatepass")


def _extend(value: Any) -> Any:
    for code, container in _CONTAINERS.items():
        if isinstance(value, container):
            return msgpack.ExtType(code, _pack(list(value)))
    if isinstance(value, int):
        return msgpack.ExtType(_BIG_INT, hex(value).encode())
    if isinstance(value, str):  # a subclass, such as an enum
        return str.__str__(value)
    return float(value) if isinstance(value, float) else bytes(value)


def _restore(code: int, data: bytes) -> Any:
    return int(data, 16) if code == _BIG_INT else _CONTAINERS[code](_unpack(data))
