"""The interfaces between a connection, its client and its room.

    Link  <-  Client  ->  Seat          in one process, a `Client` is its seat's `Occupant`;
              Occupant <- RoomHost      in a cluster, stand-ins carry each call between the nodes

Every `Answer` is given sooner or later, even if the room closes or its node dies.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from jobserver.rooms._answer import Answer
from jobserver.wire import Format, Message, Problem

if TYPE_CHECKING:
    from jobserver.rooms._host import RoomHost

Data: TypeAlias = dict[Any, Any]

# Not shown to a client: a join that gets this looks the room up again.
ROOM_GONE = Problem("unavailable", "that room keeps closing or can't be reached; try again")


class LeaveReason(StrEnum):
    QUIT = "quit"
    MOVED = "moved"
    KICKED = "kicked"
    DROPPED = "dropped"
    CLOSED = "closed"


class Link(Protocol):
    """A connection. No call on it waits."""

    format: Format

    def write(self, data: bytes, /) -> None:
        """Send a flush's output. May raise `RuntimeError` if the connection has just closed."""

    def reply(self, data: bytes) -> None:
        """Send something between flushes."""

    def use_encoding(self, name: str) -> str: ...
    def resume_input(self) -> None: ...
    def close(self, cause: str) -> None: ...


class Place(Protocol):
    """An open room, on this node or another."""

    name: str
    kind: str

    def reserve(self, occupant: Any, session_id: int, name: str, data: Data) -> Answer[Seat | Problem]: ...


class Seat(Protocol):
    """What a client can do in its room. Calls take effect in the order made."""

    @property
    def place(self) -> Place: ...

    @property
    def valid(self) -> bool:
        """False once the room has ended its stay."""

    @property
    def settled(self) -> bool:
        """Whether all its lines have run and their output has been written."""

    def settle(self) -> Answer[Data]:
        """Wait until it is settled. Gives a copy of the session's data."""

    def enter(self, data: Data, greeting: str) -> Answer[None]: ...
    def say(self, text: str) -> None: ...
    def packet(self, packet_id: int, payload: bytes) -> None: ...
    def rename(self, name: str) -> None: ...

    def echo(self, text: str) -> None:
        """Have the room send this back, behind the output of earlier lines."""

    def ask(self, question: str) -> None:
        """Have the room answer "who" or "help"."""

    def leave(self, reason: LeaveReason) -> Answer[Data]:
        """Gives the data that travels on. Also gives up a seat that was never entered."""


class Occupant(Protocol):
    """What a room can do to a client."""

    def audience_in(self, host: RoomHost) -> Audience: ...
    def moved(self, seat: Seat, target: str) -> None: ...

    def evicted(self, seat: Seat, reason: LeaveReason, data: Data | None) -> None:
        """The room has ended its stay. With no data, it keeps what it came with."""

    def afford(self, size: int) -> bool:
        """Charge one line of this size to its rate, if there is room."""


class Audience(Protocol):
    """The members of one room that are on one node."""

    def add(self, member: Any) -> None: ...

    def remove(self, member: Any) -> None:
        """What it has not been written yet goes out now."""

    def send(self, member: Any, message: Message) -> None:
        """Goes out with the next flush, or at once to someone who is not a member."""

    def broadcast(self, message: Message, skip: Any) -> None: ...

    def flush(self) -> Iterable[None]:
        """Write once to each member. Yields where the caller may pause."""
