"""A client, as one room sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from jobserver.wire import Text, game_packet

if TYPE_CHECKING:
    from jobserver.rooms._seat import LocalSeat


class Session:
    """One stay of one client in one room. After `on_leave`, its methods do nothing.

    `data` is a dict of plain values that travels with the client to its next room.
    """

    def __init__(self, seat: LocalSeat, session_id: int, name: str, data: dict[Any, Any]) -> None:
        self._seat: LocalSeat | None = seat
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
        if self._seat is not None:
            self._seat.send(message)

    def send_packet(self, packet_id: int, payload: bytes) -> None:
        """Send a packet with the room's next flush. Line clients don't get it."""
        packet = game_packet(packet_id, payload)
        if self._seat is not None:
            self._seat.send(packet)

    def kick(self, reason: str = "") -> None:
        """Deliver its pending output and the reason, then disconnect it. `on_leave` follows the running job."""
        checked_text("reason", reason)
        if self._seat is not None:
            self._seat.kick(reason)

    def move(self, target: str) -> None:
        """Act as if it had sent `/join target`. If that is refused, it is told and stays."""
        checked_text("target", target)
        if self._seat is not None:
            self._seat.move(target)

    def _afford(self, text: str) -> bool:
        """Charge a line that a timer says for this session to its rate, if there is room."""
        return self._seat is not None and self._seat.occupant.afford(len(text.encode()))

    def __repr__(self) -> str:
        return f"<Session {self._name}#{self._id}>"


def checked_text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    return value
