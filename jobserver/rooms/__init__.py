"""Rooms, sessions and the built-in commands. No sockets: the server and `Sim` both plug in here."""

from jobserver.rooms._room import Room
from jobserver.rooms._session import Session

__all__ = ["Room", "Session"]
