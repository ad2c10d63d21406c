"""A recording's bytes: one line that gives the format, then frames. This is a stored format: see docs/debugging.md.

A frame's length has a checksum of its own, so that a file which was cut short can be told from one that is damaged.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO
from zlib import crc32

FORMAT = 2  # of what is in the frames, too
FIRST_LINE = b"jobserver recording %d\n" % FORMAT
MAX_FRAME = 64 * 1024 * 1024

_HEAD, _CHECKSUM = struct.Struct(">II"), struct.Struct(">I")
_HEAD_SIZE = _HEAD.size + _CHECKSUM.size


def frame(body: bytes) -> bytes:
    head = _HEAD.pack(len(body), crc32(body))
    return b"".join((head, _CHECKSUM.pack(crc32(head)), body))


def read_frames(file: BinaryIO) -> Iterator[bytes]:
    """Raises `EOFError` if the file ends within a frame, and `ValueError` for anything else that is wrong with it."""
    at = _read_first_line(file)
    while head := file.read(_HEAD_SIZE):
        if len(head) < _HEAD_SIZE:
            raise EOFError
        length, checksum = _HEAD.unpack_from(head)
        if head[_HEAD.size :] != _CHECKSUM.pack(crc32(head[: _HEAD.size])) or length > MAX_FRAME:
            raise _corrupt(at)
        if len(body := file.read(length)) < length:
            raise EOFError
        if crc32(body) != checksum:
            raise _corrupt(at)
        at += _HEAD_SIZE + length
        yield body


def _read_first_line(file: BinaryIO) -> int:
    line = file.readline(len(FIRST_LINE) + 8)
    if not (found := re.fullmatch(rb"jobserver recording ([1-9]\d*)\n", line)):
        raise EOFError if FIRST_LINE.startswith(line) else ValueError("this is not a recording made by --record")
    if int(found[1]) > FORMAT:
        raise ValueError(f"this is a recording of format {int(found[1])}, and needs a newer jobserver to read it")
    return len(line)


def _corrupt(at: int) -> ValueError:
    return ValueError(f"the recording is corrupt: the checksum of the part at byte {at} doesn't match")
