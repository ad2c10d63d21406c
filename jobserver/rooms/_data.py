"""How `session.data` gets from one room to the next, which may be in another process."""

from __future__ import annotations

from typing import Any

from jobserver.rooms._records import Data
from jobserver.wire import plain_copy


def travelling_copy(data: Data) -> tuple[Data, list[str]]:
    """A deep copy of the entries that can travel, and a complaint about each of the others."""
    copy, complaints = {}, []
    for key, value in data.items():
        try:
            copy[plain_copy("its key", key, subclasses=True)] = plain_copy("its value", value, subclasses=True)
        except Exception as error:
            complaints.append(f"session.data[{key!r}] was left behind: {error}")
    return copy, complaints


def merged(arrived: Data, admitted: Any, left: Data) -> Data:
    """What `on_join` sees: the data as the old room's `on_leave` `left` it, with what `on_admit` wrote on top."""
    written = {key: value for key, value in admitted.items() if key not in arrived or arrived[key] != value}
    return {key: value for key, value in left.items() if key in admitted or key not in arrived} | written
