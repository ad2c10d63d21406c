"""Finds a hub's saved rooms: in memory, on another node, or in the store."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from math import inf

from jobserver.clients import (
    HELD_ELSEWHERE,
    SHUTTING_DOWN,
    TOO_MANY_ROOMS,
    UNLOADABLE,
    UNREACHABLE,
    Answer,
    Hub,
    MayOpen,
    Place,
    is_public,
    names,
    no_saved_room,
    post_address,
    saved_kinds,
    start,
)
from jobserver.rooms import STALL_MICROS, attempt, open_room, records
from jobserver.saved._format import unseal
from jobserver.saved._handle import USE_A_CLUSTER, SaveHandle
from jobserver.saved._liveness import Liveness
from jobserver.saved._store_client import StoreClient
from jobserver.saved._vault import user_key
from jobserver.saved._wake_poller import WakePoller
from jobserver.saved.store import Found, StoreError, Worker
from jobserver.timer import SteadyTime, to_utc
from jobserver.wire import Problem

TICK_SECONDS = 0.25

NO_STORE = Problem("unavailable", "the store can't be reached; try again shortly")


@dataclass
class _Load:
    """All who want a room while it is on its way share one."""

    may_create: bool
    wanted: bool  # by a join or a call
    answer: Answer[Place | Problem] = field(default_factory=Answer)


class RoomLoader:
    def __init__(self, hub: Hub, worker: Worker, max_bytes: int) -> None:
        self.hub, self.max_bytes, self._worker = hub, max_bytes, worker
        self.start_date = to_utc(hub.timer.utcnow)
        self._classes = saved_kinds(hub.kinds)
        self._timer = hub.timer.child()
        self.steady = SteadyTime(hub.timer, STALL_MICROS if hub.is_real else inf)
        self.desk = StoreClient(hub, worker, self.steady, self._taken_over)
        self._waker = WakePoller(hub, self.desk, list(self._classes), self._wake)
        self._liveness = Liveness(hub, self.desk)
        self._tenancies: dict[str, SaveHandle] = {}
        self._loads: dict[str, _Load] = {}
        self._choked: set[str] = set()  # the rooms that a post has made unsaveable
        self._started = False
        self.holder, self.trouble, self.posts_have_moved = worker.holder, worker.trouble, self._waker.book_for_posts
        worker.start()
        if hub.is_real:
            self._timer.every(TICK_SECONDS, self._tick)

    def start(self) -> None:
        """Begin to wake rooms."""
        self._started = True
        self._waker.look()

    def close(self) -> None:
        self._timer.clear()
        self._waker.stop()
        self._worker.close()

    @property
    def closed(self) -> bool:
        return self._worker.closed

    @property
    def uncounted(self) -> int:
        """How many of the hub's rooms are awake only for a job or a post."""
        return len(self._waker.woken & self._tenancies.keys())

    def knows(self, holder: int) -> Answer[object]:
        """True if that process uses the same store."""
        return self.desk.ask(lambda store: store.holders.knows(holder))

    async def rooms_of(self, user_id: str) -> list[str]:
        """Those whose saves have this user as a member, the latest first."""
        rooms = await self.desk.ask(lambda store: store.rooms_of(user_key(user_id)))
        return (
            [] if isinstance(rooms, Exception) else [room for room in rooms if room.partition(":")[0] in self._classes]
        )

    def arrival(self, room: str) -> Answer[Place | Problem] | None:
        return load.answer if (load := self._loads.get(room)) else None

    def _tick(self) -> None:
        self.desk.give_up_on_the_late()
        for room in list(self._waker.woken):
            if (tenancy := self._tenancies.get(room)) and tenancy.host.core.is_for_players:  # of other nodes
                self._waker.release(room)
        if self._started:
            self._waker.look()

    # Names

    def saved_kind(self, kind: str, name: str) -> str | None:
        """The saved kind that a target means, if any."""
        if not kind and names.key(name) != names.LOBBY:
            kind = next(iter(self.hub.kinds))
        return kind if kind in self._classes else None

    def address(self, target: str) -> tuple[str, type | None]:
        return post_address(self._classes, target)

    # Into memory

    async def find(self, kind: str, name: str, may_open: MayOpen) -> Place | Problem:
        if (room := names.saved_key(kind, name)) is None:
            return Problem("bad_room", f"a saved room's name is {names.SAVED_RULE}, as in /join {kind}:42")
        self._waker.release(room)
        if room in self.hub.rooms:
            return self.hub.rooms[room].place
        public = is_public(self.hub.kinds[kind], name)
        return await self._load(room, may_open is MayOpen.ALWAYS or (may_open is MayOpen.IF_PUBLIC and public), True)

    def _wake(self, room: str, has_post: bool, may_load: bool) -> None:
        if tenancy := self._tenancies.get(room):
            if has_post:
                tenancy.fetch_posts()
        elif may_load and room not in self._loads and room.partition(":")[0] in self._classes:
            self._waker.woken.add(room)
            self._load(room, may_create=False, wanted=False)

    def _load(self, room: str, may_create: bool, wanted: bool) -> Answer[Place | Problem]:
        if load := self._loads.get(room):
            load.may_create, load.wanted = load.may_create or may_create, load.wanted or wanted
        else:
            load = self._loads[room] = _Load(may_create, wanted)
            start(self._bring(room, load), self._fault).then(partial(self._brought, room, load))
        return load.answer

    async def _bring(self, room: str, load: _Load) -> Place | Problem:
        hub, directory, kind = self.hub, self.hub.directory, room.partition(":")[0]
        if load.wanted and hub.is_full:
            return await directory.locate_room(room) or TOO_MANY_ROOMS
        while not (hub.closed or directory.holds(room)):
            if elsewhere := await directory.claim_room(room, room, kind, listed=is_public(hub.kinds[kind], room)):
                return elsewhere
        found = None if hub.closed else await self.desk.ask(room)
        if load.wanted and (holder := self._busy_holder(found)):
            await self._liveness.settle(holder)
            found = None if hub.closed else await self.desk.ask(room)
        if found is None or hub.closed:
            return SHUTTING_DOWN
        if isinstance(found, StoreError):
            return NO_STORE
        if not isinstance(found, Found):
            return self._unloadable(room, found)
        if not directory.holds(room) or (found.held_by_another and not load.wanted):
            return UNREACHABLE
        if self._busy_holder(found):
            hub.log("warning", "another process has this saved room, with players in it", room=room, mend=USE_A_CLUSTER)
            return HELD_ELSEWHERE
        if found.revision is None and not (load.may_create or found.posts):
            return no_saved_room(room)
        return TOO_MANY_ROOMS if load.wanted and hub.is_full else self._open(room, found, load.wanted)

    def _busy_holder(self, found: object) -> int | None:
        """The other process that has this room with members in it. In a cluster, the lease has settled that."""
        if not (isinstance(found, Found) and found.held_by_another) or self.hub.directory.has_other_nodes:
            return None
        save, _ = attempt(unseal, found.save)
        return found.holder if save and any(member.absent_since is None for member in save.members) else None

    def _open(self, room: str, found: Found, wanted: bool) -> Place | Problem:
        hub, (kind, _, name) = self.hub, room.partition(":")
        tenancy, error = attempt(SaveHandle, self, room, found)
        if error is None:
            host, error = attempt(partial(open_room, hub.kinds[kind], name, hub, is_lobby=False, origin=tenancy))
        if error is not None and found.revision is not None:
            return self._unloadable(room, error)
        if error is not None:
            self._waker.put_off(room, longer=True)
            hub.report(error, room, hub.kinds[kind], None)
            return records.INTERNAL_ERROR
        tenancy.host, self._tenancies[room] = host, tenancy
        host.core.refuses_posts = wanted and room in self._choked  # so that players can get in, and make space
        place = hub.adopt(room, room, kind, host)
        tenancy.loaded_bytes = None
        host.listeners.insert(1, partial(self._notice_leaving, tenancy))
        tenancy.deliver(found.posts)
        return place

    def _unloadable(self, room: str, error: BaseException) -> Problem:
        self._waker.put_off(room, longer=True)
        self.hub.report_unloadable(error, room)
        return UNLOADABLE

    def _fault(self, error: BaseException) -> Problem:
        self.hub.report_fault(error)
        return records.INTERNAL_ERROR

    def _brought(self, room: str, load: _Load, outcome: Place | Problem) -> None:
        del self._loads[room]
        if (tenancy := self._tenancies.get(room)) is None:
            self.hub.directory.release_room(room)
            if not load.wanted and outcome not in (UNLOADABLE, records.INTERNAL_ERROR):
                self._waker.put_off(room, longer=False)
            self._waker.release(room)
        elif not load.wanted:
            tenancy.host.post(records.CatchUp())
        load.answer.give(outcome)

    # Out of it

    def _taken_over(self, room: str, revision: int) -> None:
        if tenancy := self._tenancies.get(room):
            tenancy.taken_over(revision)

    def _notice_leaving(self, tenancy: SaveHandle, output: list[records.Output]) -> Iterator[None]:
        if any(type(record) is records.Closed for record in output):
            self._see_off(self._tenancies.pop(tenancy.room))
        return iter(())

    def _see_off(self, tenancy: SaveHandle) -> None:
        room, waker = tenancy.room, self._waker
        if tenancy.held_at:
            self._worker.let_go(room, tenancy.held_at)
        if tenancy.choked:
            self._choked.add(room)
        elif tenancy.has_taken_posts:
            self._choked.discard(room)
        if tenancy.failed or tenancy.host.core.refuses_posts or (tenancy.in_hand and not tenancy.has_taken_posts):
            waker.put_off(room, longer=True)
        else:
            waker.forgive(room)
        if tenancy.in_hand:
            waker.book_for_posts()
        if tenancy.wake_date is not None:
            waker.book(tenancy.wake_date)
        waker.release(room)
