"""Writes recordings from a thread of its own. The loop only queues bytes, and never waits for the disk."""

from __future__ import annotations

import errno
import os
import re
import tempfile
import threading
from collections import OrderedDict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from jobserver._log import LimitedLog
from jobserver._tasks import start_daemon
from jobserver.recording._frames import FIRST_LINE, MAX_FRAME, frame

BLOCK = 4096  # what a file takes on most disks is a multiple of this
LONGEST_TITLE = 200  # bytes, as a name may have 255

_OURS = re.compile(r".+-\d{8}T\d{6}\.\d{6}Z\.rec")
_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)

# Opening a file costs more than writing to it, so with more files the rounds are further apart.
SHORTEST_REST, REST_PER_FILE, LONGEST_REST = 0.25, 0.02, 2.0
MAX_UNWRITTEN = MAX_FRAME


class OverLimit(Exception):
    pass


def file_name(title: str, date: datetime) -> str:
    """`title` is of letters, digits, _ and -, and `date` is in UTC."""
    return f"{title.encode()[:LONGEST_TITLE].decode(errors='ignore')}-{date:%Y%m%dT%H%M%S.%f}Z.rec"


class Folder:
    """The files of a folder of recordings, kept within a size. It holds no file open between two writes."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        """Raises `OSError` if files can't be made there."""
        self._path, self._max_bytes = path.absolute(), max_bytes
        path.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
        with os.scandir(path) as entries:
            found = [(each.name, each.stat()) for each in entries if _OURS.fullmatch(each.name) and each.is_file()]
        found.sort(key=lambda each: each[1].st_mtime)
        # Sizes by name, the oldest first. An OrderedDict finds its first in constant time, however many have gone.
        self._finished = OrderedDict((name, status.st_size) for name, status in found)
        self._growing: OrderedDict[str, int] = OrderedDict()
        self._total = sum(map(_on_disk, self._finished.values()))

    def append(self, name: str, data: bytes, *, is_new: bool) -> None:
        """Raises `OverLimit` or `OSError`. Only after the latter may some of the data be there."""
        size = self._growing.get(name, 0)
        if _on_disk(size + len(data)) > self._max_bytes:
            raise OverLimit("it alone would be over --max-record; it is kept as far as it goes")
        growth = _on_disk(size + len(data)) - _on_disk(size)
        while (is_new or name in self._growing) and self._total + growth > self._max_bytes:
            self._remove_oldest()
        if not (is_new or name in self._growing):
            raise OverLimit("open rooms fill --max-record, and this oldest of their recordings was removed")
        descriptor = os.open(self._path / name, _APPEND | (os.O_CREAT | os.O_EXCL if is_new else 0), 0o600)
        self._growing[name], self._total = size + len(data), self._total + growth
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        except OSError:
            if is_new:  # or a full disk would gather empty files
                self._remove(name, self._growing.pop(name))
            raise
        finally:
            os.close(descriptor)

    def finish(self, name: str) -> None:
        if name in self._growing:
            self._finished[name] = self._growing.pop(name)

    def _remove_oldest(self) -> None:
        self._remove(*(self._finished or self._growing).popitem(last=False))

    def _remove(self, name: str, size: int) -> None:
        self._total -= _on_disk(size)
        with suppress(FileNotFoundError):
            (self._path / name).unlink()


def _on_disk(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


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
