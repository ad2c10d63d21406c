"""Test a game without sockets or sleeping. `Sim` runs the server's own room, session and command code."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from datetime import datetime
from itertools import count
from math import inf
from typing import Any, Self

from jobserver.clients import Client, Directory, Hub, OpenRooms, checked_kinds
from jobserver.games import Chat
from jobserver.rooms import Host, Room, RoomFactory, Session, checked_text, records
from jobserver.server import Intake, Settings
from jobserver.timer import ManualTimer, Seconds, Timer, checks
from jobserver.wire import Format, LineDecoder, line_format

__all__ = ["Sim"]


class Sim:
    """A server on a manual clock. A job's error is raised from the call that ran it.

    `start` is the date at which it begins, by default 2000-01-01 in UTC.
    """

    def __init__(
        self,
        rooms: RoomFactory | Mapping[str, RoomFactory],
        *,
        flush_interval: Seconds = Settings.flush_interval,
        start: datetime | None = None,
    ) -> None:
        self._timer = ManualTimer(start=start)
        interval = checks.interval("flush_interval", flush_interval)
        self._hub = _SimHub(self._timer, checked_kinds(rooms), Chat, interval, Directory())

    @property
    def rooms(self) -> Mapping[str, Room]:
        """The open rooms, by name."""
        return OpenRooms(self._hub.rooms)

    def connect(self, name: str | None = None, room: str = "r1") -> SimClient:
        """A client that is in `room` (or `kind:room`) at once, with no lobby or greeting.

        If the name or the join is refused, the client is `closed`, and `read()` gives the error.
        """
        client = SimClient(self._hub, name, room)
        self._hub.raise_errors()
        return client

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

    def __init__(self, hub: _SimHub, name: str | None, room: str) -> None:
        self._hub = hub
        self._link = _SimLink(hub.timer)
        self._client = self._link.intake.client = Client(hub, self._link, next(hub.session_ids))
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
        self._link.intake.receive(checked_text("text", text).encode() + b"\n")
        self._hub.raise_errors()

    def read(self) -> list[str]:
        """The lines that have arrived since the last read."""
        data, self._link.received = self._link.received, []
        return b"".join(data).decode().split("\r\n")[:-1]

    def close(self) -> None:
        """Drop the connection."""
        self._link.close("dropped")
        self._client.disconnected()
        self._hub.raise_errors()


class _SimLink:
    def __init__(self, timer: Timer) -> None:
        self.intake = Intake(self, LineDecoder(Settings.max_line, line_format("utf-8")), timer)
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

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.session_ids = count(1)
        self.errors: list[BaseException] = []
        self.unstarted: list[tuple[Host, records.Spawn]] = []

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
