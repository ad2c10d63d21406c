"""A client with no socket."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from jobserver.rooms import checked_text, records
from jobserver.server import ReadBudget, Reader
from jobserver.sessions import NOT_HERE, Client, MayOpen, Receiver, User, become, joining
from jobserver.testing._hub import DEFAULTS, SimHub
from jobserver.timer import Timer
from jobserver.wire import PACKET_FORMAT, Problem, Text, game_packet, read_output, text_packet

FIRST_ROOM = "r1"
_GONE = Problem("dropped", "", fatal=True)


class SimClient:
    """What `Sim.connect` returns."""

    def __init__(
        self, hub: SimHub, who: User | str | None, room: str, data: records.Data | None, packets: bool
    ) -> None:
        self._hub, self._on_packet_port = hub, packets
        self._link = _SimLink(hub.timer, packets)
        self._client = Client(hub, self._link, next(hub.session_ids), data=data)
        self._link.serve(self._client)
        self._unread: list[str | tuple[int, bytes]] = []
        self._unsent: list[bytes] = []
        self._client.do(self._log_in if isinstance(who, User) else self._arrive, who, room)

    async def _arrive(self, name: str | None, room: str) -> None:
        if name is not None and (problem := await self._client.rename(name)):
            self._client.end(records.LeaveReason.DROPPED, "refused", problem.line)
        await joining.arrive(self._client, room)

    async def _log_in(self, user: User, room: str) -> None:
        await become(self._client, user, announce=False)
        session = self._link.receiver
        if session is self._client and self._client.membership is None:
            await joining.arrive(self._client, room)
        elif isinstance(session, Client) and room != FIRST_ROOM:
            session.do(partial(joining.change_rooms, session, room, MayOpen.ALWAYS, announce=False))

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

    def disconnect(self) -> None:
        """Drop the connection, as a client that holds a token. What it sends meanwhile waits for `reconnect`."""
        self._link.cut("dropped")
        self._hub.raise_errors()

    def reconnect(self) -> None:
        """Resume, and get all that it has missed. If its session has ended, it reads `! resume_failed`."""
        self._link.mend()
        unsent, self._unsent = self._unsent, []
        self._send(b"".join(unsent))

    def close(self) -> None:
        """Drop the connection for good."""
        receiver = self._link.receiver
        self._link.close("dropped")
        if receiver is not None:
            receiver.handle(_GONE)
        self._hub.raise_errors()

    def _send(self, data: bytes) -> None:
        with self._link.sending():
            if self._link.missed is not None:
                self._unsent.append(data)
            elif data:
                self._link.receive(data)
            self._hub.raise_errors()

    def _take(self, kind: type) -> list[Any]:
        self._link.end_burst()
        data, self._link.received = b"".join(self._link.received), []
        unread = [*self._unread, *(read_output(data) if self._on_packet_port else data.decode().split("\r\n")[:-1])]
        self._unread = [message for message in unread if not isinstance(message, kind)]
        return [message for message in unread if isinstance(message, kind)]


class _SimLink(Reader):
    """Lines that are sent at one moment, with no read between them, are a burst. They count as read together."""

    def __init__(self, timer: Timer, packets: bool) -> None:
        super().__init__(DEFAULTS.new_decoder(packets), "127.0.0.1", timer, ReadBudget())
        self.received: list[bytes] = []
        self.missed: list[bytes] | None = None  # while it is disconnected
        self.closed = self.resumable = self._is_sending = False
        self._burst_time = timer.now
        self._after_burst: list[Callable[[], object]] = []

    @contextmanager
    def sending(self) -> Iterator[None]:
        if self._timer.now != self._burst_time:
            self.end_burst()
        self._is_sending, self._burst_time = True, self._timer.now
        try:
            yield
        finally:
            self._is_sending = False

    def end_burst(self) -> None:
        while self._after_burst:
            super().after_input(self._after_burst.pop(0))

    def after_input(self, callback: Callable[[], object]) -> None:
        self._after_burst.append(callback) if self._is_sending else super().after_input(callback)

    def write(self, data: bytes, /) -> None:
        if not self.closed:
            (self.received if self.missed is None else self.missed).append(data)

    def reply(self, data: bytes) -> None:
        self.write(data)

    def serve(self, receiver: Receiver) -> None:
        super().serve(receiver)
        if self.missed is not None:
            receiver.disconnected()

    def cut(self, cause: str) -> None:
        if self.missed is None and (receiver := self.receiver):
            self.missed, self.resumable = [], True
            receiver.disconnected()

    def mend(self) -> None:
        missed, self.missed = self.missed, None
        if receiver := self.receiver:
            self.received += missed or ()
            receiver.reconnected(self.address)
        else:
            self.received.append(self.format.encode(Text(NOT_HERE.line)))

    def close(self, cause: str) -> None:
        self.closed = True
        self.end_burst()
        self.stop()
