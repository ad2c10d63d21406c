"""The class that a game subclasses."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from jobserver.rooms._host import RoomHost
from jobserver.rooms._session import Session, checked_text
from jobserver.timer import Timer, checks
from jobserver.wire import Text, game_packet

T = TypeVar("T")

_HOOKS = ("on_admit", "on_join", "on_message", "on_packet", "on_leave", "on_flush", "on_close")


class Room:
    """A game's state and rules. Its hooks and timers run one at a time, in time order, so it needs no locks.

    A hook that raises is logged, its session gets `! internal_error`, and the room goes on.
    """

    flush_interval: float | None = None
    """Seconds between flushes. Defaults to the server's setting."""

    max_sessions: int | None = None

    help: str = ""
    """Added to `/help`."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in _HOOKS:
            checks.body(f"{cls.__name__}.{name}", getattr(cls, name))

    def __init__(self, name: str) -> None:
        # A long name, because `_host` is one that games use themselves.
        self._room_host = RoomHost(self, checked_text("name", name))

    @property
    def name(self) -> str:
        return self._room_host.name

    @property
    def timer(self) -> Timer:
        """The room's clock. Inside a job, `now` is that job's own time, whenever the flush came."""
        return self._room_host.runner.timer

    @property
    def sessions(self) -> Sequence[Session]:
        """The members, in the order they joined. It is safe to kick or move them while looping."""
        return _Members(self._room_host)

    def on_admit(self, session: Session) -> str | None:
        """Return a reason to refuse this session, or None to let it in."""
        return None

    def on_join(self, session: Session) -> None:
        """It is a member now."""

    def on_message(self, session: Session, text: str) -> None:
        """It sent a line that is not a built-in command."""

    def on_packet(self, session: Session, packet_id: int, payload: bytes) -> None:
        """It sent one of the game's own packets."""

    def on_leave(self, session: Session, reason: str) -> None:
        """Runs once for each `on_join`. `reason` is "quit", "moved", "kicked", "dropped" or "closed"."""

    def on_flush(self) -> None:
        """Runs at every flush, before the write. A room that defines it is woken even when idle."""

    def on_close(self) -> None:
        """The last member has left."""

    def broadcast(self, text: str, *, sender: Session | None = None, skip: Session | None = None) -> None:
        """Send a line to every member but `skip`, with the next flush. With a `sender` it is `<name> text`."""
        if not isinstance(text, str):
            checked_text("text", text)
        if not (skip is None or isinstance(skip, Session)):
            raise TypeError(f"skip must be a Session, not {type(skip).__name__}")
        if isinstance(sender, Session):
            message = Text(text, sender._id, sender._name)
        elif sender is None:
            message = Text(text)
        else:
            raise TypeError(f"sender must be a Session, not {type(sender).__name__}")
        self._room_host.broadcast(message, skip)

    def broadcast_packet(self, packet_id: int, payload: bytes) -> None:
        """Send a packet to every member on the packet port, with the next flush."""
        self._room_host.broadcast(game_packet(packet_id, payload), None)

    def push(self, fn: Callable[..., object], *args: Any) -> None:
        """Run `fn(*args)` as a job of this room. Any thread may call it. A closed room drops the job."""
        checks.function("fn", fn)
        self._room_host.errands.push(fn, args)

    async def call(self, fn: Callable[..., T], *args: Any) -> T:
        """Like `push`, for the result or the error. Raises `RuntimeError` if the room closes first."""
        checks.function("fn", fn)
        result: Future[T] = Future()
        self._room_host.errands.call(fn, args, result)
        return await asyncio.wrap_future(result)

    def spawn(self, awaitable: Awaitable[T], then: Callable[[asyncio.Task[T]], object] | None = None) -> None:
        """Start async work, such as a save. `then(task)` comes back as a job, unless the room has closed.

        The work outlives the room. An error that no `then` receives is logged.
        """
        if not inspect.isawaitable(awaitable):
            raise TypeError(
                f"awaitable must be awaitable, not {type(awaitable).__name__}; "
                "call the async def, or wrap blocking work in asyncio.to_thread(fn, *args)"
            )
        if then is not None:
            checks.function("then", then)
        self._room_host.errands.spawn(awaitable, then)

    def close(self, reason: str = "") -> None:
        """Deliver pending output and the reason, move the members to the lobby, and end the room's timers."""
        self._room_host.close(checked_text("reason", reason))


class _Members(Sequence[Session]):
    """A view, so that `len(room.sessions)` costs nothing in a lobby of thousands."""

    def __init__(self, host: RoomHost) -> None:
        self._members = host.members

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, session: object) -> bool:
        return isinstance(session, Session) and session in self._members

    def __iter__(self) -> Iterator[Session]:
        return iter(list(self._members))

    def __getitem__(self, index: Any) -> Any:
        return list(self._members)[index]

    def __repr__(self) -> str:
        return repr(list(self._members))
