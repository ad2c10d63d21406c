"""Turns one room's view records into the `room` and `patch` messages of its clients on this node."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jobserver.rooms import records
from jobserver.sessions._outbox import Outbox
from jobserver.timer import Timer
from jobserver.wire import PATCH_ID, ROOM_ID, Packet, in_pieces, to_json

if TYPE_CHECKING:
    from jobserver.sessions._client import Client
    from jobserver.sessions._proxy import Membership


class ViewFeed:
    __slots__ = ("_offset", "_outbox", "_own", "_timer")

    def __init__(self, outbox: Outbox, timer: Timer) -> None:
        self._outbox, self._timer = outbox, timer
        self._own: dict[Membership, records.OwnViews] = {}  # of the flush whose `SharedViews` is yet to come
        self._offset: float | None = None  # of the room's time from the timer's

    @property
    def now(self) -> float | None:
        """The room's time in seconds, once it has sent views."""
        return None if self._offset is None else round(self._timer.now + self._offset, 4)

    def add(self, membership: Membership, record: records.OwnViews) -> None:
        self._own[membership] = record

    def send(self, shared: records.SharedViews) -> None:
        self._offset, time = shared.now / 1e6 - self._timer.now, round(shared.time / 1e6, 4)
        own, self._own = self._own, {}
        messages: dict[Client, list[Packet]] = {}
        for membership, record in own.items():
            client = membership.client
            if record.are_whole:
                messages[client] = room_message(membership.proxy.target, client.stay, record.views, time, self.now)
            else:
                messages[client] = _patch(b",".join(filter(None, (shared.views, record.views))), time)
        self._outbox.send_views(_patch(shared.views, time) if shared.views else [], messages)
        for membership, record in own.items():
            if record.are_whole:
                for answer in membership.note_shown():
                    self._outbox.send(membership.client, answer, at_once=False)


def room_message(
    room: str | None, stay: int, views: bytes = b"", time: float | None = None, now: float | None = None
) -> list[Packet]:
    head = to_json({"type": "room", "room": room, "stay": stay, "time": time, "now": now})
    return in_pieces(ROOM_ID, b'%b,"views":{%b}}' % (head[:-1], views))


def _patch(views: bytes, time: float) -> list[Packet]:
    return in_pieces(PATCH_ID, b'{"type":"patch","time":%r,"views":{%b}}' % (time, views))
