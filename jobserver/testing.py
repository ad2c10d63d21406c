"""Test a game without sockets or sleeping. `Sim` runs the server's own room, session and command code."""

from __future__ import annotations

import asyncio
import random
import weakref
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from itertools import count
from math import inf
from typing import Any, Self

from jobserver.clients import (
    Client,
    Directory,
    Hub,
    Keeper,
    MayOpen,
    OpenRooms,
    Place,
    checked_kinds,
    names,
    saved_kinds,
)
from jobserver.games import Chat
from jobserver.rooms import (
    CallError,
    Ending,
    Host,
    Room,
    RoomFactory,
    Session,
    checked_request,
    checked_text,
    discard,
    new_phases,
    records,
)
from jobserver.server import Intake, Settings
from jobserver.store import MEMORY, Store, Worker, open_store
from jobserver.timer import ManualTimer, Seconds, Timer, checks
from jobserver.wire import PACKET_FORMAT, Format, Problem, game_packet, plain_copy, read_output, text_packet

__all__ = ["Sim"]

_SETTINGS = Settings()


class Sim:
    """A server on a manual clock. A job's error is raised from the call that ran it.

    `start` is the date at which it begins, by default 2000-01-01 in UTC. Each room's `rng` follows from `seed`.
    Saved rooms are kept in memory, by the server's own code. A save that fails raises.
    """

    def __init__(
        self,
        rooms: RoomFactory | Mapping[str, RoomFactory],
        *,
        flush_interval: Seconds = Settings.flush_interval,
        start: datetime | None = None,
        seed: int = 0,
    ) -> None:
        self._timer = ManualTimer(start=start)
        interval = checks.interval("flush_interval", flush_interval)
        if not isinstance(seed, int):
            raise TypeError(f"seed must be an int, not {type(seed).__name__}")
        self._store: Store | None = None
        self._start(checked_kinds(rooms), interval, _Dice(seed))

    def _start(self, kinds: Mapping[str, RoomFactory], flush_interval: float, dice: _Dice) -> None:
        self._kinds, self._hub = kinds, _SimHub(self._timer, kinds, flush_interval, dice)
        if saved_kinds(kinds):
            if self._store is None:
                self._store = open_store(MEMORY)
                weakref.finalize(self, self._store.close)
            keeper = self._hub.keeper = Keeper(self._hub, Worker(self._store), _SETTINGS.max_state, polls=False)
            keeper.start()

    @property
    def now(self) -> float:
        """Seconds since it began."""
        return self._timer.now

    @property
    def rooms(self) -> Mapping[str, Room]:
        """The open rooms, by name."""
        return OpenRooms(self._hub.rooms)

    def connect(
        self, name: str | None = None, room: str = "r1", *, data: dict[Any, Any] | None = None, packets: bool = False
    ) -> SimClient:
        """A client that is in `room` (or `kind:room`) at once, with no lobby or greeting.

        A copy of `data` is its first `session.data`. With `packets`, it is on the packet port.
        If the name or the join is refused, the client is `closed`, and `read()` gives the error.
        """
        if not (data is None or isinstance(data, dict)):
            raise TypeError(f"data must be a dict, not {type(data).__name__}")
        client = SimClient(self._hub, name, room, plain_copy("data", data, subclasses=True), packets)
        self._hub.raise_errors()
        return client

    def call_room(self, target: str, method: str, *args: Any, create: bool = True) -> Any:
        """Like `Server.call_room`, with nothing to await. What a method or a load raised is the error's cause."""
        hub, request = self._hub, checked_request(target, method, args, create)
        if not hub.scheduler.idle:
            raise RuntimeError("a job can't wait for a call; use room.spawn(room.call_room(...))")
        ending = hub.call(request).value
        try:
            return ending.result()
        except CallError as error:
            causes = (each for each in hub.errors if Ending.of_failure(each) == ending or each in hub.load_errors)
            if cause := next(causes, None):
                hub.errors.remove(cause)
            raise error from cause
        finally:
            hub.raise_errors()

    def advance(self, seconds: Seconds) -> None:
        """Move time on, with every flush on the way."""
        self._timer.advance(seconds)
        self._hub.raise_errors()

    async def settle(self) -> None:
        """Finish the work that rooms have spawned, and run each `then`. Time stands still meanwhile."""
        hub = self._hub
        while True:
            self._timer.flush()
            for host, _ in list(hub.rooms.values()):
                host.post(records.CatchUp())
            hub.raise_errors()
            while hub.unstarted:
                Hub.spawn(hub, *hub.unstarted.pop(0))
            if not hub.tasks:
                return
            await asyncio.wait(hub.tasks)

    def restart(self, down: Seconds = 0, rooms: RoomFactory | Mapping[str, RoomFactory] | None = None) -> None:
        """Shut down, stay down for `down` seconds, and start again, with other `rooms` if they are given.

        Every client is closed, and only saved rooms come back. A lone class takes the place of a lone kind.
        """
        hub, kinds = self._hub, self._kinds if rooms is None else checked_kinds(rooms)
        if rooms is not None and not isinstance(rooms, Mapping) and len(self._kinds) == 1:
            kinds = checked_kinds(dict.fromkeys(self._kinds, rooms))
        if not 0 <= checks.seconds("down", down) < inf:
            raise ValueError(f"down must be finite and not negative, not {down}")
        if not hub.scheduler.idle:
            raise RuntimeError("a job can't restart its own Sim")
        self._shut_down()
        for task in hub.tasks:
            task.cancel()
        self._timer.clear()
        self._timer.advance(down)
        self._start(kinds, hub.flush_interval, hub.dice)
        self._hub.errors[:0] = hub.errors
        self._hub.raise_errors()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exc_type: object, *exc_info: object) -> None:
        self._shut_down()
        if exc_type is None:
            self._hub.raise_errors()

    def _shut_down(self) -> None:
        hub = self._hub
        hub.stopping = hub.keeper is not None  # by which saved rooms know not to run `on_leave`
        for client in list(hub.clients.values()):
            client.end(records.LeaveReason.CLOSED, "shutdown")
        hub.close_rooms()
        discard(record for _, record in hub.unstarted)
        if hub.keeper is not None:
            hub.keeper.close()


