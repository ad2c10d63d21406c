"""Finds a saved room again for a member who lost it to a restart, or with its node."""

from __future__ import annotations

from collections.abc import Callable

from jobserver.clients._answer import pause
from jobserver.clients._calls import Finder
from jobserver.clients._kinds import MayOpen
from jobserver.clients._place import UNLOADABLE, Place
from jobserver.rooms import RETURN_SECONDS, records
from jobserver.timer import Timer

RETRY_SECONDS = 0.2  # the lost node's lease may have a moment left


async def recall(
    room: str, who: tuple[int, str | None], find_room: Finder, timer: Timer, still_wanted: Callable[[], bool]
) -> records.Data | None:
    """The data of a seat or a user, as last committed. None if the room is gone, out of reach, or has let it go."""
    give_up = timer.now + RETURN_SECONDS
    while still_wanted() and timer.now < give_up:
        place = await find_room(room, MayOpen.NEVER)
        if isinstance(place, Place):
            reply = await place.ask(records.Recall, *who)
            if reply.problem is None:
                return None if reply.value is None else dict(reply.value)
        elif place.code in ("no_room", "bad_room") or (who[1] is not None and place == UNLOADABLE):
            break
        await pause(timer, RETRY_SECONDS)
    return None
