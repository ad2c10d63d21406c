"""All the rooms and clients of one server, or of one `Sim`."""

from __future__ import annotations

import asyncio
import secrets
import traceback
from collections.abc import Callable, Coroutine, Generator, Iterator, Mapping
from contextvars import copy_context
from functools import partial
from itertools import count
from threading import get_ident
from typing import TYPE_CHECKING, Any, Protocol

from jobserver._log import LimitedLog, describe, log
from jobserver.clients import _async_work, _calls, _names
from jobserver.clients._answer import Answer, Turnstile, start
from jobserver.clients._directory import Directory
from jobserver.clients._in_turns import in_turns
from jobserver.clients._kinds import MayOpen, is_closed_to_joins, is_match, is_public
from jobserver.clients._lobby import lobby_for
from jobserver.clients._open_rooms import OpenRoom
from jobserver.clients._patience import Patience
from jobserver.clients._place import Place, no_saved_room
from jobserver.clients._tally import Tally
from jobserver.clients.returning._tape import Tapes
from jobserver.clients.returning._terms import Authenticator, LoginFault, Terms
from jobserver.rooms import (
    Ending,
    Host,
    Request,
    RoomFactory,
    Scheduler,
    Session,
    attempt,
    calls,
    grouped,
    new_phases,
    open_room,
    records,
)
from jobserver.timer import SLICE_SECONDS, Timer
from jobserver.wire import Problem

if TYPE_CHECKING:
    from jobserver.clients._traveller import Traveller

NO_SEAT = 0
MATCHES_AT_ONCE = 4  # more would only race each other for the fullest room
UNNOTICED_DROP_SECONDS = 60  # for how long output may go to a connection that is dead
DATE_CHECK_SECONDS = 30

SHUTTING_DOWN = Problem("unavailable", "the server is shutting down")
TOO_MANY_ROOMS = Problem("too_many_rooms", "the server has as many rooms as it can hold; join one that is open")


class SavedRooms(Protocol):
    """What a hub and its server need of a `RoomLoader`."""

    holder: int
    trouble: Callable[[], str | None]

    @property
    def uncounted(self) -> int: ...
    @property
    def closed(self) -> bool: ...
    @property
    def has_running_tasks(self) -> bool: ...
    def saved_kind(self, kind: str, name: str) -> str | None: ...
    def plain_arguments(self, target: str, method: str, args: tuple[Any, ...]) -> list[Any]: ...
    async def call_once(self, request: Request) -> Ending: ...
    async def find(self, kind: str, name: str, may_open: MayOpen) -> Place | Problem: ...
    async def rooms_of(self, user_id: str) -> list[str]: ...
    def arrival(self, room: str) -> Answer[Place | Problem] | None: ...
    def knows(self, holder: int) -> Answer[object]: ...
    def close(self) -> None: ...


