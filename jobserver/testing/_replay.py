"""Plays a recording to a game's code, in a test."""

from __future__ import annotations

import os
import tempfile
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from math import inf
from operator import eq, indexOf
from typing import Any, TypeAlias

from jobserver._log import log
from jobserver.recording import Diverged, Entry, Recording, SeatNames, harmless, play, received, tell_failure, timestamp
from jobserver.rooms import Room, RoomFactory
from jobserver.sessions import checked_kinds
from jobserver.timer import Seconds, Timer, checks
from jobserver.wire import pack, unpack

Received: TypeAlias = tuple[float, str, str | tuple[int, bytes] | tuple[str, Any]]
Transcript: TypeAlias = Sequence[Received]

MAX_LISTED = 2_000_000  # entries of a transcript, at some 80 bytes each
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
        """`(seconds, receiver's name, message)`, for each line, `(packet_id, payload)` and event's `(name, data)`.

        It is a list, unless it has over two million entries. Then it is a sequence that reads them from a file.
        """
        return list(self._spool.read()) if self._spool.length <= MAX_LISTED else _LongTranscript(self._spool)


class _LongTranscript(Sequence[Received]):
    """Each use reads the file from its start, so a loop is much quicker than indexes."""

    def __init__(self, spool: _Spool) -> None:
        self._spool = spool

    def __len__(self) -> int:
        return self._spool.length

    def __iter__(self) -> Iterator[Received]:
        return self._spool.read()

    def __getitem__(self, index: Any) -> Any:
        wanted = range(len(self))[index]
        if isinstance(wanted, int):
            return next(islice(self, wanted, None))
        if wanted.step < 0:
            return self[wanted[-1] : wanted[0] + 1 : -wanted.step][::-1] if wanted else []
        return list(islice(self, wanted.start, wanted.stop, wanted.step))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | _LongTranscript) and len(self) == len(other) and all(map(eq, self, other))

    # The inherited forms of these two would read the file once for each entry.

    def __reversed__(self) -> Iterator[Received]:
        for stop in range(len(self), 0, -MAX_LISTED):
            yield from reversed(self[max(stop - MAX_LISTED, 0) : stop])

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        start, stop, _ = slice(start, stop).indices(len(self))
        return start + indexOf(islice(self, start, stop), value)


class _Spool:
    """Keeps the messages in a temporary file, so that a transcript takes memory only if it is asked for.

    A broadcast is written once, and so is each change of the members.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._members: set[int] = set()
        self.length = 0  # of the transcript
        self.first_failure: str | None = None

    def took(self, seconds: float, entry: Entry, seats: SeatNames) -> None:
        """A transcript has only output."""

    def gave(self, seconds: float, entry: Entry, seats: SeatNames) -> None:
        if not (items := received(entry)):
            return
        if entry[0].startswith("send"):
            self._write([seconds, seats.name(entry[1]), None, items])
            self.length += len(items)
        else:
            self._write([seconds, None, entry[1], items])
            self.length += len(items) * (len(self._members) - (entry[1] in self._members))

    def member_changed(self, seat: int, name: str | None) -> None:
        self._members.discard(seat) if name is None else self._members.add(seat)
        self._write([seat, name])

    def failed(self, seconds: float, error: BaseException) -> None:
        when = f"at {timestamp(seconds)} s of the replay"
        log("error", f"{when}, " + "\n".join(map(harmless, tell_failure(error))))
        self.first_failure = self.first_failure or harmless(f"{when}, a job fails: {type(error).__name__}: {error}")

    def finishing(self, seconds: float, timer: Timer) -> None:
        """A test looks at the room itself."""

    def read(self) -> Iterator[Received]:
        members: dict[int, str] = {}
        for value in self._values():
            match value:
                case [seat, None]:
                    members.pop(seat, None)
                case [seat, name]:
                    members[seat] = name
                case [seconds, only, skip, items]:
                    names = [name for seat, name in members.items() if seat != skip] if only is None else [only]
                    yield from ((seconds, name, item) for item in items for name in names)

    def _values(self) -> Iterator[Any]:
        at = self._file.seek(0)
        while size := int.from_bytes(self._file.read(4)):
            yield unpack(self._file.read(size))
            at = self._file.seek(at + 4 + size)  # another loop may have read from it meanwhile

    def _write(self, value: object) -> None:
        data = pack(value)
        self._file.write(len(data).to_bytes(4) + data)
