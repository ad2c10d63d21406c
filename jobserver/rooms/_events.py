"""An event is for what happens once. It is a packet among the lines, which only clients that speak JSON get."""

from __future__ import annotations

from jobserver.timer import Timer
from jobserver.wire import Packet, Unsendable, json_packet, written


def event_packet(name: str, data: object, timer: Timer | None) -> Packet:
    """Raises `TypeError` or `ValueError` for what can't be sent."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a str, not {type(name).__name__}")
    return json_packet("event", name=name, data=as_written("data", data, timer))


def as_written(what: str, value: object, timer: Timer | None) -> object:
    """A value with no annotation, as the wire has it. A `TypeError` calls it `what`."""
    from jobserver.rooms._to_json import UNANNOTATED  # and so pydantic, which is slow to import

    try:
        return written(UNANNOTATED.tree(value, timer))
    except Unsendable as error:
        raise TypeError(error.about(what)) from None
