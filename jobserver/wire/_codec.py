"""Plain values as msgpack. What that lacks is an extension type: the numbers below are a format, and never change.

Reading runs no code that the bytes choose, and imports nothing. msgpack itself is imported at first use.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone, tzinfo
from enum import Enum
from typing import Any
from zoneinfo import ZoneInfo

from jobserver.wire._plain import MAX_DEPTH, base_value, is_plain_enum

TUPLE, SET, FROZENSET, BIG_INT, DATE, DATETIME, TIMEDELTA, ENUM = range(1, 9)
_CONTAINERS: dict[int, Any] = {TUPLE: tuple, SET: set, FROZENSET: frozenset}


def pack(value: object) -> bytes:
    """Takes what `plain_copy` does, subclasses included."""
    import msgpack

    def extend(value: Any) -> object:
        code, fields = _extension(value)
        return fields if code is None else msgpack.ExtType(code, pack(fields))

    packed: bytes = msgpack.packb(value, default=extend, strict_types=True, unicode_errors="surrogatepass")
    return packed


def unpack(data: bytes) -> Any:
    """Raises `ValueError` for bytes that `pack` didn't make."""
    try:
        return _unpack(data)
    except Exception as error:  # from msgpack, or from a type that was given the wrong fields
        raise ValueError(f"these bytes are not a packed value ({type(error).__name__})") from error


def _extension(value: Any) -> tuple[int | None, object]:
    """Its extension type and fields, or None and a value that msgpack knows."""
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
        with suppress(KeyError):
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
