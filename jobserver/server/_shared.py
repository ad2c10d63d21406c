"""What all of a server's connections have in common."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from jobserver.clients import Hub, Listener
from jobserver.server._backlog import Backlogs
from jobserver.server._gate import Gate
from jobserver.server._settings import Settings
from jobserver.server._valve import Valve
from jobserver.store import RecordingWriter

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
    connections: set[Connection] = field(default_factory=set)
    disconnects: Counter[str] = field(default_factory=Counter)
    read_buffer: memoryview = field(default_factory=lambda: memoryview(bytearray(READ_SIZE)))
    recordings: RecordingWriter | None = None
    stopping: bool = False

    def count_disconnect(self, cause: str, listener: Listener | None = None) -> None:
        """Without a cause, it was only a request for a page."""
        if cause:
            self.disconnects[cause] += 1
        if cause not in ("", "quit", "dropped", "shutdown"):
            self.hub.log("info", "disconnected", reason=cause, **(listener.log_fields if listener else {}))
