"""A player across rooms and connections, and the hub that holds both. No sockets. Internal to the package."""

from jobserver.clients import _names as names
from jobserver.clients._answer import Answer, start
from jobserver.clients._client import ROOM_LOST, Client
from jobserver.clients._directory import Directory, Named, name_taken, room_entry
from jobserver.clients._hub import Hub
from jobserver.clients._kinds import MayOpen, checked_kinds
from jobserver.clients._open_rooms import OpenRooms
from jobserver.clients._place import LOST, UNREACHABLE, Place

__all__ = ["LOST", "ROOM_LOST", "UNREACHABLE", "Answer", "Client", "Directory", "Hub", "MayOpen", "Named"]
__all__ += ["OpenRooms", "Place", "checked_kinds", "name_taken", "names", "room_entry", "start"]
