"""What a hub asks about saved rooms. This class answers for a server that has none, and `RoomLoader` for the others."""

from __future__ import annotations

from typing import Any

from jobserver.rooms import CallResult, Request, calls
from jobserver.sessions._calls import NO_REQUEST_IDS
from jobserver.sessions._deferred import Deferred
from jobserver.sessions._kinds import MayOpen
from jobserver.sessions._proxy import RoomProxy, no_saved_room
from jobserver.wire import Problem


class SavedRooms:
    holder: int | None = None  # this process's number in the store

    def saved_kind(self, kind: str, name: str) -> str | None:
        """The saved kind that a target's two parts mean, if any."""
        return None

    async def find(
        self, kind: str, name: str, may_open: MayOpen, options: dict[str, str] | None = None
    ) -> RoomProxy | Problem:
        return no_saved_room(f"{kind}:{name}")

    def arrival(self, room: str) -> Deferred[RoomProxy | Problem] | None:
        """The end of that room's load, if one is under way."""
        return None

    async def rooms_of(self, user_id: str) -> list[str]:
        """Those whose saves have this user as a member, the latest first."""
        return []

    def plain_arguments(self, target: str, method: str, args: tuple[Any, ...]) -> list[Any]:
        """For a call to any room."""
        return calls.copy_arguments(args)

    async def call_once(self, request: Request) -> CallResult:
        """Make a call that has a `request_id`."""
        return NO_REQUEST_IDS

    def fits_with(self, holder: int) -> Deferred[object]:
        """True unless that process is on another store; or else the store's error."""
        return Deferred.resolved(True)

    @property
    def uncounted(self) -> int:
        """How many of the hub's rooms don't count toward its limit."""
        return 0

    @property
    def has_running_tasks(self) -> bool:
        return False

    def trouble(self) -> str | None:
        """Why the store can't be used at the moment, if it can't. Any thread may ask."""
        return None

    def close(self) -> None:
        """It is `closed` once the store has answered all that it was asked."""

    @property
    def closed(self) -> bool:
        return True
