"""Reads a recording one turn at a time, and trusts none of it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, BinaryIO

from jobserver.recording._format import HEADING, INPUTS, OUTPUTS, Entry, Heading, Shape
from jobserver.rooms import records
from jobserver.store import read_frames
from jobserver.timer import LAST_DATE
from jobserver.wire import unpack

_LEAVE_REASONS = frozenset(records.LeaveReason)


class Unreadable(ValueError):
    """Its text is one line, and is safe to print."""


class Recording:
    def __init__(self, file: BinaryIO) -> None:
        self.is_cut_short = False  # known once its turns have been read
        self._values = self._read(file)
        fields = next(self._values, None)
        if fields is None:
            raise Unreadable("the recording is cut short before its start, so there is nothing to replay")
        if not (
            isinstance(fields, dict) and [*fields] == [*Heading.__annotations__] and _fit([*fields.values()], HEADING)
        ):
            raise _malformed("heading")
        self.heading = heading = Heading(**fields)
        dates = heading.date, heading.start, heading.began
        if not (all(map(_is_time, dates)) and all(isinstance(kind, str) for kind in heading.saved_kinds or ())):
            raise _malformed("heading")

    def turns(self) -> Iterator[tuple[list[Entry], list[Entry]]]:
        for turn in self._values:
            match turn:
                case [list(inputs), list(outputs)] if all(map(_is_input, inputs)) and all(map(_is_output, outputs)):
                    yield inputs, outputs
                case _:
                    raise _malformed("turn")

    def _read(self, file: BinaryIO) -> Iterator[Any]:
        try:
            yield from map(unpack, read_frames(file))
        except EOFError:
            self.is_cut_short = True
        except ValueError as error:
            raise Unreadable(f"{error}") from None


def _is_input(entry: object) -> bool:
    match entry:
        case [float(time), str(tag), *fields] if tag in INPUTS and _fit(fields, INPUTS[tag]) and _is_time(time):
            if tag == "leave":
                return fields[-1] in _LEAVE_REASONS
            return tag not in ("jump", "away", "date_step") or all(map(_is_time, fields))
    return False


def _is_output(entry: object) -> bool:
    match entry:
        case [str(tag), *fields] if tag in OUTPUTS:
            return _fit(fields, OUTPUTS[tag]) and (tag != "at" or _is_time(fields[0]))
    return False


def _fit(fields: list[Any], shape: Shape) -> bool:
    return len(fields) == len(shape) and all(map(isinstance, fields, shape))


def _is_time(micros: Any) -> bool:
    return bool(abs(micros) < LAST_DATE)


def _malformed(part: str) -> Unreadable:
    return Unreadable(f"the recording is corrupt: it has a {part} that --record never writes")
