"""The JSON messages that a client gets from its session, and not from a room. docs/wire.md gives their fields."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jobserver.rooms import records
from jobserver.sessions._view_feed import room_message
from jobserver.wire import JSON_ID, MAX_PAYLOAD, Me, Packet, Problem, error_packet, json_packet, result_packet

if TYPE_CHECKING:
    from jobserver.sessions._client import Client


def answer(client: Client, request_id: int | None, problem: Problem | None = None) -> None:
    client.send_now(result_packet(request_id) if problem is None else error_packet(request_id, problem))


def answer_request(client: Client, problem: Problem | None = None) -> None:
    """The one that its running procedure serves, unless that has been answered."""
    request_id, client.request = client.request, None
    if request_id is not None:
        answer(client, request_id, problem)


def answer_with_json(client: Client, value: bytes) -> None:
    """Likewise, with a result."""
    assert client.request is not None
    payload = b'{"type":"result","id":%d,"value":%b}' % (client.request, value)
    if len(payload) > MAX_PAYLOAD:
        answer_request(client, Problem("unavailable", f"the answer is over {MAX_PAYLOAD:,} bytes of JSON"))
    else:
        client.request = None
        client.send_now(Packet(JSON_ID, payload))


def send_identity(client: Client) -> None:
    if client.speaks_json:
        me = Me(client.id, client.user_id, client.name, client.is_spectator)
        client.send_now(json_packet("me", **me._asdict()))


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
