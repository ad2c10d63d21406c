"""A recording's entries in words. They hold players' text, so pass what these give through `harmless` to print it."""

from __future__ import annotations

import json
import traceback
import unicodedata
from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

from jobserver.recording._format import Entry, is_message, message_record, plain_record
from jobserver.rooms import records
from jobserver.saved import PostBody, unpack_post
from jobserver.wire import JSON_ID, Packet, Text, read_value

_JOINERS = "\u200c\u200d"


class SeatNames:
    """Who is who in a replayed room. A recording speaks of seats, and its reader wants names."""

    def __init__(self, on_member: Callable[[int, str | None], None]) -> None:
        """`on_member(seat, name)` hears of each change in who gets a broadcast. The name is None for one who leaves."""
        self._on_member = on_member
        self._names: dict[int, str] = {}
        self._members: set[int] = set()
        self._asked: records.Admit | records.Leave | None = None

    def name(self, seat: int) -> str:
        return self._names.get(seat, "someone who has left")

    def note_input(self, record: records.Input) -> None:
        if isinstance(record, records.Admit) or (
            isinstance(record, records.Enter | records.Rename) and record.seat in self._names
        ):
            self._names[record.seat] = record.name
            if record.seat in self._members:
                self._on_member(record.seat, record.name)
        self._asked = record if isinstance(record, records.Admit | records.Leave) else None

    def note_output(self, record: records.Output) -> None:
        match record, self._asked:
            case records.Entered(seat), _:
                self._members.add(seat)
                self._on_member(seat, self.name(seat))
            case records.Stood(seat), _:
                self._members.discard(seat)
                self._on_member(seat, None)
            case records.Reply(problem=problem), asked if asked and (problem or isinstance(asked, records.Leave)):
                self._names.pop(asked.seat, None)


def harmless(text: str) -> str:
    """One line, in which controls and whatever else doesn't show are written as escapes."""
    if text.isprintable():
        return text
    hidden = (each for each in set(text) if not (each.isprintable() or each in _JOINERS))
    return text.translate({ord(each): ascii(each)[1:-1] for each in hidden if unicodedata.category(each) != "Zs"})


def timestamp(seconds: float) -> str:
    """Rounded up, so that a replay until this time includes what it stands beside."""
    return f"{ceil(round(seconds * 1e3, 3)) / 1e3:.3f}"


def received(entry: Entry) -> list[str] | list[tuple[int, bytes]] | list[tuple[str, Any]]:
    """The lines, the packet or the event in an output entry, as a client gets them."""
    if not is_message(entry):
        return []
    message = message_record(entry).message
    if isinstance(message, Text):
        return _lines(message)
    return [_event(message)] if message.id == JSON_ID else [(message.id, message.payload)]


