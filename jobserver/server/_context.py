"""What all of a server's connections have in common."""

from __future__ import annotations

import asyncio
from collections import Counter
from dataclasses import dataclass, field

from jobserver.recording import RecordingWriter
from jobserver.server._connection import Backlogs
from jobserver.server._limits import AddressRateLimit, ConnectionLimits
from jobserver.server._load_shedder import LoadShedder
from jobserver.server._reader import ReadBudget
from jobserver.server._settings import Settings
from jobserver.server._transport import Handler, Transport
from jobserver.sessions import Hub, Receiver
from jobserver.timer import Job

READ_SIZE = 4096


@dataclass
class ServerContext:
    settings: Settings
    hub: Hub
    limits: ConnectionLimits
    backlogs: Backlogs
    shedder: LoadShedder
    address_rate: AddressRateLimit
    read_budget: ReadBudget = field(default_factory=ReadBudget)
    # By transport, until its last input has run.
    handlers: dict[Transport, Handler] = field(default_factory=dict)
    silence_watch: Job | None = None  # from the first WebSocket on
    json_links: dict[Handler, None] = field(default_factory=dict)  # those of WebSockets
    close_watch: Job | None = None  # while there are any
    disconnects: Counter[str] = field(default_factory=Counter)
    throttled: Counter[str] = field(default_factory=Counter)  # sessions, by the setting that they first ran into
    read_buffer: memoryview = field(default_factory=lambda: memoryview(bytearray(READ_SIZE)))
    recordings: RecordingWriter | None = None
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    stopping: bool = False

    def attach(self, transport: Transport, handler: Handler) -> None:
        transport.handler = self.handlers[transport] = handler

    def stop_reading(self) -> None:
        self.stopping = True
        for transport in self.handlers:
            transport.discard_input()

    def stop_watching(self) -> None:
        if self.silence_watch is not None:
            self.silence_watch.cancel()

    def count_disconnect(self, cause: str, receiver: Receiver | None = None) -> None:
        """Without a cause, it was only a request for a page."""
        if cause:
            self.disconnects[cause] += 1
        if cause not in ("", "quit", "dropped", "shutdown"):
            self.hub.log("info", "disconnected", reason=cause, **(receiver.log_fields if receiver else {}))

    def count_throttled(self, receiver: Receiver) -> None:
        assert receiver.bucket is not None
        limit = "max_byte_rate" if receiver.bucket.is_shorter_of_bytes else "max_rate"
        self.throttled[limit] += 1
        if (value := getattr(self.settings, limit)) is None:
            mend = "if your clients need more, raise their room's max_rate, or give --max-rate"
        else:
            mend = f"if your clients need more, raise --{limit.replace('_', '-')} from {value:g}"
        self.hub.log("warning", "throttled", limit=limit, mend=mend, **receiver.log_fields)
