"""The class that a game subclasses for a room that outlives its process."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Literal, TypeVar

from jobserver.rooms import CLOSED, Room, checked_request, closed_error, records
from jobserver.saved._methods import check_post
from jobserver.saved._runner import SavedRunner, check_options
from jobserver.timer import Seconds, checks

T = TypeVar("T")


class SavedRoom(Room):
    """A room whose `state` and timers survive a crash, a deploy and a dead node. It is known as `kind:name`.

    Nothing leaves it before the change behind that is committed. The jobs on `timer` and its named children are saved,
    so they must be methods of the room, with plain keys and arguments. `__init__` runs at every load.
    """

    version: int = 1
    """Of `state`. Raise it to have `on_migrate` run for older saves."""

    while_asleep: Literal["wake", "catch_up", "pause"] = "wake"
    """Out of memory, is it woken for its jobs, do they wait until it is needed, or does its clock stand still?"""

    empty_timeout: Seconds = 30
    open_on_join: bool = False
    max_rate: float = 20

    _room_host_type = SavedRunner
    _room_host: SavedRunner

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        check_options(cls, cls.__name__)
        for name in ("on_create", "on_migrate", "on_load"):
            checks.body(f"{cls.__name__}.{name}", getattr(cls, name))

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.state: dict[Any, Any] = {}

    def on_create(self) -> None:
        """Runs once in the room's life. Fill `state` here, and start its lasting jobs."""

    def on_migrate(self, old_version: int) -> None:
        """The save is of an older `version`. Bring `state` and the jobs up to date."""

    def on_load(self) -> None:
        """Runs each time that it comes into memory, after those two, and before the jobs that are overdue."""

    def post(self, target: str, method: str, *args: Any) -> None:
        """Have the saved room `kind:name` run a public method exactly once. That room is made if need be.

        The post is committed with this room's state. Its arguments are plain, and are copied now.
        """
        host, request = self._room_host, checked_request(target, method, args, create=True)
        if host.is_loading:
            raise TypeError("__init__ runs at every load, so it can't post; do that in on_create")
        if host.core.state is CLOSED:
            raise closed_error(host.jobs.full_name)
        host.clock.check_thread()
        room, cls = host.vault.address(target)
        if cls is not None:
            check_post(cls, method, len(args))
        host.send_post(records.Posted(room, method, request.args))

    def delete(self) -> None:
        """Close the room, and remove its save. What it has posted is still delivered."""
        host = self._room_host
        if host.core.state is CLOSED and not host.core.deleted:
            raise closed_error(host.jobs.full_name)
        host.core.deleted = True  # at once, as an earlier `close()` may be waiting for its turn
        Room.close(self)

    def spawn(self, awaitable: Awaitable[T], then: Callable[[asyncio.Task[T]], object] | None = None) -> None:
        """Like `Room.spawn`, but the work starts only after the commit, so it must not have started already."""
        if asyncio.isfuture(awaitable) or (
            inspect.iscoroutine(awaitable) and inspect.getcoroutinestate(awaitable) != inspect.CORO_CREATED
        ):
            raise TypeError(
                "awaitable has started already, and a saved room's work must wait for the commit; "
                "give a fresh coroutine, not a task or a future"
            )
        super().spawn(awaitable, then)
