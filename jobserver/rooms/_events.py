"""An event is for what happens once. It is a packet among the lines, which only clients that speak JSON get."""

from __future__ import annotations

from jobserver.timer import Timer
from jobserver.wire import Packet, Unsendable, json_packet, written


def event_packet(name: str, data: object, timer: Timer | None) -> Packet:
    """Raises `TypeError` or `ValueError` for what can't be sent."""
    from jobserver.rooms._to_json import UNANNOTATED  # and so pydantic, which is slow to import

    if not isinstance(name, str):
        raise TypeError(f"name must be a str, not {type(name).__name__}")
    try:
        return json_packet("event", name=name, data=written(UNANNOTATED.tree(data, timer)))
    except Unsendable as error:
        raise TypeError(error.about("data")) from None
