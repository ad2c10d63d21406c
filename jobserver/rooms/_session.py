"""A client, as one room sees it."""

from __future__ import annotations

from typing import Any, Protocol

from jobserver.rooms._records import Act, Kick, Move, Send
from jobserver.wire import Text, game_packet


class Stay(Protocol):
    seat: int

    def act(self, record: Act) -> None: ...
    def afford(self, size: int) -> bool: ...


class Session:
    """One stay of one client in one room. After `on_leave`, its methods do nothing.

    `data` is a dict of plain values that travels with the client to its next room.
    """

    def __init__(self, stay: Stay, session_id: int, name: str, data: dict[Any, Any]) -> None:
        self._seat: Stay | None = stay
        self._id = session_id
        self._name = name
        self._data = data

    @property
    def id(self) -> int:
        """Unique on the server, and the same in every room."""
        return self._id

    @property
    def name(self) -> str:
        return self._name

    @property
    def data(self) -> dict[Any, Any]:
        return self._data

    @data.setter
    def data(self, data: dict[Any, Any]) -> None:
        if not isinstance(data, dict):
            raise TypeError(f"data must be a dict, not {type(data).__name__}")
        self._data = data

    def send(self, text: str) -> None:
        """Send a line with the room's next flush."""
        message = Text(checked_text("text", text))
        if stay := self._seat:
            stay.act(Send(stay.seat, message))

    def send_packet(self, packet_id: int, payload: bytes) -> None:
        """Send a packet with the room's next flush. Line clients don't get it."""
        packet = game_packet(packet_id, payload)
        if stay := self._seat:
            stay.act(Send(stay.seat, packet))

    def kick(self, reason: str = "") -> None:
        """Deliver its pending output and the reason, then disconnect it. `on_leave` follows the running job."""
        checked_text("reason", reason)
        if stay := self._seat:
            stay.act(Kick(stay.seat, reason))

    def move(self, target: str) -> None:
        """Act as if it had sent `/join target`. If that is refused, it is told and stays."""
        checked_text("target", target)
        if stay := self._seat:
            stay.act(Move(stay.seat, target))

    def afford(self, text: str) -> bool:
        """Charge `text` to this session's rate limit, as if it had sent it. False, at no charge, if it is over."""
        size = len(checked_text("text", text).encode(errors="replace"))
        return self._seat is not None and self._seat.afford(size)

    def __repr__(self) -> str:
        return f"<Session {self._name}#{self._id}>"


def checked_text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    return value
