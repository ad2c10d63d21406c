"""Writes recordings from a thread of its own. The loop only queues bytes, and never waits for the disk."""

from __future__ import annotations

import errno
import threading
from collections import deque
from dataclasses import dataclass, field

from jobserver._log import LimitedLog
from jobserver._tasks import start_daemon
from jobserver.recording._folder import Folder, OverLimit
from jobserver.recording._frames import FIRST_LINE, MAX_FRAME, frame

# Opening a file costs more than writing to it, so with more files the rounds are further apart.
SHORTEST_REST, REST_PER_FILE, LONGEST_REST = 0.25, 0.02, 2.0
MAX_UNWRITTEN = MAX_FRAME


@dataclass(eq=False, slots=True)
class RecordingFile:
    name: str
    failed: bool = False  # and that has been logged
    # The thread's own:
    exists: bool = False
    finished: bool = False
    unwritten: list[bytes] = field(default_factory=list)


class RecordingWriter:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._log = folder, LimitedLog()
        self._queue: deque[tuple[RecordingFile, bytes, bool]] = deque()
        self._waiting: dict[RecordingFile, None] = {}
        self._queued_bytes = self._settled_bytes = 0  # each has one thread that adds to it
        self._closing = threading.Event()
        self.closed = False
        start_daemon("recordings", self._run)

    def has_room(self, size: int) -> bool:
        return self._queued_bytes - self._settled_bytes + size <= MAX_UNWRITTEN

    def add(self, file: RecordingFile, body: bytes, *, last: bool = False) -> None:
        data = frame(body)
        self._queued_bytes += len(data)
        self._queue.append((file, data, last))

    def close(self) -> None:
        """It is `closed` once it has written what it has."""
        self._closing.set()

    def _run(self) -> None:
        rest = 0.0
        while not self.closed:
            closing = self._closing.wait(max(rest, SHORTEST_REST))
            for _ in range(len(self._queue)):
                file, data, last = self._queue.popleft()
                file.finished = last
                file.unwritten.append(data)
                self._waiting[file] = None
            rest = min(len(self._waiting) * REST_PER_FILE, LONGEST_REST)
            for file in list(self._waiting):
                self._write(file)
            self.closed = closing

    def _write(self, file: RecordingFile) -> None:
        data = b"".join(file.unwritten)
        try:
            if not file.failed:
                self._folder.append(file.name, data if file.exists else FIRST_LINE + data, is_new=not file.exists)
        except (OSError, OverLimit, UnicodeError) as error:
            if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
                return  # until a descriptor is free
            file.failed = True
            self._log("error", "a recording has stopped", file=file.name, reason=type(error).__name__, cause=f"{error}")
        self._settled_bytes += len(data)
        file.exists, file.unwritten = True, []
        del self._waiting[file]
        if file.failed or file.finished:
            self._folder.finish(file.name)
