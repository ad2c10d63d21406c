"""Copies `session.data` for its next room, which may be in another process."""

from __future__ import annotations

from typing import Any

from jobserver.rooms._roles import Data

MAX_DEPTH = 32


def plain_copy(data: Data) -> tuple[Data, list[str]]:
    """A deep copy of the plain entries, and a complaint about each of the others."""
    copy, complaints = {}, []
    for key, value in data.items():
        try:
            copy[_copy(key, 0)] = _copy(value, 0)
        except TypeError as error:
            complaints.append(f"session.data[{key!r}] was left behind: {error}")
    return copy, complaints


def _copy(value: Any, depth: int) -> Any:
    if value is None or isinstance(value, (str, int, float, bytes)):
        return value
    if depth == MAX_DEPTH:
        raise TypeError(f"it is nested over {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {_copy(key, depth + 1): _copy(item, depth + 1) for key, item in value.items()}
    for container in (list, tuple, set, frozenset):
        if isinstance(value, container):
            return container([_copy(item, depth + 1) for item in value])
    raise TypeError(
        f"a {type(value).__name__} can't travel between rooms; use None, numbers, str, bytes, "
        "and lists, tuples, sets or dicts of them"
    )
