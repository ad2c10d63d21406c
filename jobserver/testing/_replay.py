"""Plays a recording to a game's code, in a test."""

from __future__ import annotations

import os
import tempfile
import warnings
import weakref
from collections.abc import Mapping
from functools import cached_property
from math import inf
from typing import TypeAlias

from jobserver._log import log
from jobserver.clients import checked_kinds
from jobserver.recording import Cast, Diverged, Entry, Recording, harmless, play, received, tell_failure, timestamp
from jobserver.rooms import Room, RoomFactory
from jobserver.timer import Seconds, Timer, checks
from jobserver.wire import pack, unpack

Transcript: TypeAlias = list[tuple[float, str, str | tuple[int, bytes]]]

_IN_MEMORY = 64 * 1024


def replay(
    path: str | os.PathLike[str],
    rooms: RoomFactory | Mapping[str, RoomFactory],
    until: Seconds | None = None,
    check: bool = True,
) -> Replay:
    """Play a file that `--record` wrote to a new room, up to `until` seconds. A lone class stands for any kind.

    Raises `Diverged` if the output is not the recorded, or at something that could not be recorded. Without `check`,
    the first is ignored and the second is a warning. A job's error is logged, and the first is also a warning. Raises
    `ValueError` for a file that can't be played.
    """
    __tracebackhide__ = True  # for pytest
    kinds, spool = checked_kinds(rooms), _Spool()
    seconds = None if until is None else checks.seconds("until", until)
    if seconds is not None and not 0 <= seconds < inf:
        raise ValueError(f"until must be finite and not negative, not {until}")
    with open(path, "rb") as file:
        recording = Recording(file)
        if not isinstance(rooms, Mapping):
            kinds = {recording.heading.kind: rooms}
        try:
            played = play(recording, kinds, spool, seconds, check=check)
        except Diverged as difference:
            raise difference.with_traceback(None)  # noqa: B904  # its cause is a job's error, if there was one
    if spool.first_failure is not None:
        warnings.warn(spool.first_failure, RuntimeWarning, stacklevel=2)
    if played.at_gap and check:
        raise Diverged(played.tell_early_end())
    if played.early_end and (played.at_gap or played.is_cut_short or until is not None):
        warnings.warn(played.tell_early_end(), RuntimeWarning, stacklevel=2)
    return Replay(played.room, spool)


class Replay:
    """What `replay` returns."""

    def __init__(self, room: Room, spool: _Spool) -> None:
        self._room, self._spool = room, spool

    @property
    def room(self) -> Room:
        """The room as the replay left it. Its timer stands at that moment."""
        return self._room

    @cached_property
    def transcript(self) -> Transcript:
        """`(seconds, receiver's name, line or (packet_id, payload))`, for all that each member was sent."""
        return self._spool.read()


class _Spool:
    """Keeps the messages in a temporary file, so that a transcript takes memory only if it is asked for."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._audience: dict[int, str] | None = None
        self.first_failure: str | None = None

    def took(self, seconds: float, entry: Entry, cast: Cast) -> None:
        """A transcript has only output."""

    def gave(self, seconds: float, entry: Entry, cast: Cast) -> None:
        if not (items := received(entry)):
            return
        if entry[0].startswith("send"):
            self._write([seconds, cast.name(entry[1]), None, items])
            return
        if self._audience is not cast.audience:
            self._audience = cast.audience
            self._write(self._audience)
        self._write([seconds, None, entry[1], items])

    def failed(self, seconds: float, error: BaseException) -> None:
        when = f"at {timestamp(seconds)} s of the replay"
        log("error", f"{when}, " + "\n".join(map(harmless, tell_failure(error))))
        self.first_failure = self.first_failure or harmless(f"{when}, a job fails: {type(error).__name__}: {error}")

    def finishing(self, seconds: float, timer: Timer) -> None:
        """A test looks at the room itself."""

    def read(self) -> Transcript:
        transcript: Transcript = []
        audience: dict[int, str] = {}
        self._file.seek(0)
        while size := int.from_bytes(self._file.read(4)):
            if isinstance(value := unpack(self._file.read(size)), dict):
                audience = value
                continue
            seconds, only, skip, items = value
            names = [name for seat, name in audience.items() if seat != skip] if only is None else [only]
            transcript += ((seconds, name, item) for item in items for name in names)
        return transcript

    def _write(self, value: object) -> None:
        data = pack(value)
        self._file.write(len(data).to_bytes(4) + data)
