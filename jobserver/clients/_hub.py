"""All the rooms and clients of one server, or of one `Sim`."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Generator, Iterator, Mapping
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from jobserver._log import LimitedLog, describe
from jobserver.clients import _names
from jobserver.clients._directory import Directory
from jobserver.clients._place import Place
from jobserver.clients._tally import Tally
from jobserver.rooms import Host, Room, RoomFactory, Scheduler, Session, attempt, open_room, records
from jobserver.timer import SLICE_SECONDS, Timer
from jobserver.wire import Problem

if TYPE_CHECKING:
    from jobserver.clients._client import Client

# Steps of the golden ratio spread any number of rooms evenly over the flush interval.
PHASE_STEP = 0.6180339887498949

DATE_CHECK_SECONDS = 30
DATE_CHECKS_PER_TURN = 500

SHUTTING_DOWN = Problem("unavailable", "the server is shutting down")


class OpenRoom(NamedTuple):
    host: Host
    place: Place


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
        self.rooms: dict[str, OpenRoom] = {}
        self.clients: dict[int, Client] = {}
        self.tasks: set[asyncio.Task[Any]] = set()
        self.scheduler = Scheduler(timer, self.slice_seconds, self.report_fault)
        self.tally = Tally()
        self.log = LimitedLog()
        self.observe_flush: Callable[[float, float], None] = lambda lateness, duration: None
        self.stopping = self._closed = False
        # For seats and questions. From a random start, so that they differ from every other node's.
        self._new_number = count(secrets.randbits(62) + 1).__next__
        self._phase = -PHASE_STEP

    def watch_date(self) -> Generator[float, None, None]:
        """A script that has idle rooms notice a step of the system clock."""
        while True:
            yield DATE_CHECK_SECONDS
            for number, (host, _) in enumerate(list(self.rooms.values()), 1):
                if host.clock.date_step(host.clock.present()) is not None:
                    host.post(records.CatchUp())
                if number % DATE_CHECKS_PER_TURN == 0:
                    yield 0

    def next_phase(self) -> float:
        self._phase = (self._phase + PHASE_STEP) % 1.0
        return self._phase

    # Rooms

    def new_place(self, name: str, kind: str, post: Callable[[Any], None]) -> Place:
        return Place(name, kind, post, self._new_number, self.tally)

    def open_lobby(self) -> Place:
        return self._open(_names.LOBBY, self.lobby_kind, self._lobby_factory)

    async def find_room(self, target: str) -> Place | Problem:
        """The room that `name` or `kind:name` means, opened if need be."""
        kind, _, name = (part.strip() for part in target.rpartition(":"))
        kind = _names.key(kind)
        if not _names.is_valid(name) or (kind and not _names.is_valid(kind)):
            return Problem("bad_room", f"a room's name is {_names.RULE}, as in /join r1 or /join KIND:r1")
        place = await self._find_or_open(name, kind or next(iter(self.kinds), ""))
        if kind and not isinstance(place, Problem) and place.kind != kind:
            return Problem("bad_room", f"{place.name} is open, and of the kind {place.kind}; pick another name")
        return place

    def close_rooms(self, notice: str = "") -> None:
        """For good. The notice may name `{room}`."""
        self._closed = True
        for host, place in list(self.rooms.values()):
            host.post(records.Stop(notice.format(room=place.name)))

    async def _find_or_open(self, name: str, kind: str) -> Place | Problem:
        key = _names.key(name)
        while key not in self.rooms:
            if self._closed:
                self.directory.release_room(key)
                return SHUTTING_DOWN
            if key == _names.LOBBY:
                return self._try_to_open(key, self.lobby_kind, self._lobby_factory)
            if kind not in self.kinds:
                return Problem("bad_room", f"the kinds of room here are: {', '.join(self.kinds) or 'only the lobby'}")
            if self.directory.holds(key):
                return self._try_to_open(name, kind, self.kinds[kind])
            if elsewhere := await self.directory.claim_room(key, name, kind):
                return elsewhere
        return self.rooms[key].place

    def _try_to_open(self, name: str, kind: str, factory: RoomFactory) -> Place | Problem:
        place, error = attempt(self._open, name, kind, factory)
        if error is not None:
            self.directory.release_room(_names.key(name))
            self.report(error, name, factory, None)
        return place or records.INTERNAL_ERROR

    def _open(self, name: str, kind: str, factory: RoomFactory) -> Place:
        key = _names.key(name)
        host = open_room(factory, name, self, is_lobby=key == _names.LOBBY)
        place = self.new_place(name, kind, host.post)
        host.listeners += [partial(self._serve_room, key, host), place.receive]
        self.rooms[key] = OpenRoom(host, place)
        return place

    # What rooms ask of their server

    def _serve_room(self, key: str, host: Host, output: list[records.Output]) -> Iterator[None]:
        for record in output:
            if type(record) is records.Spawn:
                self.spawn(host, record)
            elif type(record) is records.Outcome:
                _resolve(record)
            elif type(record) is records.Closed:
                del self.rooms[key]
                self.directory.release_room(key)
        return iter(())

    def spawn(self, host: Host, record: records.Spawn) -> None:
        awaitable, then, context = record

        def done(task: asyncio.Task[Any]) -> None:
            if then is not None:
                host.post(records.SpawnDone(then, task))
            elif not task.cancelled() and (error := task.exception()) is not None:
                host.jobs.report(error)
            self.tasks.discard(task)

        task = asyncio.create_task(
            awaitable if asyncio.iscoroutine(awaitable) else _awaited(awaitable), context=context
        )
        self.tasks.add(task)
        task.add_done_callback(done)

    def report(self, error: BaseException, room: str, fn: object, session: Session | None, **names: Any) -> None:
        self.tally.job_errors += 1
        fields: dict[str, object] = {"room": room, **(describe(fn) if fn is not None else {}), **names}
        if session is not None:
            fields |= {"session": session.name, "session_id": session.id}
        self.log("error", "job failed", exc_info=error, **fields)

    def report_slow(self, room: str, fn: object, seconds: float) -> None:
        self.log("warning", "slow job", room=room, seconds=round(seconds, 3), **describe(fn))

    def report_fault(self, error: BaseException) -> None:
        """An error that is no job's."""
        self.log("error", "internal error", exc_info=error)


class OpenRooms(Mapping[str, Room]):
    """A live view of a hub's rooms, by name in any letter case."""

    def __init__(self, rooms: Mapping[str, OpenRoom]) -> None:
        self._rooms = rooms

    def __getitem__(self, name: str) -> Room:
        if not isinstance(name, str) or (found := self._rooms.get(_names.key(name))) is None:
            raise KeyError(name)
        return found.host.core.room

    def __iter__(self) -> Iterator[str]:
        return iter([place.name for _, place in list(self._rooms.values())])

    def __len__(self) -> int:
        return len(self._rooms)

    def __repr__(self) -> str:
        return repr(dict(self))


def _resolve(outcome: records.Outcome) -> None:
    result, value, error = outcome
    if isinstance(error, StopIteration):  # a future can't carry this one
        cause, error = error, RuntimeError("the function raised StopIteration")
        error.__cause__ = cause
    result.set_result(value) if error is None else result.set_exception(error)


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
