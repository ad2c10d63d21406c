"""The JSON messages that a client gets from its session, and not from a room. docs/wire.md gives their fields."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jobserver.rooms import records
from jobserver.sessions._view_feed import room_message
from jobserver.wire import Problem, error_packet, json_packet, result_packet

if TYPE_CHECKING:
    from jobserver.sessions._client import Client


def answer(client: Client, request_id: int | None, problem: Problem | None = None) -> None:
    client.send_now(result_packet(request_id) if problem is None else error_packet(request_id, problem))


def answer_request(client: Client, problem: Problem | None = None) -> None:
    """The one that its running procedure serves, unless that has been answered."""
    request_id, client.request = client.request, None
    if request_id is not None:
        answer(client, request_id, problem)


def send_identity(client: Client) -> None:
    if client.speaks_json:
        client.send_now(json_packet("me", id=client.id, user_id=client.user_id, name=client.name, spectator=False))


def send_closed(client: Client, cause: str) -> None:
    if client.speaks_json:
        client.send_now(json_packet("closed", reason=cause))


def subscribe(client: Client) -> None:
    """See that it gets a `room` message. One that is between rooms gets that from the next."""
    membership = client.membership
    if not (client.speaks_json and client.connected):
        return
    if membership is None:
        if client.barrier:
            _send_room(client, None)
    elif membership.has_views:
        membership.proxy.post(records.Subscribe(membership.seat))
    elif membership.entered:
        _send_room(client, membership.proxy.target)
        for result in membership.note_shown():
            client.send_now(result)


def _send_room(client: Client, target: str | None) -> None:
    """For a room that has no views, and so need not know."""
    client.link.reply(b"".join(map(client.link.format.encode, room_message(target, client.stay))))
