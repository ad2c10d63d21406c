"""Reads a recording one turn at a time, and trusts none of it.

A value can take a hundred times as much memory as it has bytes. So a large turn stays packed, and is unpacked one entry
at a time; and an entry, a save or a post is measured before it is unpacked.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from jobserver.recording._format import HEADING, INPUTS, OUTPUTS, Entry, Heading, Shape
from jobserver.recording._frames import read_frames
from jobserver.rooms import records
from jobserver.timer import LAST_DATE
from jobserver.wire import fits_in_memory, split_list, unpack

MIB = 1024 * 1024
MAX_UNPACKED = 512 * MIB  # for one entry, save or post
MAX_LINES = 1_000_000  # in one message
MAX_NAME = 256  # far over what a server allows; a name is repeated for each line
SMALL = 16 * 1024  # so many bytes are harmless, and are unpacked at once

_SAVE_PREFIX = 12  # a save's checksum and time, which come before its packed value
_LEAVE_REASONS = frozenset(records.LeaveReason)
_NAME_FIELDS = {"admit": 4, "enter": 3, "rename": 2, "broadcast": 4}  # where an entry has a member's name


class Unreadable(ValueError):
    """Its text is one line, and is safe to print."""


class Turn(NamedTuple):
    inputs: Iterable[Entry]
    outputs: Iterable[Entry]
    is_whole: bool  # the recording doesn't stop within it
    has_failure: bool


class Recording:
    def __init__(self, file: BinaryIO) -> None:
        self.is_cut_short = False  # known once its turns have been read
        self._frames = self._read(file)
        with _reading():
            if (body := next(self._frames, None)) is None:
                raise Unreadable("the recording is cut short before its start, so there is nothing to replay")
            self.heading = _heading(body)

    def turns(self) -> Iterator[Turn]:
        with _reading():
            yield from map(_turn, self._frames)

    def _read(self, file: BinaryIO) -> Iterator[bytes]:
        try:
            yield from read_frames(file)
        except EOFError:
            self.is_cut_short = True


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Unreadable(f"{error}") from None


def _heading(body: bytes) -> Heading:
    if not fits_in_memory(body, len(body) + MIB):  # all but its save is small
        raise _malformed("heading")
    fields = unpack(body)
    if isinstance(fields, dict) and fields.pop("refuses_posts", None) is not None:  # format 1
        fields["process"] = 0
    if isinstance(fields, dict):
        fields.setdefault("options", None)
    if not (isinstance(fields, dict) and [*fields] == [*Heading.__annotations__] and _fit([*fields.values()], HEADING)):
        raise _malformed("heading")
    heading = Heading(**fields)
    dates = heading.date, heading.start, heading.began
    if not (all(map(_is_time, dates)) and all(isinstance(kind, str) for kind in heading.saved_kinds or ())):
        raise _malformed("heading")
    if heading.save is not None:
        _check_size("its save", heading.save[_SAVE_PREFIX:])
    return heading


class _PackedEntries:
    """They are unpacked anew each time that they are looped over."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def __iter__(self) -> Iterator[Entry]:
        for packed in split_list(self._data):
            _check_size("one of its entries", packed)
            yield unpack(packed)


def _turn(body: bytes) -> Turn:
    """All of it is checked before any of it is played."""
    match unpack(body) if len(body) <= SMALL else [*map(_PackedEntries, islice(split_list(body), 3))]:
        case [list() | _PackedEntries() as inputs, list() | _PackedEntries() as outputs]:
            pass
        case _:
            raise _malformed("turn")
    is_whole, has_failure = True, False
    for entry in inputs:
        if not _is_input(entry):
            raise _malformed_entry(entry, 1, INPUTS)
        _check_contents(entry[1:])
        is_whole = entry[1] not in ("gap", "end")
    for entry in outputs:
        if not _is_output(entry):
            raise _malformed_entry(entry, 0, OUTPUTS)
        _check_contents(entry)
        has_failure |= entry[0] == "failure"
    return Turn(inputs, outputs, is_whole, has_failure)


def _check_contents(entry: Entry) -> None:
    """Some fields grow further as they are played."""
    tag = entry[0]
    if tag in _NAME_FIELDS and len(entry[_NAME_FIELDS[tag]]) > MAX_NAME:
        raise _malformed("name")
    if tag in ("deliver", "post") and isinstance(entry[2], bytes):
        _check_size("one of its posts", entry[2])
    if tag == "help" and len(entry[2]) > SMALL:  # the list of the server's commands
        raise _malformed("turn")
    if tag in ("work_returned", "result"):  # a text there is only a value
        return
    for field in entry:
        if type(field) is str and len(field) > MAX_LINES and _line_breaks(field) > MAX_LINES:
            raise Unreadable(f"the recording is too large to replay: one of its messages has over {MAX_LINES:,} lines")


def _line_breaks(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


def _check_size(what: str, packed: bytes) -> None:
    if len(packed) > SMALL and not fits_in_memory(packed, MAX_UNPACKED):
        raise Unreadable(f"the recording is too large to replay: {what} would take over {MAX_UNPACKED // MIB} MiB")


def _is_input(entry: object) -> bool:
    match entry:
        case [float(time), "admit", *fields] if _fit([*fields, False, None], INPUTS["admit"]):  # format 1
            return _is_time(time)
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


def _malformed_entry(entry: object, tag_at: int, known: Container[str]) -> Unreadable:
    tag = entry[tag_at] if isinstance(entry, list) and len(entry) > tag_at else None
    if isinstance(tag, str) and tag not in known and re.fullmatch(r"[a-z_]{1,40}", tag):
        return Unreadable(f"the recording has an entry of the kind {tag}, and needs a newer jobserver to read it")
    return _malformed("turn")


def _malformed(part: str) -> Unreadable:
    return Unreadable(f"the recording is corrupt: it has a {part} that --record never writes")
