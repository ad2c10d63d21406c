"""Finds a saved room again for a member who lost it with its node."""

from __future__ import annotations

from collections.abc import Callable

from jobserver.clients._answer import Answer
from jobserver.clients._calls import Finder
from jobserver.clients._kinds import MayOpen
from jobserver.clients._place import Place, Seat
from jobserver.rooms import RETURN_SECONDS, records
from jobserver.timer import Timer

RETRY_SECONDS = 0.2  # the lost node's lease may have a moment left


async def recall(seat: Seat, find_room: Finder, timer: Timer, still_wanted: Callable[[], bool]) -> records.Data | None:
    """The seat's data as last committed. None if the room is gone, can't be reached, or has let the member go."""
    give_up = timer.now + RETURN_SECONDS
    while still_wanted() and timer.now < give_up:
        place = await find_room(seat.place.name, MayOpen.NEVER)
        if isinstance(place, Place):
            reply = await place.ask(records.Recall, seat.number)
            if reply.problem is None:
                return None if reply.value is None else dict(reply.value)
        elif place.code in ("no_room", "bad_room"):
            break
        pause: Answer[None] = Answer()
        timer.after(RETRY_SECONDS, pause.give, None)
        await pause
    return None
