"""What all of a server's connections have in common."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from jobserver.clients import Hub, Listener
from jobserver.recording import RecordingWriter
from jobserver.server._address_rate import AddressRateLimit
from jobserver.server._backlog import Backlogs
from jobserver.server._gate import Gate
from jobserver.server._reader import ReadBudget
from jobserver.server._settings import Settings
from jobserver.server._valve import Valve

if TYPE_CHECKING:
    from jobserver.server._connection import Connection

READ_SIZE = 4096


@dataclass
class Shared:
    settings: Settings
    hub: Hub
    gate: Gate
    backlogs: Backlogs
    valve: Valve
    address_rate: AddressRateLimit
    read_budget: ReadBudget = field(default_factory=ReadBudget)
    connections: set[Connection] = field(default_factory=set)  # a lost one stays until its input has run
    disconnects: Counter[str] = field(default_factory=Counter)
    throttled: Counter[str] = field(default_factory=Counter)  # sessions, by the setting that they first ran into
    read_buffer: memoryview = field(default_factory=lambda: memoryview(bytearray(READ_SIZE)))
    recordings: RecordingWriter | None = None
    stopping: bool = False

    def count_disconnect(self, cause: str, listener: Listener | None = None) -> None:
        """Without a cause, it was only a request for a page."""
        if cause:
            self.disconnects[cause] += 1
        if cause not in ("", "quit", "dropped", "shutdown"):
            self.hub.log("info", "disconnected", reason=cause, **(listener.log_fields if listener else {}))

    def count_throttled(self, listener: Listener) -> None:
        assert listener.allowance is not None
        limit = "max_byte_rate" if listener.allowance.is_shorter_of_bytes else "max_rate"
        self.throttled[limit] += 1
        if (value := getattr(self.settings, limit)) is None:
            mend = "if your clients need more, raise their room's max_rate, or give --max-rate"
        else:
            mend = f"if your clients need more, raise --{limit.replace('_', '-')} from {value:g}"
        self.hub.log("warning", "throttled", limit=limit, mend=mend, **listener.log_fields)
