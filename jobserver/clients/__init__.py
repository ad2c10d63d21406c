"""A player across rooms and connections, and the hub that holds both. No sockets.

`User` is public, as `jobserver` exports it. The rest is internal to the package.
"""

from jobserver.clients import _calls as calls
from jobserver.clients import _names as names
from jobserver.clients._answer import Answer, Turnstile, pause, start
from jobserver.clients._client import Client
from jobserver.clients._directory import NOT_HERE, Directory, Holder, LoggedIn, Named, name_taken, room_entry
from jobserver.clients._hub import SHUTTING_DOWN, TOO_MANY_ROOMS, Hub
from jobserver.clients._in_turns import in_turns
from jobserver.clients._input_methods import COMMAND_STARTS
from jobserver.clients._kinds import MayOpen, checked_kinds, is_public, saved_kinds
from jobserver.clients._link import Caller, Claim, Link, Listener
from jobserver.clients._lobby import QuietLobby
from jobserver.clients._open_rooms import OpenRoom, OpenRooms
from jobserver.clients._patience import Deadline
from jobserver.clients._place import HELD_ELSEWHERE, UNLOADABLE, UNREACHABLE, Place, no_saved_room
from jobserver.clients._traveller import ROOM_LOST, Traveller
from jobserver.clients.returning._login import become
from jobserver.clients.returning._tape import Tapes
from jobserver.clients.returning._terms import Authenticate, Terms, User

__all__ = ["User"]
__all__ += ["NOT_HERE", "ROOM_LOST", "UNREACHABLE", "Answer", "Authenticate", "Caller", "Claim", "Client", "Deadline"]
__all__ += ["Directory", "Holder", "Hub", "Link", "Listener", "LoggedIn", "MayOpen", "Named", "OpenRoom"]
__all__ += ["OpenRooms", "Place", "Tapes", "Terms", "Traveller", "become", "checked_kinds", "in_turns", "name_taken"]
__all__ += ["COMMAND_STARTS", "QuietLobby", "names", "room_entry", "saved_kinds", "start"]
__all__ += ["HELD_ELSEWHERE", "SHUTTING_DOWN", "TOO_MANY_ROOMS", "UNLOADABLE", "is_public", "no_saved_room", "pause"]
__all__ += ["Turnstile", "calls"]
