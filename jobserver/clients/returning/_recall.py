"""Finds a saved room again for a member who lost it to a restart, or with its node."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from jobserver.clients._answer import pause
from jobserver.clients._calls import Finder
from jobserver.clients._kinds import MayOpen
from jobserver.clients._place import HELD_ELSEWHERE, UNLOADABLE, Place
from jobserver.rooms import records
from jobserver.timer import Timer
from jobserver.wire import Problem

RETRY_SECONDS = 0.2  # the lost node's lease may have a moment left


async def recall(
    room: str, who: tuple[int, str | None], find_room: Finder, timer: Timer, still_wanted: Callable[[], bool]
) -> records.Data | Literal[True] | Problem | None:
    """The room's answer to a `Recall`. None if it is gone or out of reach, unless that is worth telling."""
    give_up, place = timer.now + records.RETURN_SECONDS, None
    while still_wanted() and timer.now < give_up:
        place = await find_room(room, MayOpen.NEVER)
        if isinstance(place, Place):
            reply = await place.ask(records.Recall, *who)
            if reply.problem is None:
                answer: records.Data | Literal[True] | None = reply.value
                return answer
        elif place.code in ("no_room", "bad_room") or (who[1] is not None and place == UNLOADABLE):
            break
        await pause(timer, RETRY_SECONDS)
    return HELD_ELSEWHERE if place == HELD_ELSEWHERE else None
