"""What nodes send each other. An entry is the plain value `[VERSION, sender, number, items]`.

An item is a word from one node to the other, or `[address, to_room, record's class, *fields]`: a room's own record, on
its way in or out, or a relay's.

An entry that is too large is cut up, and each of its pieces is the one item of an entry: `(index, count, bytes)`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, get_type_hints

from jobserver.cluster._relay import ToConnection, ToSession
from jobserver.rooms import records
from jobserver.sessions import Claim
from jobserver.wire import Message, Packet, Problem, Text, pack, unpack

MAX_ENTRY_BYTES = 256 * 1024  # Redis's limits can be set as low as 1 MiB

_RECORDS: dict[tuple[bool, str], type[records.Record]] = {
    (to_room, cls.__name__): cls
    for to_room, bases in ((True, (records.FromClient, ToSession)), (False, (records.ForClients, ToConnection)))
    for cls in records.DEFINED
    if issubclass(cls, bases)
}
# A field of one of these types travels as a list, and this makes it again.
_FROM_LIST: dict[object, Callable[[list[Any]], object]] = {
    Message: lambda fields: Text(*fields) if isinstance(fields[0], str) else Packet(*fields),
    Problem | None: lambda fields: Problem(*fields),
    Claim: lambda fields: Claim(*fields),
}


def _list_fields(cls: type[records.Record]) -> list[tuple[int, Callable[[list[Any]], object]]]:
    types = map(get_type_hints(cls).get, cls.__match_args__)
    return [(at, _FROM_LIST[each]) for at, each in enumerate(types) if each in _FROM_LIST]


_LIST_FIELDS = {cls: _list_fields(cls) for cls in _RECORDS.values()}


class Envelope(NamedTuple):
    address: str  # of the room, or of the relay
    to_room: bool  # or up to the session
    record: records.Record


def pack_entry(sender: str, number: int, items: list[Envelope | str]) -> bytes:
    return pack(
        [records.VERSION, sender, number, [item if isinstance(item, str) else _as_item(item) for item in items]]
    )


def pack_entries(sender: str, number: int, items: list[Envelope | str]) -> list[bytes]:
    """Numbered from `number` on."""
    if len(whole := pack_entry(sender, number, items)) <= MAX_ENTRY_BYTES:
        return [whole]
    pieces = [whole[at : at + MAX_ENTRY_BYTES] for at in range(0, len(whole), MAX_ENTRY_BYTES)]
    return [pack([records.VERSION, sender, number + at, [(at, len(pieces), piece)]]) for at, piece in enumerate(pieces)]


class Pieces:
    """Puts one sender's entries together again. One that lacks a piece is never completed."""

    def __init__(self) -> None:
        self._so_far: list[bytes] = []

    def completed(self, items: list[Any]) -> list[Any]:
        """The items that are whole, now that these have come."""
        if not (items and isinstance(items[0], tuple)):
            return items
        index, count, piece = items[0]
        if index == len(self._so_far):
            self._so_far.append(piece)
        if len(self._so_far) < count:
            return []
        whole, self._so_far = b"".join(self._so_far), []
        return unpack_entry(whole)[2]


def unpack_entry(entry: bytes) -> tuple[str, int, list[Any]]:
    """Raises for anything but an entry of this version. Items that aren't words are left for `as_envelope`."""
    version, *rest = unpack(entry)
    if version != records.VERSION:
        raise ValueError(f"version {version!r}, and this node speaks {records.VERSION}")
    sender, number, items = rest
    return sender, number, items


def as_envelope(item: list[Any]) -> Envelope:
    address, to_room, name, *fields = item
    cls = _RECORDS[to_room, name]
    for at, from_list in _LIST_FIELDS[cls]:
        fields[at] = fields[at] and from_list(fields[at])
    return Envelope(address, to_room, cls(*fields))


def _as_item(envelope: Envelope) -> list[Any]:
    address, to_room, record = envelope
    fields = record.values()
    for at, _ in _LIST_FIELDS[type(record)]:
        fields[at] = fields[at] and list(fields[at])
    return [address, to_room, type(record).__name__, *fields]
