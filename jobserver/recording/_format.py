"""What is in a recording's frames. This is a stored format: docs/debugging.md gives it, and every release must read it.

The first frame is a `Heading`. Each of the others is one turn: `[inputs, outputs]`. An *entry* of those is a tag and
its fields, and an input has its time before that. Of the output there is only what a game decides, so that a release
may change the rest. Times are microseconds on the room's clock, and dates are microseconds since 1970.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import Field, fields
from functools import reduce
from operator import attrgetter, or_
from types import UnionType
from typing import Any, NamedTuple, TypeAlias, get_args, get_origin

from jobserver.rooms import CallResult, Room, find_method, records
from jobserver.wire import Packet, Text, plain_copy

Entry: TypeAlias = list[Any]
Shape: TypeAlias = tuple[Any, ...]  # the types of an entry's fields

_ROOMS_OWN = ("broadcast", "broadcast_packet", "close", "delete", "emit", "start_matching", "stop_matching")


class Heading(NamedTuple):
    kind: str
    name: str
    class_name: str  # with its module; it is shown, and never imported
    seed: int
    date: int  # as its factory was called
    start: int  # its date at time 0, once it was open
    began: float  # the time at which the recording's seconds are 0
    flush_interval: float
    matched: bool  # /match opened it
    # The rest is for a saved room.
    saved_kinds: list[str] | None = None
    save: bytes | None = None
    max_state: int = 0
    start_date: int = 0
    missed_since: int = 0
    members_may_return: bool = False
    process: int = 0  # 0 in format 1, whose saved rooms undid no job
    options: dict[str, str] | None = None  # of the /match that opened it, for any room


HEADING: Shape = (
    *(str, str, str, int, int, int, float, float, bool),
    *(list | None, bytes | None, int, int, int, bool, int, dict | None),
)


def _recorded_fields(cls: type[records.Record]) -> list[Field[Any]]:
    return [field for field in fields(cls) if field.metadata.get("recorded", True)]


def _runtime_type(annotation: Any) -> Any:
    """What `isinstance` takes, as in `list | None` for `list[float] | None`."""
    if isinstance(annotation, UnionType):
        return reduce(or_, map(_runtime_type, get_args(annotation)))
    return get_origin(annotation) or annotation


def _shapes(classes: dict[str, type[Any]]) -> dict[str, Shape]:
    return {tag: tuple(_runtime_type(field.type) for field in _recorded_fields(cls)) for tag, cls in classes.items()}


# A record is its tag and its fields, unless it holds a message or a function. Those have their own entries below.
_NOT_PLAIN = (records.Send, records.Broadcast, records.Push, records.Spawn, records.SpawnDone)
PLAIN_INPUTS = {cls.tag: cls for cls in records.DEFINED if issubclass(cls, records.Input) and cls not in _NOT_PLAIN}
_PLAIN_OUTPUTS = {cls.tag: cls for cls in records.DEFINED if issubclass(cls, records.GameOutput)}
_TAG_AND_FIELDS = {cls: attrgetter("tag", *[field.name for field in _recorded_fields(cls)]) for cls in records.DEFINED}

_MESSAGES: dict[str, Shape] = {
    "send": (int, str),  # seat, text
    "send_packet": (int, int, bytes),  # seat, id, payload
    "broadcast": (int | None, str, int, str),  # the seat to skip, text, the sender's id and name
    "broadcast_packet": (int | None, int, bytes),
}

INPUTS: dict[str, Shape] = {
    **_shapes(PLAIN_INPUTS),
    **_MESSAGES,
    "deliver": (int, bytes),  # a "post" of format 1
    "pause": (int,),  # a saved room ended a transaction after so many of the turn's jobs, which the next input runs
    "own": (),  # the next record that the room has posted to itself, as a replayed room does too
    "push": (str, list, bool),  # method, arguments, whether the result is awaited
    "spawn": (str | None,),  # from outside its jobs: the method that is its `then`
    # These begin with the number of the spawn in the output, or else with the method that is its `then`.
    "work_returned": (int | str, object),
    "work_raised": (int | str, str | None, str),  # a `CallError`'s code and text, or None and `Type: text`
    "work_cancelled": (int | str,),
    # After these there is nothing. They give the cause.
    "gap": (str,),  # the room was changed in a way that can't be recorded
    "end": (str,),
}

OUTPUTS: dict[str, Shape] = {
    **_MESSAGES,
    **_shapes(_PLAIN_OUTPUTS),
    "data": (dict,),  # a session's, as it leaves or is about to
    "refusal": (str, str),  # code, and the text if that is the game's
    "result": (object,),
    "call_error": (str, str),
    "spawn": (),
    # These are notes on the others.
    "at": (float,),  # the time of the next. It is given for the first output of a moment, unless an input had that time
    "failure": (),  # a job has raised, somewhere in this turn
}


def class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def plain_entry(record: records.Record) -> Entry:
    return list(_TAG_AND_FIELDS[type(record)](record)) if record.__match_args__ else [record.tag]


def plain_record(entry: Entry) -> records.Input | None:
    """None if it is not the entry of a plain input."""
    tag, *values = entry
    cls = records.Deliver if tag == "deliver" else PLAIN_INPUTS.get(tag)
    return None if cls is None else cls(*values)


def message_entry(record: records.Send | records.Broadcast) -> Entry:
    message = record.message
    if isinstance(record, records.Broadcast):
        return ["broadcast" if type(message) is Text else "broadcast_packet", record.skip, *message]
    return ["send", record.seat, message.text] if type(message) is Text else ["send_packet", record.seat, *message]


def message_record(entry: Entry) -> records.Send | records.Broadcast:
    tag, seat, *values = entry
    message = Packet(*values) if tag.endswith("_packet") else Text(*values)
    return records.Send(seat, message) if tag.startswith("send") else records.Broadcast(message, seat)


def is_message(entry: Entry) -> bool:
    return entry[0] in _MESSAGES


def is_timed(entry: Entry) -> bool:
    """Whether this output has an `at` before it, unless it is at the time of the last `at` or the last input."""
    return is_message(entry) or entry[0] == "move"


def output_entry(record: records.Output) -> Entry | None:
    match record:
        case records.Broadcast() | records.Send():
            return message_entry(record)
        case records.SharedViews(views=b""):
            pass
        case records.GameOutput():
            return plain_entry(record)
        case records.Spawn():
            return ["spawn"]
        case records.Reply(problem=records.ROOM_GONE):
            pass
        case records.Reply(problem=problem) if problem is not None:
            return ["refusal", problem.code, problem.text if problem.code == "refused" else ""]
        case records.Reply(value=CallResult(value, None)):
            return ["result", plain_copy("the result", value)]  # a copy, as the caller may get it first
        case records.Reply(value=CallResult(_, code, text)):
            return ["call_error", code, "" if code == "failed" else text]  # which may have an address in it
        case records.Reply(value=dict(data) | [bool(), dict(data)]) if data:  # the second answers a `Recall`
            return ["data", data]
    return None


def method_named(room: Room, name: str) -> Callable[..., object] | None:
    """A recording is untrusted, so it reaches little more than a `call_room` does."""
    return getattr(room, name, None) if name in _ROOMS_OWN else find_method(room, name)


def name_of(room: Room, fn: object) -> str | None:
    name = getattr(fn, "__name__", None)
    return name if isinstance(name, str) and method_named(room, name) == fn else None