def tell_input(entry: Entry, seats: SeatNames) -> str | None:
    """None for one that is only the room's own business."""
    match entry:
        case ["line", seat, text]:
            return f"{seats.name(seat)}: {text}"
        case ["packet", seat, packet_id, payload]:
            return f"{seats.name(seat)}: {_packet(packet_id, payload)}"
        case ["action", seat, _, name, arguments]:
            return f"{seats.name(seat)} calls {name} with {_text(arguments)}"
        case _ if isinstance(record := plain_record(entry), records.Command):
            return f"{seats.name(record.seat)}: {record.as_typed()}"
        case _ if isinstance(record, records.Admit):
            who = f" as user {record.user_id}" * (record.user_id is not None)
            who += f" with {record.data}" * bool(record.data)
            return f"{record.name} asks to {'watch' if record.spectator else 'join'}{who}"
        case ["enter", _, _, name, *_]:
            return f"{name} joins"
        case ["leave", _, seat, reason]:
            return f"{seats.name(seat)} leaves ({reason})"
        case ["rename", seat, name] if name != seats.name(seat):
            return f"{seats.name(seat)} is now {name}"
        case ["dropped", seat]:
            return f"{seats.name(seat)} loses the connection"
        case ["returned", seat, _, fresh]:
            return f"{seats.name(seat)} {'logs in again' if fresh else 'resumes'}"
        case ["call", _, _, method, args, _]:
            return f"call {_call(method, args)}"
        case ["push", method, args, _]:
            return f"push {_call(method, args)}"
        case ["deliver" | "post", _, body, *_]:
            post = unpack_post(body)
            call = _call(post.method, post.args)
            return (
                f"post {call}"
                if isinstance(post, PostBody)
                else f"the post {call} to {post.target} is back: {post.code}"
            )
        case ["work_returned", _, result]:
            return f"spawned work returns {result!r}"
        case ["work_raised", _, code, text]:
            return f"spawned work raises {text if code is None else f'CallError: {code}: {text}'}"
        case ["work_cancelled", _]:
            return "spawned work is cancelled"
        case ["kick", seat, _]:
            return f"{seats.name(seat)} is kicked from outside"
        case ["close", _]:
            return "the room is closed from outside"
        case ["stop", *_]:
            return "the server stops the room"
        case ["jump", _]:
            return "the clock jumps to here, as the process stalled or the room is behind"
        case ["date_step", _]:
            return "the system clock is stepped"
    return None


def tell_output(entry: Entry, seats: SeatNames) -> str:
    if is_message(entry):
        return _tell_message(message_record(entry), seats)
    match entry:
        case ["move", seat, target]:
            return f"{seats.name(seat)} is sent to {target}"
        case ["evicted", seat, reason, data]:
            return f"{seats.name(seat)} is put out ({reason})" + f" with {data}" * bool(data)
        case ["answer", seat, _, message]:
            return f"to {seats.name(seat)}: {_text(message)}"
        case ["own_views", seat, views, are_whole]:
            return f"to {seats.name(seat)}: {'views' if are_whole else 'patch'} {{{_text(views)}}}"
        case ["shared_views", views]:
            return f"to all: patch {{{_text(views)}}}"
        case ["data", data]:
            return f"session.data is {data}"
        case ["refusal", code, text]:
            return f"refused: {text or code}"
        case ["result", value]:
            return f"the call returns {value!r}"
        case ["call_error", code, text]:
            return f"the call raises CallError: {code}" + f": {text}" * bool(text)
        case ["post", room, method, args]:
            return f"post to {room}: {_call(method, args)}"
        case ["task", method, args]:
            return f"task {_call(method, args)}"
        case ["listed", _, None]:
            return "the room is unlisted"
        case ["listed", players, listing]:
            return f"the room is listed, with {players} in it: {_text(listing)}"
        case ["spawn"]:
            return "work is spawned"
    return "the room closes"


def tell_failure(error: BaseException) -> list[str]:
    return ["a job fails:", *"".join(traceback.format_exception(error)).splitlines()]


def _tell_message(record: records.Send | records.Broadcast, seats: SeatNames) -> str:
    if isinstance(record, records.Send):
        receivers = seats.name(record.seat)
    else:
        receivers = "all" if record.skip is None else f"all but {seats.name(record.skip)}"
    message = record.message
    if isinstance(message, Packet) and message.id == JSON_ID:
        return f"to {receivers}: {_text(message.payload)}"
    return f"to {receivers}: " + ("\n".join(_lines(message)) if isinstance(message, Text) else _packet(*message))


def _event(packet: Packet) -> tuple[str, Any]:
    event = json.loads(packet.payload)
    return event["name"], read_value(event["data"], dict)


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _lines(text: Text) -> list[str]:
    return [f"<{text.sender_name}> {line}" if text.sender_name else line for line in text.lines()]


def _packet(packet_id: int, payload: bytes) -> str:
    return f"packet {packet_id} [{payload.hex(' ')}]"


def _call(method: str, args: Sequence[object]) -> str:
    return f"{method}({', '.join(map(repr, args))})"
