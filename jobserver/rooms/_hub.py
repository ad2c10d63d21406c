"""All the rooms and clients of one server, or of one `Sim`."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Iterator, Mapping
from time import monotonic
from typing import Any, TypeAlias

from jobserver._log import LimitedLog, describe
from jobserver.rooms import _names
from jobserver.rooms._client import Client
from jobserver.rooms._directory import Directory
from jobserver.rooms._host import INTERNAL_ERROR, RoomHost
from jobserver.rooms._roles import Place
from jobserver.rooms._room import Room
from jobserver.rooms._runner import OPENING_DATE
from jobserver.rooms._session import Session
from jobserver.rooms._tally import Tally
from jobserver.timer import FATAL, SLICE_SECONDS, Timer
from jobserver.wire import Problem

RoomFactory: TypeAlias = Callable[[str], Room]

# Steps of the golden ratio spread any number of rooms evenly over the flush interval.
PHASE_STEP = 0.6180339887498949

DATE_CHECK_SECONDS = 30
DATE_CHECKS_PER_TURN = 500


class Hub:
    slice_seconds = SLICE_SECONDS

    def __init__(
        self,
        timer: Timer,
        kinds: Mapping[str, RoomFactory],
        default_lobby: RoomFactory,
        flush_interval: float,
        directory: Directory,
    ) -> None:
        self.timer, self.flush_interval, self.directory = timer, flush_interval, directory
        self.kinds = {kind: factory for kind, factory in kinds.items() if kind != _names.LOBBY}
        self.lobby_kind = _names.LOBBY if _names.LOBBY in kinds else "chat"
        self._lobby_factory = kinds.get(self.lobby_kind, default_lobby)
        self.hosts: dict[str, RoomHost] = {}
        self.clients: dict[int, Client] = {}
        self.tasks: set[asyncio.Task[Any]] = set()
        self.tally = Tally()
        self.log = LimitedLog()
        self.observe_flush: Callable[[float, float], None] = lambda lateness, duration: None
        self._phase = -PHASE_STEP
        self._later: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._delivering = False

    def watch_date(self) -> Generator[float, None, None]:
        """A script that has the rooms notice a step of the system clock, without a flush."""
        while True:
            yield DATE_CHECK_SECONDS
            for count, host in enumerate(list(self.hosts.values()), 1):
                host.runner.clock.check_date()
                if count % DATE_CHECKS_PER_TURN == 0:
                    yield 0

    def next_phase(self) -> float:
        self._phase = (self._phase + PHASE_STEP) % 1.0
        return self._phase

    # Rooms

    def lobby(self) -> RoomHost:
        if _names.LOBBY not in self.hosts:
            self._open(_names.LOBBY, self.lobby_kind, self._lobby_factory)
        return self.hosts[_names.LOBBY]

    async def find_room(self, target: str) -> Place | Problem:
        """The room that `name` or `kind:name` means, opened if need be."""
        kind, _, name = (part.strip() for part in target.rpartition(":"))
        kind = _names.key(kind)
        if not _names.is_valid(name) or (kind and not _names.is_valid(kind)):
            return Problem("bad_room", f"a room's name is {_names.RULE}, as in /join r1 or /join KIND:r1")
        place = await self._find_or_open(name, kind)
        if kind and not isinstance(place, Problem) and place.kind != kind:
            return Problem("bad_room", f"{place.name} is open, and of the kind {place.kind}; pick another name")
        return place

    async def _find_or_open(self, name: str, kind: str) -> Place | Problem:
        key = _names.key(name)
        if key == _names.LOBBY:
            return self.lobby()
        kind = kind or next(iter(self.kinds), "")
        if kind not in self.kinds and key not in self.hosts:
            return Problem("bad_room", f"the kinds of room here are: {', '.join(self.kinds) or 'only the lobby'}")
        while key not in self.hosts:
            if self.directory.holds(key):
                try:
                    return self._open(name, kind, self.kinds[kind])
                except FATAL:
                    raise
                except BaseException as error:
                    self.directory.release_room(key)
                    self.report(error, name, self.kinds[kind], None)
                    return INTERNAL_ERROR
            if elsewhere := await self.directory.claim_room(key, name, kind):
                return elsewhere
        return self.hosts[key]

    def _open(self, name: str, kind: str, factory: RoomFactory) -> RoomHost:
        opening = OPENING_DATE.set(self.timer.utcnow)
        try:
            room = factory(name)
        finally:
            OPENING_DATE.reset(opening)
        if not isinstance(room, Room):
            raise TypeError(f"the factory of the kind {kind} must return a Room, not {type(room).__name__}")
        if "_room_host" not in vars(room):
            raise TypeError(f"{type(room).__name__}.__init__ must call super().__init__(name)")
        host = room._room_host
        host.open(self, name, kind, every_beat=getattr(room.on_flush, "__func__", None) is not Room.on_flush)
        self.hosts[host.key] = host
        return host

    def forget_room(self, host: RoomHost) -> None:
        if self.hosts.get(host.key) is host:
            del self.hosts[host.key]
            self.directory.release_room(host.key)

    # From rooms to clients

    def later(self, fn: Callable[..., object], *args: Any) -> None:
        """Call this once no room is running, so that a client's next step never starts inside a room's job."""
        self._later.append((fn, args))

    def deliver(self) -> None:
        if self._delivering or not self._later:
            return
        self._delivering = True
        deadline = monotonic() + self.slice_seconds
        try:
            while self._later and monotonic() < deadline:
                fn, args = self._later.popleft()
                fn(*args)
        finally:
            self._delivering = False
            if self._later:
                self.timer.after(0, self.deliver)

    # Spawned work and reports

    def spawn(self, awaitable: Awaitable[Any], done: Callable[[asyncio.Task[Any]], None]) -> None:
        task = asyncio.create_task(awaitable if asyncio.iscoroutine(awaitable) else _awaited(awaitable))
        self.tasks.add(task)
        task.add_done_callback(done)
        task.add_done_callback(self.tasks.discard)

    def report(self, error: BaseException, room: str, fn: object, session: Session | None, **names: Any) -> None:
        self.tally.job_errors += 1
        fields: dict[str, object] = {"room": room, **(describe(fn) if fn is not None else {}), **names}
        if session is not None:
            fields |= {"session": session.name, "session_id": session.id}
        self.log("error", "job failed", exc_info=error, **fields)

    def report_slow(self, room: str, fn: object, seconds: float) -> None:
        self.log("warning", "slow job", room=room, seconds=round(seconds, 3), **describe(fn))


class OpenRooms(Mapping[str, Room]):
    """A live view of a hub's rooms, by name in any letter case."""

    def __init__(self, hosts: Mapping[str, RoomHost]) -> None:
        self._hosts = hosts

    def __getitem__(self, name: str) -> Room:
        if not isinstance(name, str) or (host := self._hosts.get(_names.key(name))) is None:
            raise KeyError(name)
        return host.room

    def __iter__(self) -> Iterator[str]:
        return iter([host.name for host in list(self._hosts.values())])

    def __len__(self) -> int:
        return len(self._hosts)

    def __repr__(self) -> str:
        return repr(dict(self))


def checked_kinds(rooms: RoomFactory | Mapping[str, RoomFactory]) -> dict[str, RoomFactory]:
    """Kinds by name. A lone factory's kind is its own name, in lower case."""
    if not isinstance(rooms, Mapping):
        name = getattr(rooms, "__name__", "")
        rooms = {name if _names.is_valid(name) and _names.key(name) != _names.LOBBY else "room": rooms}
    if not rooms:
        raise ValueError("rooms must name at least one kind")
    for kind, factory in rooms.items():
        if not isinstance(kind, str) or not _names.is_valid(kind):
            raise ValueError(f"the name of a kind is {_names.RULE}, not {kind!r}")
        if not callable(factory):
            raise TypeError(f"rooms must be Room classes or factories, not {type(factory).__name__}")
    return {_names.key(kind): factory for kind, factory in rooms.items()}


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
