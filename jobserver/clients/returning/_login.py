"""`/login`. A user has one session in the whole cluster: the first login makes it, and each later one takes it over."""

from __future__ import annotations

from jobserver.clients import _names
from jobserver.clients._answer import pause
from jobserver.clients._directory import NOT_HERE
from jobserver.clients._link import Claim
from jobserver.clients._player import Player
from jobserver.clients._traveller import Reason
from jobserver.clients.returning._terms import UNANSWERED, Authenticator, User
from jobserver.wire import Problem, Text

MAX_FAILURES = 5
RETRY_SECONDS = (0, 0, 0.1, 0.2, 0.4, 0.8, 1.6)  # the session that it finds may be ending, or its node dead

REFUSED = Problem("login_failed", "that credential was refused")
MISSING = Problem("login_failed", "give your credential, as in /login CREDENTIAL")
SECOND = Problem("login_failed", "you are logged in already; to be someone else, /quit and connect again")


async def log_in(player: Player, authenticator: Authenticator, credential: str) -> None:
    await player.settle()
    if player.ending:
        return
    if player.user_id is not None or not credential:
        _refuse(player, SECOND if player.user_id is not None else MISSING)
    elif user := await check_credential(player, authenticator, credential):
        await become(player, user)


async def check_credential(player: Player, authenticator: Authenticator, credential: str) -> User | None:
    """After None, the player has been told why not."""
    if user := authenticator.recall(player.id, credential):
        return user
    player.login_check = authenticator.ask(credential)
    outcome: User | Problem = await player.login_check or REFUSED
    player.login_check = None
    if isinstance(outcome, User):
        return outcome
    _refuse(player, outcome)
    return None


def _refuse(player: Player, problem: Problem) -> None:
    if not player.ending:
        player.failed_logins += 1
        player.refuse(problem._replace(fatal=player.failed_logins >= MAX_FAILURES))


async def become(player: Player, user: User, *, announce: bool = True) -> None:
    """Afterwards it is that user, or has given its connection to the user's session, or has been told why not."""
    for wait in RETRY_SECONDS:
        if wait:
            await pause(player.hub.timer, wait)
        if player.ending:
            return
        holder = await player.hub.directory.claim_user(user.id, player)
        if holder is None:
            await _begin(player, user, announce)
            return
        problem = holder if isinstance(holder, Problem) else await holder.give(Claim(user.id), player)
        if problem is None:
            player.end(Reason.DROPPED, "dropped")
            return
        if problem != NOT_HERE:
            player.refuse(problem)
            return
    player.refuse(UNANSWERED)


async def _begin(player: Player, user: User, announce: bool) -> None:
    directory, barrier = player.hub.directory, player.barrier
    if player.ending or (barrier and barrier.fatal):
        directory.release_user(user.id, player)
        if barrier and not player.ending:
            player.refuse(barrier)
        return
    player.user_id = user.id
    await player.start_anew(user.data)
    await _take_name(player, _names.made_legal(user.name))
    if announce:
        player.send_now(Text(f"* Logged in as {player.name}."))
    for room in await player.hub.saved.rooms_of(user.id) if player.hub.saved else ():
        if await player.return_to(room, announce=announce):
            return


async def _take_name(player: Player, name: str) -> None:
    """If even the one with its id can't be had, it keeps its guest's name."""
    for choice in (name, *[_names.with_suffix(name, number) for number in (2, 3, 4, player.id)]):
        if (problem := await player.rename(choice)) is None or problem.code == "unavailable":
            return
