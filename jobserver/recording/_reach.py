"""The methods that a recording may name. It is untrusted, so it reaches little more than a `call_room` does."""

from __future__ import annotations

from collections.abc import Callable

from jobserver.rooms import Room, find_method

_ROOMS_OWN = ("broadcast", "broadcast_packet", "close", "delete", "start_matching", "stop_matching")


def method_named(room: Room, name: str) -> Callable[..., object] | None:
    return getattr(room, name, None) if name in _ROOMS_OWN else find_method(room, name)


def name_of(room: Room, fn: object) -> str | None:
    name = getattr(fn, "__name__", None)
    return name if isinstance(name, str) and method_named(room, name) == fn else None
