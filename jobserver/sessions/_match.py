"""`/match`. All who ask try the fullest room, whose own `Admit` decides, and those who were too late try again.

The directory offers a new room only if it has no other, so those who ask at once, on any node, go to the same one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from jobserver.rooms import records, takes_matches
from jobserver.sessions import _joining, _names
from jobserver.sessions._kinds import MayOpen
from jobserver.sessions._proxy import Membership
from jobserver.wire import Problem

if TYPE_CHECKING:
    from jobserver.sessions._client import Client

MAX_REFUSALS = 3
MAX_ATTEMPTS = 100


async def join_match(client: Client, wanted: str) -> None:
    await _joining.settle(client)
    kinds = [kind for kind, factory in client.hub.kinds.items() if takes_matches(factory)]
    kind = _names.key(wanted) if wanted else next(iter(kinds), "")
    if kind not in kinds:
        choice = f"the kinds with quick match are: {', '.join(kinds)}" if kinds else "no kind here has quick match"
        await _joining.refuse_join(client, Problem("bad_room", choice))
        return
    for _ in range(MAX_ATTEMPTS):
        async with client.hub.match_turns[kind]:
            reserved = await _reserve(client, kind)
        if isinstance(reserved, Problem):
            await _joining.refuse_join(client, reserved)
            return
        if await _joining.take_as_asked(client, reserved):
            return
        await _joining.await_answers(client)  # the match began or closed while it was on its way


async def _reserve(client: Client, kind: str) -> Membership | Problem:
    directory, refusers = client.hub.directory, list[str]()
    for attempts_left in reversed(range(MAX_ATTEMPTS)):
        new = _names.new_match(client.hub.new_seed("/match"))
        room = await directory.find_match(
            kind, new, refusers if attempts_left and len(refusers) < MAX_REFUSALS else None
        )
        if isinstance(room, Problem):
            return room
        reserved = await _joining.reserve(client, f"{kind}:{room}", MayOpen.ALWAYS, matched=True)
        if isinstance(reserved, Membership):
            return reserved
        if reserved != records.NOT_MATCHING:
            if reserved.code != "refused":  # it may never open, and then it would never withdraw
                directory.forget_match(kind, room)
            if room == new:
                return reserved
            refusers.append(room)
    return records.NOT_MATCHING
