"""`/resume`, which asks for a token, and `/resume TOKEN N`, which comes back with one."""

from __future__ import annotations

import re

from jobserver.clients._link import Claim
from jobserver.clients._player import Player
from jobserver.clients._traveller import Reason
from jobserver.clients.returning._tether import Tether
from jobserver.wire import FramedFormat, Problem, Text

_CLAIM = re.compile(r"([\w.-]{1,100})\s+([0-9]{1,18})", re.ASCII)

NO_TOKENS = Problem("unknown_command", "/resume is for the web and packet ports; on this one, log in again")
MALFORMED = Problem("resume_failed", "write it as /resume TOKEN N, where N counts the messages that you have received")
NOT_NEW = Problem("resume_failed", "resume on a new connection, before any login or token of its own")


def issue_token(player: Player) -> None:
    """At once, as both sides count from the next message. A second token ends the first."""
    link = player.link
    if not isinstance(link.format, FramedFormat):
        player.tell(NO_TOKENS.line)
    elif player.barrier and player.barrier.fatal:
        player.refuse(player.barrier)
    else:
        player.use(Tether(player.hub.directory, player.hub.tapes, link.untied(), player))


async def resume(player: Player, arguments: str) -> None:
    await player.settle()
    if (problem := await _hand_over(player, arguments)) is None:
        player.end(Reason.DROPPED, "dropped")
    else:
        player.send_now(Text(problem.line))


async def _hand_over(player: Player, arguments: str) -> Problem | None:
    if player.user_id is not None or player.link.resumable:
        return NOT_NEW
    if (found := _CLAIM.fullmatch(arguments)) is None:
        return MALFORMED
    holder = await player.hub.directory.find_token(found[1])
    return holder if isinstance(holder, Problem) else await holder.give(Claim(None, found[1], int(found[2])), player)
