"""The files of a folder of recordings, kept within a size. It holds no file open between two writes."""

from __future__ import annotations

import os
import re
import tempfile
from collections import OrderedDict
from contextlib import suppress
from datetime import datetime
from pathlib import Path

BLOCK = 4096  # what a file takes on most disks is a multiple of this
LONGEST_TITLE = 200  # bytes, as a name may have 255

_OURS = re.compile(r".+-\d{8}T\d{6}\.\d{6}Z\.rec")
_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)


class OverLimit(Exception):
    pass


def file_name(title: str, date: datetime) -> str:
    """`title` is of letters, digits, _ and -, and `date` is in UTC."""
    return f"{title.encode()[:LONGEST_TITLE].decode(errors='ignore')}-{date:%Y%m%dT%H%M%S.%f}Z.rec"


class Folder:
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
