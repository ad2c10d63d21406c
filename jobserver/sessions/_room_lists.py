"""What there is to join: `/rooms`, the rooms that have a listing, and the description that a page draws itself from."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from jobserver.rooms import (
    MAX_LISTED,
    CallResult,
    list_line,
    may_take_spectators,
    opens_on_join,
    records,
    takes_matches,
)
from jobserver.sessions import _calls, _json_output, _names
from jobserver.sessions._deferred import Deferred
from jobserver.sessions._directory import Listings
from jobserver.wire import MAX_PAYLOAD, Problem, read_value, to_json

if TYPE_CHECKING:
    from jobserver.sessions._client import Client
    from jobserver.sessions._hub import Hub

PAGE_ROOMS, PAGE_BYTES = 200, MAX_PAYLOAD - 1024


def kind_prefix(hub: Hub, kind: str | None) -> str | Problem:
    """What the targets of that kind's rooms begin with. No kind is any kind."""
    if kind and _names.key(kind) not in hub.kinds:
        return hub.unknown_kind()
    return f"{_names.key(kind)}:" if kind else ""


def checked_prefix(hub: Hub, kind: str | None) -> str:
    """For a game's own call."""
    if not (kind is None or isinstance(kind, str)):
        raise TypeError(f"kind must be a str, not {type(kind).__name__}")
    if isinstance(prefix := kind_prefix(hub, kind), Problem):
        raise ValueError(f"there is no kind {kind!r}; {prefix.text}")
    return prefix


def read_page(hub: Hub, prefix: str, start: str) -> Deferred[CallResult]:
    """Its value is some of the rooms, and where to go on, if anywhere."""
    return hub.start_request(_read_page(hub, prefix, start))


async def _read_page(hub: Hub, prefix: str, start: str) -> CallResult:
    page = await hub.directory.listings(prefix, start, PAGE_ROOMS)
    return _calls.refusal(page) if isinstance(page, Problem) else CallResult((_decoded(page), page.next))


async def answer_rooms(client: Client, kind: str, start: str) -> None:
    if isinstance(page := await _listings(client, kind, start, PAGE_ROOMS), Problem):
        client.refuse(page)
        return
    entries, size, next_target = [], 0, page.next
    for target, entry in page.entries.items():
        if (size := size + len(entry) + 1) > PAGE_BYTES:
            next_target = target
            break
        entries.append(entry)
    _json_output.answer_with_json(client, b'{"rooms":[%b],"next":%b}' % (b",".join(entries), to_json(next_target)))


async def answer_describe(client: Client) -> None:
    hub, membership = client.hub, client.membership
    public = await hub.directory.public_rooms(MAX_LISTED)
    actions = membership and (await membership.proxy.ask(records.Describe)).value
    about = {
        "kinds": [
            {
                "name": kind,
                "match": takes_matches(each),
                "join": opens_on_join(each),
                "watch": may_take_spectators(each),
            }
            for kind, each in hub.kinds.items()
        ],
        "rooms": [] if isinstance(public, Problem) else public[1],
        "login": hub.authenticator is not None,
        "rename": not hub.auth.has_accounts,
    }
    _json_output.answer_with_json(client, b'%b,"actions":%b}' % (to_json(about)[:-1], actions or b"[]"))


async def tell_rooms(client: Client, kind: str) -> None:
    """`/rooms` names the rooms that anyone may open, and `/rooms KIND` shows those that have a listing."""
    client.tell(await (_listed_rooms_text(client, kind) if kind else _public_rooms_text(client.hub)))


async def _listed_rooms_text(client: Client, kind: str) -> str:
    if isinstance(page := await _listings(client, kind, "", MAX_LISTED), Problem):
        return page.line
    lines = [
        f"* {room['name']}, with {room['players']} in it: {to_json(room['listing']).decode()}"
        for room in _decoded(page)
    ]
    return "\n".join(lines + ["* There are more."] * bool(page.next)) or "* No room of that kind is listed."


async def _public_rooms_text(hub: Hub) -> str:
    if isinstance(found := await hub.directory.public_rooms(MAX_LISTED - 1), Problem):
        return found.line
    total, targets = found
    entries = [f"{name} ({kind})" for kind, name in map(_names.split_target, targets)]
    return list_line(f"{total + 1} room{'s' if total else ''}", [f"lobby ({hub.lobby_kind})", *entries], total + 1)


async def _listings(client: Client, kind: str, start: str, most: int) -> Listings | Problem:
    prefix = kind_prefix(client.hub, kind)
    return prefix if isinstance(prefix, Problem) else await client.hub.directory.listings(prefix, start, most)


def _decoded(page: Listings) -> list[dict[str, Any]]:
    return [read_value(json.loads(entry), dict) for entry in page.entries.values()]
