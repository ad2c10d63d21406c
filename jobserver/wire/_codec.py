"""Plain values as msgpack. What that lacks is an extension type: the numbers below are a format, and never change.

Reading runs no code that the bytes choose, and imports nothing. msgpack itself is imported at first use.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone, tzinfo
from enum import Enum
from io import BytesIO
from typing import Any
from zoneinfo import ZoneInfo

from jobserver.wire._plain import MAX_DEPTH, PLAIN_TYPES, Convert, base_value, is_plain_enum

TUPLE, SET, FROZENSET, BIG_INT, DATE, DATETIME, TIMEDELTA, ENUM = range(1, 9)
_CONTAINERS: dict[int, Any] = {TUPLE: tuple, SET: set, FROZENSET: frozenset}

# msgpack's first bytes. An extension's gives the size of its header, whose last byte is its type.
_LISTS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_DICTS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_SHARED = frozenset([*range(0x80), 0xA0, 0xC0, 0xC2, 0xC3, 0xCC])  # such as None and small ints, which take no memory
_EXTENSION_HEADERS = {0xC7: 3, 0xC8: 4, 0xC9: 6, **dict.fromkeys(range(0xD4, 0xD9), 2)}


def pack(value: object, convert: Convert | None = None) -> bytes:
    """Takes what `plain_copy` does, subclasses included. `convert` is as there."""
    import msgpack

    def extend(value: Any) -> object:
        while convert is not None and type(value) not in PLAIN_TYPES:
            value = convert(value)
        code, fields = _extension(value)
        return fields if code is None else msgpack.ExtType(code, pack(fields, convert))

    packed: bytes = msgpack.packb(value, default=extend, strict_types=True, unicode_errors="surrogatepass")
    return packed


def unpack(data: bytes) -> Any:
    """Raises `ValueError` for bytes that `pack` didn't make."""
    try:
        return _unpack(data)
    except Exception as error:  # from msgpack, or from a type that was given the wrong fields
        raise _not_packed(error) from error


def split_list(data: bytes) -> Iterator[bytes]:
    """The items of a packed list, each still packed. Raises `ValueError` for anything else."""
    scanner = _scanner(data)
    try:
        for _ in range(scanner.read_array_header()):
            start = scanner.tell()
            scanner.skip()
            yield data[start : scanner.tell()]
        if scanner.tell() < len(data):
            raise ValueError("more follows the list")
    except Exception as error:
        raise _not_packed(error) from error


def fits_in_memory(data: bytes, limit: int) -> bool:
    """Whether `unpack` would take no more than about so many bytes. Nothing is unpacked to find out."""
    from msgpack import UnpackException

    scanner, needed = _scanner(data), 0
    with suppress(UnpackException, ValueError, IndexError):  # `unpack` would fail here too, and take no more
        while needed <= limit and (at := scanner.tell()) < len(data):
            first = data[at]
            if first in _LISTS:
                needed += 64 + 8 * scanner.read_array_header()
            elif first in _DICTS:
                length = scanner.read_map_header()
                needed += max(192, 40 * length) if length else 64
            elif first in _EXTENSION_HEADERS and data[at + _EXTENSION_HEADERS[first] - 1] <= ENUM:
                # Its content is a packed value, which is scanned next. That is copied, and a set has a sparse table.
                header = scanner.read_bytes(_EXTENSION_HEADERS[first])
                size = int.from_bytes(header[1:-1])
                needed += 160 + 8 * size if header[-1] in (SET, FROZENSET) else size
            else:
                scanner.skip()
                needed += 0 if first in _SHARED else 32 + scanner.tell() - at
    return needed <= limit


def _scanner(data: bytes) -> Any:
    import msgpack

    return msgpack.Unpacker(BytesIO(data), read_size=4096)


def _not_packed(cause: Exception) -> ValueError:
    return ValueError(f"these bytes are not a packed value ({type(cause).__name__})")


def _extension(value: Any) -> tuple[int | None, object]:
    """Its extension type and fields, or None and a value that msgpack knows."""
    if value is None or type(value) in (str, bool):
        return None, value
    for code, container in _CONTAINERS.items():
        if isinstance(value, container):
            return code, list(value)
    if isinstance(value, (list, dict)):
        return None, (list if isinstance(value, list) else dict)(value)
    if is_plain_enum(value):
        return ENUM, [type(value).__module__, type(value).__qualname__, base_value(value)]
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return BIG_INT, hex(value)
    if isinstance(value, datetime):
        return DATETIME, [
            *value.replace(tzinfo=None).timetuple()[:6],
            value.microsecond,
            value.fold,
            _zone_fields(value),
        ]
    if isinstance(value, date):
        return DATE, value.toordinal()
    if isinstance(value, timedelta):
        return TIMEDELTA, [value.days, value.seconds, value.microseconds]
    if (atom := base_value(value)) is None:
        raise TypeError(f"a {type(value).__name__} is not a plain value")
    return None, atom


def _zone_fields(moment: datetime) -> list[object] | None:
    if (offset := moment.utcoffset()) is None:
        return None
    name = None
    with suppress(NotImplementedError):  # a game's own tzinfo may have only an offset
        name = moment.tzname()
    key = moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None
    return [key, offset, None if name == timezone(offset).tzname(None) else name]


def _unpack(data: bytes, depth_left: int = MAX_DEPTH + 8) -> Any:
    import msgpack

    if not depth_left:  # each level takes much of the C stack
        raise RecursionError
    return msgpack.unpackb(
        data,
        ext_hook=lambda code, fields: _restore(code, _unpack(fields, depth_left - 1)),
        strict_map_key=False,
        unicode_errors="surrogatepass",
    )


def _restore(code: int, fields: Any) -> object:
    if code == BIG_INT:
        return int(fields, 16)
    if code == DATE:
        return date.fromordinal(fields)
    if code == DATETIME:
        *parts, fold, zone = fields
        return datetime(*parts, fold=fold).replace(tzinfo=zone and _zone(*zone))
    if code == TIMEDELTA:
        return timedelta(*fields)
    return _enum(*fields) if code == ENUM else _CONTAINERS[code](fields)


def _zone(key: str | None, offset: timedelta, name: str | None) -> tzinfo:
    """A zone that this machine lacks, or of another library, becomes its offset at that moment."""
    if key is not None:
        with suppress(KeyError, ValueError, OSError):  # the last two for a key that is a path
            return ZoneInfo(key)
    return timezone(offset) if name is None else timezone(offset, name)


def _enum(module: str, qualified_name: str, value: object) -> object:
    found: Any = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, "__dict__", {}).get(name)  # not getattr, by which a module may import
    if isinstance(found, type) and issubclass(found, Enum):
        with suppress(ValueError):
            return found(value)
    return value
