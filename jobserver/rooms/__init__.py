"""One room: what enters it, when that runs, and what comes out. It knows no client, hub or socket.

The names on the first line of `__all__` are public, as `jobserver` exports them. The others are internal.
"""

from jobserver.rooms import _records as records
from jobserver.rooms._allowance import BURST_SECONDS, Allowance
from jobserver.rooms._calls import CallError, Ending, Request, checked_request, find_method
from jobserver.rooms._core import MAX_LISTED, listing
from jobserver.rooms._grid import grouped, new_phases
from jobserver.rooms._host import STALL_MICROS, Host
from jobserver.rooms._jobs import attempt
from jobserver.rooms._meter import Stopwatch
from jobserver.rooms._room import Room, RoomFactory, open_room, opens_on_join, takes_matches
from jobserver.rooms._scheduler import Scheduler, longest_wait
from jobserver.rooms._session import Session, checked_text, facts_of
from jobserver.rooms.saved._absent import RETURN_SECONDS
from jobserver.rooms.saved._commits import discard
from jobserver.rooms.saved._core import raise_error
from jobserver.rooms.saved._host import SavedHost
from jobserver.rooms.saved._room import SavedRoom, saved_class
from jobserver.rooms.saved._save import Save, unpack_post, unseal
from jobserver.rooms.saved._vault import Change, user_key

__all__ = ["CallError", "Room", "SavedRoom", "Session"]
__all__ += ["BURST_SECONDS", "MAX_LISTED", "RETURN_SECONDS", "STALL_MICROS", "Allowance", "Change", "Ending", "Host"]
__all__ += ["Request", "RoomFactory", "Save", "SavedHost", "Scheduler", "Stopwatch", "attempt"]
__all__ += ["checked_request", "checked_text", "discard", "facts_of", "find_method", "grouped", "listing"]
__all__ += ["longest_wait", "new_phases", "open_room", "opens_on_join", "raise_error", "records", "saved_class"]
__all__ += ["takes_matches", "unpack_post", "unseal", "user_key"]
