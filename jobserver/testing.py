"""Test a game without sockets or sleeping. `Sim` runs the server's own room, session and command code."""

from __future__ import annotations

import asyncio
import random
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from itertools import count
from math import inf
from typing import Any, Self

from jobserver.clients import Client, Directory, Hub, MayOpen, OpenRooms, Place, checked_kinds, names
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
    new_phases,
    records,
)
from jobserver.server import Intake, Settings
from jobserver.timer import ManualTimer, Seconds, Timer, checks
from jobserver.wire import PACKET_FORMAT, Format, Problem, game_packet, plain_copy, read_output, text_packet

__all__ = ["Sim"]

_SETTINGS = Settings()


class Sim:
    """A server on a manual clock. A job's error is raised from the call that ran it.

    `start` is the date at which it begins, by default 2000-01-01 in UTC. Each room's `rng` follows from `seed`.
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
        self._hub = _SimHub(self._timer, checked_kinds(rooms), interval, seed)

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
        """Like `Server.call_room`, with nothing to await. What a method raised is its `CallError`'s cause."""
        hub, request = self._hub, checked_request(target, method, args, create)
        if not hub.scheduler.idle:
            raise RuntimeError("a job can't wait for a call; use room.spawn(room.call_room(...))")
        ending = hub.call(request).value
        try:
            return ending.result()
        except CallError as error:
            if cause := next((each for each in hub.errors if Ending.of_failure(each) == ending), None):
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exc_type: object, *exc_info: object) -> None:
        hub = self._hub
        for client in list(hub.clients.values()):
            client.end(records.LeaveReason.CLOSED, "shutdown")
        hub.close_rooms()
        for _, record in hub.unstarted:
            if asyncio.iscoroutine(record.awaitable):
                record.awaitable.close()
        if exc_type is None:
            hub.raise_errors()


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


class _SimHub(Hub):
    slice_seconds = inf  # there is no loop to yield to, and the real clock must not matter

    def __init__(self, timer: Timer, kinds: Mapping[str, RoomFactory], flush_interval: float, seed: int) -> None:
        super().__init__(timer, kinds, Chat, flush_interval, _SETTINGS.max_rooms, Directory())
        self._seed, self._openings = seed, Counter[str]()
        self.session_ids = count(1)
        self.errors: list[BaseException] = []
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
        """Not from one stream, or a room's dice would change with the rooms that opened before it."""
        key = names.key(room_name)
        self._openings[key] += 1
        return random.Random(f"{self._seed} {key} {self._openings[key]}").getrandbits(128)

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

    def raise_errors(self) -> None:
        if self.errors:
            first, *others = self.errors
            self.errors.clear()
            if others:
                first.add_note(f"{len(others)} more job errors followed, the last: {others[-1]!r}")
            raise first