class SimClient:
    """What `Sim.connect` returns."""

    def __init__(self, hub: _SimHub, name: str | None, room: str, data: records.Data | None, packets: bool) -> None:
        self._hub, self._on_packet_port = hub, packets
        self._link = _SimLink(hub.timer, packets)
        self._client = self._link.intake.client = Client(hub, self._link, next(hub.session_ids), data=data)
        self._unread: list[str | tuple[int, bytes]] = []
        self._client.do(self._arrive, name, room)

    async def _arrive(self, name: str | None, room: str) -> None:
        if name is not None and (problem := await self._client.rename(name)):
            self._client.end(records.LeaveReason.DROPPED, "refused", problem.line)
        await self._client.arrive(room)

    @property
    def closed(self) -> bool:
        return self._link.closed

    def send(self, text: str) -> None:
        """Type a line. The room runs it at its next flush. Does nothing once `closed`."""
        checked_text("text", text)
        self._send(text_packet(text) if self._on_packet_port else text.encode() + b"\n")

    def send_packet(self, packet_id: int, payload: bytes) -> None:
        """Like `send`, for one of the game's own packets."""
        if not self._on_packet_port:
            raise RuntimeError("a line client can't send packets; use sim.connect(packets=True)")
        self._send(PACKET_FORMAT.encode(game_packet(packet_id, payload)))

    def read(self) -> list[str]:
        """The lines that have arrived since the last read. On the packet port they lack the sender's `<name>`."""
        return self._take(str)

    def read_packets(self) -> list[tuple[int, bytes]]:
        """The game's packets that have arrived since the last such read, as `(packet_id, payload)`."""
        return [(packet_id, payload) for packet_id, payload in self._take(tuple)]

    def close(self) -> None:
        """Drop the connection."""
        self._link.close("dropped")
        self._client.disconnected()
        self._hub.raise_errors()

    def _send(self, data: bytes) -> None:
        self._link.intake.receive(data)
        self._hub.raise_errors()

    def _take(self, kind: type) -> list[Any]:
        data, self._link.received = b"".join(self._link.received), []
        unread = [*self._unread, *(read_output(data) if self._on_packet_port else data.decode().split("\r\n")[:-1])]
        self._unread = [message for message in unread if not isinstance(message, kind)]
        return [message for message in unread if isinstance(message, kind)]


