"""A save's bytes, and a post's. This is a stored format: docs/saves.md gives it, and every release must read it."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple
from zlib import crc32

from jobserver.timer import Image
from jobserver.wire import pack, unpack

_CHECKSUM, _TIME = struct.Struct(">I"), struct.Struct(">d")


class Member(NamedTuple):
    seat: int
    id: int
    name: str
    data: dict[Any, Any]
    absent_since: int | None  # the date from which it has been missed
    user_id: str | None = None


class Save(NamedTuple):
    time: float
    version: int
    state: dict[Any, Any]
    clock: Image
    members: list[Member]
    matching: bool
    dropped: dict[str, int]  # the users who have dropped out lately, with the dates

    @property
    def users(self) -> frozenset[str]:
        """Those whose login should look here."""
        return frozenset(each.user_id for each in self.members if each.user_id is not None).union(self.dropped)

    def body(self) -> bytes:
        """All but the time, so that it is the same for as long as nothing happens."""
        members = [member._asdict() for member in self.members]
        fields = {"version": self.version, "state": self.state, "clock": self.clock, "members": members}
        return pack(fields | {"matching": self.matching} | ({"dropped": self.dropped} if self.dropped else {}))


def seal(time: float, body: bytes) -> bytes:
    content = _TIME.pack(time) + body
    return _CHECKSUM.pack(crc32(content)) + content


def unseal(data: bytes) -> Save:
    """Raises `ValueError` for bytes that were damaged."""
    checksum, content = data[: _CHECKSUM.size], data[_CHECKSUM.size :]
    if len(content) < _TIME.size or checksum != _CHECKSUM.pack(crc32(content)):
        raise ValueError("the save is corrupt: its checksum doesn't match")
    body = unpack(content[_TIME.size :])
    members = [Member(**fields) for fields in body["members"]]
    time = _TIME.unpack_from(content)[0]
    matching, dropped = body.get("matching", True), body.get("dropped", {})
    return Save(time, body["version"], body["state"], body["clock"], members, matching, dropped)


def pack_post(method: str, args: list[Any]) -> bytes:
    return pack({"method": method, "args": args})


def unpack_post(data: bytes) -> tuple[str, list[Any]]:
    match unpack(data):
        case {"method": str(method), "args": list(args)}:
            return method, args
    raise ValueError("the post is corrupt: it names no method")
