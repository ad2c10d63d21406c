"""One room: what enters it, when that runs, and what comes out. It knows no client, hub or socket.

The names on the first line of `__all__` are public, as `jobserver` exports them. The others are internal.
"""

from jobserver.rooms import _calls as calls
from jobserver.rooms import _records as records
from jobserver.rooms._allowance import BURST_SECONDS, Allowance
from jobserver.rooms._calls import CallError, Ending, Request, checked_request, checked_request_id, find_method
from jobserver.rooms._core import MAX_LISTED, Core, closed_error, listing
from jobserver.rooms._data import travelling_copy
from jobserver.rooms._grid import grouped, new_phases
from jobserver.rooms._host import STALL_MICROS, Host, World, discard
from jobserver.rooms._jobs import Jobs, attempt
from jobserver.rooms._life import CLOSED, NEW, OPEN
from jobserver.rooms._meter import Stopwatch
from jobserver.rooms._options import check_class, opens_on_join, takes_matches
from jobserver.rooms._room import Room, RoomFactory, open_room, saved_class
from jobserver.rooms._scheduler import Scheduler, longest_wait
from jobserver.rooms._session import MEMBER, Session, Stay, checked_text
from jobserver.rooms._tap import Tap

__all__ = ["CallError", "Room", "Session"]
__all__ += ["BURST_SECONDS", "CLOSED", "MAX_LISTED", "MEMBER", "NEW", "OPEN", "STALL_MICROS", "Allowance", "Core"]
__all__ += ["Ending", "Host", "Jobs", "Request", "RoomFactory", "Scheduler", "Stay", "Stopwatch", "Tap", "World"]
__all__ += ["attempt", "calls", "checked_request", "checked_text", "closed_error", "discard", "find_method"]
__all__ += ["grouped", "listing", "longest_wait", "new_phases", "open_room", "opens_on_join", "records", "saved_class"]
__all__ += ["check_class", "checked_request_id", "takes_matches", "travelling_copy"]