class _SimLink:
    address = "127.0.0.1"

    def __init__(self, timer: Timer, packets: bool) -> None:
        self.intake = Intake(self, _SETTINGS.new_decoder(packets), timer)
        self.format: Format = self.intake.decoder.format
        self.received: list[bytes] = []
        self.closed = False

    def write(self, data: bytes) -> None:
        if not self.closed:
            self.received.append(data)

    reply = write

    def pause_reading(self) -> None:
        """There is no socket to stop reading."""

    resume_reading = pause_reading

    def use_encoding(self, name: str) -> str:
        name = self.intake.decoder.use_encoding(name)
        self.format = self.intake.decoder.format
        return name

    def resume_input(self) -> None:
        self.intake.pump()

    def close(self, cause: str) -> None:
        self.closed = True
        self.intake.stop()


class _Dice:
    """Rooms' seeds. Not from one stream, or a room's dice would change with the rooms that opened before it."""

    def __init__(self, seed: int) -> None:
        self._seed, self._openings = seed, Counter[str | None]()

    def new_seed(self, room_name: str) -> int:
        key = names.room_key(room_name)
        self._openings[key] += 1
        return random.Random(f"{self._seed} {key} {self._openings[key]}").getrandbits(128)


class _SimHub(Hub):
    slice_seconds = inf  # there is no loop to yield to, and the real clock must not matter

    def __init__(self, timer: Timer, kinds: Mapping[str, RoomFactory], flush_interval: float, dice: _Dice) -> None:
        super().__init__(timer, kinds, Chat, flush_interval, _SETTINGS.max_rooms, Directory())
        self.dice = dice
        self.session_ids = count(1)
        self.errors: list[BaseException] = []
        self.load_errors: list[BaseException] = []  # some of those
        self.unstarted: list[tuple[Host, records.Spawn]] = []
        # A game's own lobby runs from the start, as on a server. It takes a place among the grids only when it is
        # joined, so that a test's first room flushes on the round numbers with a lobby as without one.
        self._unjoined_lobby: Place | None = None
        if names.LOBBY in kinds:
            self._unjoined_lobby = self.open_lobby()
            self.phases = new_phases()

    async def find_room(self, target: str, may_open: MayOpen) -> Place | Problem:
        place = await super().find_room(target, may_open)
        if place is self._unjoined_lobby:
            self._unjoined_lobby = None
            next(self.phases)
        return place

    def new_grid_shift(self, interval: float) -> float:
        return next(self.phases) * interval  # there are no wake-ups to save

    def new_seed(self, room_name: str) -> int:
        return self.dice.new_seed(room_name)

    def spawn(self, host: Host, record: records.Spawn) -> None:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            self.unstarted.append((host, record))
        else:
            super().spawn(host, record)

    def report(self, error: BaseException, room: str, fn: object, session: Session | None, **names: Any) -> None:
        self.errors.append(error)

    def report_fault(self, error: BaseException) -> None:
        self.errors.append(error)

    def report_unloadable(self, error: BaseException, room: str) -> None:
        error.add_note(f"while loading {room}")
        self.errors.append(error)
        self.load_errors.append(error)

    def report_unsaved(self, error: BaseException, room: str) -> None:
        error.add_note(f"while saving {room}")
        self.errors.append(error)

    def raise_errors(self) -> None:
        self.load_errors.clear()
        if self.errors:
            first, *others = self.errors
            self.errors.clear()
            if others:
                first.add_note(f"{len(others)} more job errors followed, the last: {others[-1]!r}")
            raise first