class Hub:
    slice_seconds = SLICE_SECONDS
    # How long a refused join goes unanswered, so that what was sent behind it has arrived, and is known as such.
    refusal_seconds = 0.1
    is_real = True  # a `Sim` has no stalls or failures, and no other processes on its store

    def __init__(
        self,
        timer: Timer,
        kinds: Mapping[str, RoomFactory],
        flush_interval: float,
        max_rooms: int,
        directory: Directory,
        terms: Terms,
    ) -> None:
        self.timer, self.flush_interval, self.directory = timer, flush_interval, directory
        self._max_rooms, self._thread, self._context = max_rooms, get_ident(), copy_context()
        self.kinds = {kind: factory for kind, factory in kinds.items() if kind != _names.LOBBY}
        self.lobby_kind, self._lobby_factory = lobby_for(kinds)
        self.max_rate: float | None = None  # for every room, in place of its own
        self.terms, self.tapes = terms, Tapes(timer, terms.resume_timeout + UNNOTICED_DROP_SECONDS, terms.max_backlog)
        self.patience = patience = Patience(timer, stalls=self.is_real)
        self.authenticator = terms.authenticate and Authenticator(terms.authenticate, patience, self.report_login)
        self.saved: SavedRooms | None = None  # if any kind is saved
        self.rooms: dict[str, OpenRoom] = {}
        self.clients: dict[int, Traveller] = {}
        self.match_turns = {kind: Turnstile(MATCHES_AT_ONCE) for kind in self.kinds}
        self.tasks: set[asyncio.Task[Any]] = set()
        self.scheduler = Scheduler(timer, self.slice_seconds, self.report_fault)
        self.tally = Tally()
        self.log = LimitedLog()
        self._closed_kinds_logged: set[str] = set()
        self.observe_flush: Callable[[float, float], None] = lambda lateness, duration: None
        self.on_open: list[Callable[[str, Host], None]] = []  # given each room's kind and host, before its first turn
        self.stopping = self.closed = False
        # For seats and questions. From a random start, so that they differ from every other node's.
        self._new_number = count(secrets.randbits(62) + 1).__next__
        self.phases = new_phases()

    def watch_date(self) -> Generator[float, None, None]:
        """A script that has idle rooms notice a step of the system clock."""
        while True:
            yield DATE_CHECK_SECONDS
            yield from in_turns(self.rooms.values(), _check_date)

    def new_grid_shift(self, interval: float) -> float:
        return grouped(next(self.phases) * interval, interval)

    def new_seed(self, room_name: str) -> int:
        return secrets.randbits(128)

    # Rooms

    def new_place(self, name: str, kind: str, post: Callable[[Any], None]) -> Place:
        return Place(name, kind, post, self._new_number, self.tally)

    def open_lobby(self) -> Place:
        return self._open(_names.LOBBY, self.lobby_kind, self._lobby_factory)

    async def find_room(self, target: str, may_open: MayOpen) -> Place | Problem:
        """The room that `name` or `kind:name` means."""
        kind, name = _names.split_target(target)
        if self.saved is not None and (saved := self.saved.saved_kind(kind, name)):
            return await self.saved.find(saved, name, may_open)
        if not _names.is_valid(name) or (kind and not _names.is_valid(kind)):
            return Problem("bad_room", f"a room's name is {_names.RULE}, as in /join r1 or /join KIND:r1")
        find = partial(self._find_or_open, name, kind or next(iter(self.kinds), ""), may_open)
        place = await find()
        if isinstance(place, Place) and kind not in ("", place.kind):
            await place.ask(records.Settle, NO_SEAT)  # it may have closed since its last flush
            place = await find()
        if isinstance(place, Place) and kind not in ("", place.kind):
            return Problem("bad_room", f"{place.name} is open, and of the kind {place.kind}; pick another name")
        return place

    def refusal_to_join(self, target: str, current_room: str | None) -> Problem | None:
        """For a player's own `/join`. It is the answer for a room that doesn't exist, and wakes none."""
        kind, name = _names.split_target(target)
        saved = self.saved and self.saved.saved_kind(kind, name)
        if not (saved and is_closed_to_joins(self.kinds[saved])):
            return None
        if (room := _names.saved_key(saved, name)) is None or room == current_room:
            return None
        if saved not in self._closed_kinds_logged:
            self._closed_kinds_logged.add(saved)
            mend = "to let players in, define on_admit, or set open_on_join or quick_match"
            log("warning", "a saved kind is closed to /join", kind=saved, mend=mend)
        return no_saved_room(room)

    def close_rooms(self, notice: str = "") -> None:
        """For good. The notice may name `{room}`."""
        self.closed = True
        for host, place in list(self.rooms.values()):
            host.post(records.Stop(notice.format(room=place.name)))

    async def _find_or_open(self, name: str, kind: str, may_open: MayOpen) -> Place | Problem:
        key, directory = _names.key(name), self.directory
        while key not in self.rooms:
            if self.closed:
                directory.release_room(key)
                return SHUTTING_DOWN
            if key == _names.LOBBY:
                return self._try_to_open(key, self.lobby_kind, self._lobby_factory)
            if kind not in self.kinds and may_open is not MayOpen.NEVER:
                return Problem("bad_room", f"the kinds of room here are: {', '.join(self.kinds) or 'only the lobby'}")
            if refusal := self._reason_not_to_open(name, kind, may_open):
                directory.release_room(key)
                elsewhere = await directory.locate_room(key)
                return self.rooms[key].place if key in self.rooms else elsewhere or refusal
            if directory.holds(key):
                return self._try_to_open(name, kind, self.kinds[kind])
            if elsewhere := await directory.claim_room(key, name, kind, listed=is_public(self.kinds[kind], name)):
                return elsewhere
        return self.rooms[key].place

    def _reason_not_to_open(self, name: str, kind: str, may_open: MayOpen) -> Problem | None:
        if may_open is MayOpen.NEVER or (may_open is MayOpen.IF_PUBLIC and not is_public(self.kinds[kind], name)):
            return Problem("no_room", f"no room named {name} is open; check the name")
        return TOO_MANY_ROOMS if self.is_full else None

    @property
    def is_full(self) -> bool:
        spare = self._max_rooms - len(self.rooms) + (_names.LOBBY in self.rooms)
        return spare <= 0 and spare + (self.saved.uncounted if self.saved else 0) <= 0

    def _try_to_open(self, name: str, kind: str, factory: RoomFactory) -> Place | Problem:
        place, error = attempt(self._open, name, kind, factory)
        if error is not None:
            self.directory.release_room(_names.key(name))
            self.report(error, name, factory, None)
        return place or records.INTERNAL_ERROR

    def _open(self, name: str, kind: str, factory: RoomFactory) -> Place:
        key = _names.key(name)
        host = open_room(factory, name, self, is_lobby=key == _names.LOBBY)
        return self.adopt(key, name, kind, host)

    def adopt(self, key: str, name: str, kind: str, host: Host) -> Place:
        place = self.new_place(name, kind, host.post)
        host.core.matching.applies = kind in self.kinds and is_match(self.kinds[kind], name)
        host.listeners += [partial(self._serve_room, key, host), place.receive]
        for observe in self.on_open:
            observe(kind, host)
        self.rooms[key] = OpenRoom(host, place)
        return place

    # Calls

    def plain_arguments(self, target: str, method: str, args: tuple[Any, ...]) -> list[Any]:
        return calls.copy_arguments(args) if self.saved is None else self.saved.plain_arguments(target, method, args)

    def call(self, request: Request) -> Answer[Ending]:
        if request.request_id is None:
            return self.start_request(_calls.deliver(request, self.find_room))
        if self.saved is None:
            return Answer.of(_calls.NO_REQUEST_IDS)
        return self.start_request(self.saved.call_once(request))

    def start_request(self, steps: Coroutine[Any, None, Ending]) -> Answer[Ending]:
        def fail(error: BaseException) -> Ending:
            self.report_fault(error)
            return _calls.refusal(records.INTERNAL_ERROR)

        # The call's turn also runs other players' lines, and those must not see the caller's context variables.
        return self._context.copy().run(start, steps, fail)

    async def call_room(self, request: Request) -> Any:
        return await _calls.with_patience(_calls.wait_for(partial(self.call, request), self.on_own_thread))

    def on_own_thread(self, action: Callable[[], None]) -> None:
        action() if get_ident() == self._thread else self.timer.push(action)

    # What rooms ask of their server

    def _serve_room(self, key: str, host: Host, output: list[records.Output]) -> Iterator[None]:
        for record in output:
            if type(record) is records.Spawn:
                self.spawn(host, record)
            elif type(record) is records.Outcome:
                _async_work.resolve(record)
            elif type(record) is records.Vacancy:
                self._offer(self.rooms[key].place, record.taken)
            elif type(record) is records.Closed:
                if host.core.matching.applies:
                    self._offer(self.rooms[key].place, None)
                del self.rooms[key]
                self.directory.release_room(key)
        return iter(())

    def _offer(self, place: Place, taken: int | None) -> None:
        self.directory.offer_match(place.kind, _names.bare(place.name), taken)

    def spawn(self, host: Host, record: records.Spawn) -> None:
        _async_work.start_task(host, record, self.tasks)

    def report(self, error: BaseException, room: str, fn: object, session: Session | None, **names: Any) -> None:
        self.tally.job_errors += 1
        fields: dict[str, object] = {"room": room, **(describe(fn) if fn is not None else {}), **names}
        if session is not None:
            fields |= {"session": session.name, "session_id": session.id}
        self.log("error", "job failed", exc_info=error, **fields)

    def report_slow(self, room: str, fn: object, seconds: float, cpu_seconds: float) -> None:
        times = {"seconds": round(seconds, 3), "cpu_seconds": round(cpu_seconds, 3)}
        self.log("warning", "slow job", room=room, **times, **describe(fn))

    def report_unloadable(self, error: BaseException, room: str) -> None:
        self.log("error", "a save can't be loaded, and is left as it is", room=room, **_cause(error))

    def report_unsaved(self, error: BaseException, room: str) -> None:
        self.log("error", "a room can't be saved, and has stopped", room=room, **_cause(error))

    def report_login(self, error: BaseException) -> None:
        """Without its message, where the credential may be."""
        cause = f"{error}" if isinstance(error, LoginFault) else type(error).__name__
        where = "".join(traceback.format_tb(error.__traceback__)[1:])
        self.log("error", "authenticate failed", reason=type(error).__name__, cause=cause, traceback=where)

    def report_fault(self, error: BaseException) -> None:
        """An error that is no job's."""
        self.log("error", "internal error", exc_info=error)


def _check_date(room: OpenRoom) -> None:
    if room.host.clock.date_step(room.host.clock.present()) is not None:
        room.host.post(records.CatchUp())


def _cause(error: BaseException) -> dict[str, Any]:
    # The type is the `reason`, so that a flood of one fault leaves the others in the log.
    return {"reason": type(error).__name__, "cause": f"{error}", "exc_info": error if error.__traceback__ else None}
