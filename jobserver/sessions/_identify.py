"""The login that comes with a connection's handshake, by the game's `identify`.

A user who has no session is logged in at once. One who has a session may have come to resume it, and a login would end
its token. So that client's login is *pending*: it may say `hello` and resume, and anything else logs it in first.
Silence never does, as a connection that its client has given up must not displace the one that came after it.
"""

from __future__ import annotations

from contextvars import Context
from typing import TYPE_CHECKING

from jobserver.sessions._login import LOGIN_SECONDS, UNANSWERED, Authenticator, ask_who, become, begin_session
from jobserver.wire import JSON_ID, BadRequest, Heard, Packet, Problem, read_request

if TYPE_CHECKING:
    from jobserver.sessions._client import Client

PENDING = Problem("login_required", "you have a session already; to take it over, connect and send something")


async def identify(client: Client, identifier: Authenticator, handshake: object, context: Context) -> bool:
    """False if the client is a guest."""
    user = await ask_who(client, identifier, handshake, context)
    if client.ending:
        pass
    elif user is None:
        return False
    elif isinstance(user, Problem):
        client.expel(user)
    else:
        client.is_identified = True
        if await client.hub.directory.claim_user(user.id, client) is None:
            await begin_session(client, user)
        else:
            client.pending_login = user
            if not (client.barrier and client.barrier.fatal):
                client.bar(PENDING, LOGIN_SECONDS)
    return True


def needs_login(client: Client, event: Heard) -> bool:
    if isinstance(event, str):
        return not event.startswith(("/resume ", "/quit"))
    if isinstance(event, Packet) and event.id == JSON_ID:
        try:
            return read_request(event.payload, client.hub.max_line)["type"] not in ("hello", "resume")
        except BadRequest:
            return False
    return isinstance(event, Packet)


async def finish_login(client: Client) -> None:
    user, client.pending_login = client.pending_login, None
    assert user is not None
    await become(client, user)
    if client.user_id is None and not client.ending:  # it must not go on as a guest
        client.expel(UNANSWERED)
