"""`/match`. All who ask try the fullest room, whose own `Admit` decides, and those who were too late try again.

The directory offers a new room only if it has no other, so those who ask at once, on any node, go to the same one.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from jobserver.rooms import records, takes_matches
from jobserver.sessions import _joining, _names
from jobserver.sessions._directory import Options, match_pool
from jobserver.sessions._input_methods import narrow
from jobserver.sessions._kinds import MayOpen
from jobserver.sessions._proxy import Membership
from jobserver.wire import Problem

if TYPE_CHECKING:
    from jobserver.sessions._client import Client

MAX_REFUSALS = 3
MAX_ATTEMPTS = 100
MAX_OPTIONS, MAX_VALUE = 8, 64

_KIND = re.compile(r"\s*+([^\s=,]++(?!\s*=))?[\s,]*+")
_OPTION = re.compile(r'([^\s=]++)\s*+=\s*+(?:["“”]([^"“”]*+)["“”]|([^\s=]+?))(?:,?\s++|,?$)')


async def join_typed_match(client: Client, line: str) -> None:
    """`[KIND] [NAME=VALUE ...]`, where a value with spaces is in quotes."""
    found = _KIND.match(line := narrow(line))
    assert found is not None
    kind, options = found[1] or "", {}
    while (at := found.end()) < len(line):
        if (found := _OPTION.match(line, at)) is None or found[1] in options:
            await _joining.settle(client)
            usage = "give each option once, as in /match KIND mode=ranked"
            await _joining.refuse_join(client, Problem("bad_arguments", f"can't take {line[at:][:40]!r}; {usage}"))
            return
        options[found[1]] = found[3] or found[2]
    await join_match(client, kind, options)


async def join_match(client: Client, wanted: str, options: Options) -> None:
    await _joining.settle(client)
    if complaint := _complaint_about(options):
        await _joining.refuse_join(client, Problem("bad_arguments", complaint))
        return
    kinds = [kind for kind, factory in client.hub.kinds.items() if takes_matches(factory)]
    kind = _names.key(wanted) if wanted else next(iter(kinds), "")
    if kind not in kinds:
        choice = f"the kinds with quick match are: {', '.join(kinds)}" if kinds else "no kind here has quick match"
        await _joining.refuse_join(client, Problem("bad_room", choice))
        return
    for _ in range(MAX_ATTEMPTS):
        async with client.hub.match_turns[kind]:
            reserved = await _reserve(client, kind, dict(sorted(options.items())))
        if isinstance(reserved, Problem):
            await _joining.refuse_join(client, reserved)
            return
        if await _joining.take_as_asked(client, reserved):
            return
        await _joining.await_answers(client)  # the match began or closed while it was on its way


def _complaint_about(options: Options) -> str | None:
    if len(options) > MAX_OPTIONS:
        return f"a match takes up to {MAX_OPTIONS} options"
    for name, value in options.items():
        if not _names.is_valid(name):
            return f"an option's name is {_names.RULE}"
        if not isinstance(value, str) or len(value) > MAX_VALUE:
            return f"the option {name} must be a string of up to {MAX_VALUE} characters"
    return None


async def _reserve(client: Client, kind: str, options: Options) -> Membership | Problem:
    directory, pool, refusers = client.hub.directory, match_pool(kind, options), list[str]()
    for attempts_left in reversed(range(MAX_ATTEMPTS)):
        new = _names.new_match(client.hub.new_seed("/match"))
        room = await directory.find_match(
            pool, new, refusers if attempts_left and len(refusers) < MAX_REFUSALS else None
        )
        if isinstance(room, Problem):
            return room
        reserved = await _joining.reserve(client, f"{kind}:{room}", MayOpen.ALWAYS, options=options)
        if isinstance(reserved, Membership):
            return reserved
        if reserved != records.NOT_MATCHING:
            if reserved.code != "refused":  # it may never open, and then it would never withdraw
                directory.forget_match(pool, f"{kind}:{room}")
            if room == new:
                return reserved
            refusers.append(room)
    return records.NOT_MATCHING
