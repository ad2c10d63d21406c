"""What is in a recording's frames. This is a stored format: docs/debugging.md gives it, and every release must read it.

The first frame is a `Heading`. Each of the others is one turn: `[inputs, outputs]`. An *entry* of those is a tag and
its fields, and an input has its time before that. Of the output there is only what a game decides, so that a release
may change the rest. Times are microseconds on the room's clock, and dates are microseconds since 1970.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from jobserver.rooms import Ending, records
from jobserver.wire import Packet, Text, plain_copy

Entry: TypeAlias = list[Any]
Shape: TypeAlias = tuple[Any, ...]  # the types of an entry's fields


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


HEADING: Shape = (str, str, str, int, int, int, float, float, bool, list | None, bytes | None, *[int] * 3, bool, int)

# The records that are written field by field. A call's `request_id` is left out, as a repeat reaches no room.
VERBATIM: dict[str, tuple[Any, Shape]] = {
    "admit": (records.Admit, (int, int, int, str, dict, str | None, str, bool, bool)),
    "enter": (records.Enter, (int, int, str, dict, str, list | None, str, bool)),
    "settle": (records.Settle, (int, int)),
    "leave": (records.Leave, (int, int, str)),
    "call": (records.Call, (int, str, str, list, bool)),
    "recall": (records.Recall, (int, int, str | None)),
    "line": (records.Line, (int, str)),
    "packet": (records.GamePacket, (int, int, bytes)),
    "who": (records.Who, (int,)),
    "help": (records.Help, (int, str)),
    "echo": (records.Echo, (int, str, bool)),
    "rename": (records.Rename, (int, str)),
    "dropped": (records.Dropped, (int,)),
    "returned": (records.Returned, (int, str, bool)),
    "kick": (records.Kick, (int, str)),
    "move": (records.Move, (int, str)),
    "charge": (records.Charge, (int, int)),
    "close": (records.Close, (str,)),
    "matching": (records.Matching, (bool,)),
    "deliver": (records.Deliver, (int, bytes)),  # only in format 1
    "post": (records.Deliver, (int, bytes, str, int, int | None, bool)),
    "hold": (records.Hold, (int, int)),
    "stop": (records.Stop, (str, bool)),
    "flush": (records.Flush, ()),
    "catch_up": (records.CatchUp, ()),
    "jump": (records.Jump, (float,)),
    "away": (records.Away, (int, float)),
    "date_step": (records.DateStep, (int,)),
}
TAGS = {record: tag for tag, (record, _) in VERBATIM.items()}

_MESSAGES: dict[str, Shape] = {
    "send": (int, str),  # seat, text
    "send_packet": (int, int, bytes),  # seat, id, payload
    "broadcast": (int | None, str, int, str),  # the seat to skip, text, the sender's id and name
    "broadcast_packet": (int | None, int, bytes),
}

INPUTS: dict[str, Shape] = {
    **{tag: shape for tag, (_, shape) in VERBATIM.items()},
    **_MESSAGES,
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
    "move": (int, str),
    "evicted": (int, str, dict | None),  # seat, reason, the session's data
    "data": (dict,),  # a session's, as it leaves or is about to
    "refusal": (str, str),  # code, and the text if that is the game's
    "result": (object,),
    "call_error": (str, str),
    "post": (str, str, list),  # room, method, arguments
    "task": (str, list),  # method, arguments
    "spawn": (),
    "closed": (),
    # These are notes on the others.
    "at": (float,),  # the time of the next. It is given for the first output of a moment, unless an input had that time
    "failure": (),  # a job has raised, somewhere in this turn
}


def class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def message_entry(record: records.Send | records.Broadcast) -> Entry:
    message = record.message
    if type(record) is records.Broadcast:
        return ["broadcast" if type(message) is Text else "broadcast_packet", record.skip, *message]
    return ["send", record[0], message.text] if type(message) is Text else ["send_packet", record[0], *message]


def message_record(entry: Entry) -> records.Send | records.Broadcast:
    tag, seat, *fields = entry
    message = Packet(*fields) if tag.endswith("_packet") else Text(*fields)
    return records.Send(seat, message) if tag.startswith("send") else records.Broadcast(message, seat)


def is_message(entry: Entry) -> bool:
    return entry[0] in _MESSAGES


def is_timed(entry: Entry) -> bool:
    """Whether this output has an `at` before it, unless it is at the time of the last `at` or the last input."""
    return is_message(entry) or entry[0] == "move"


def output_entry(record: records.Output) -> Entry | None:
    match record:
        case records.Write() | records.Reply(problem=records.ROOM_GONE):
            pass
        case records.Broadcast() | records.Send():
            return message_entry(record)
        case records.Reply(problem=problem) if problem is not None:
            return ["refusal", problem.code, problem.text if problem.code == "refused" else ""]
        case records.Reply(value=Ending(value, None)):
            return ["result", plain_copy("the result", value)]  # a copy, as the caller may get it first
        case records.Reply(value=Ending(_, code, text)):
            return ["call_error", code, "" if code == "failed" else text]  # which may have an address in it
        case records.Reply(value=dict(data)) if data:
            return ["data", data]
        case records.Move():
            return ["move", *record]
        case records.Evicted():
            return ["evicted", record.seat, f"{record.reason}", record.data]
        case records.Posted():
            return ["post", *record]
        case records.TaskQueued():
            return ["task", *record]
        case records.Spawn():
            return ["spawn"]
        case records.Closed():
            return ["closed"]
    return None
