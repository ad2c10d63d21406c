"""A room's output for the members on this node, kept until the flush.

Broadcasts are one list, encoded once per wire format. Most members get all of it, as the same bytes. Only a
member who joined late, was skipped or was sent something of its own has its bytes put together separately.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Protocol

from jobserver.clients._link import Link
from jobserver.clients._tally import Tally
from jobserver.wire import Format, Message

WRITES_PER_STEP = 64


class Member(Protocol):
    link: Link

    def send_now(self, message: Message) -> None: ...


class _Batch:
    def __init__(self) -> None:
        self.broadcasts: list[Message] = []
        # How a member's output differs: at this broadcast, insert a message, or skip so many broadcasts.
        self.edits: dict[Member, list[tuple[int, Message | int]]] = {}
        self._encoded: dict[Format, list[bytes]] = {}

    def encoded(self, format: Format) -> list[bytes]:
        parts = self._encoded.setdefault(format, [])
        parts += map(format.encode, self.broadcasts[len(parts) :])
        return parts

    def take(self, member: Member) -> list[bytes]:
        format = member.link.format
        shared, parts, at = self.encoded(format), [], 0
        for index, edit in self.edits.pop(member, ()):
            parts += shared[at:index]
            if isinstance(edit, int):
                at = index + edit
            else:
                at = index
                parts.append(format.encode(edit))
        return parts + shared[at:]


class Outbox:
    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._members: dict[Member, None] = {}
        self._batch = _Batch()
        self._groups: dict[Format, list[Member]] | None = None  # of all the members, kept from flush to flush
        self._regroupings = 0

    def regroup(self) -> None:
        """A member has a new format."""
        self._groups = None
        self._regroupings += 1

    def add(self, member: Member) -> None:
        self._members[member] = self._groups = None
        if self._batch.broadcasts:
            self._batch.edits[member] = [(0, len(self._batch.broadcasts))]

    def remove(self, member: Member) -> None:
        """What it has not been written yet goes out now."""
        if member not in self._members:
            return
        del self._members[member]
        self._groups = None
        if parts := self._batch.take(member):
            self._tally.lines_out += len(parts)
            member.link.reply(b"".join(parts))
        if not self._members:
            self._batch = _Batch()

    def send(self, member: Member, message: Message, *, at_once: bool) -> None:
        if member in self._members and not at_once:
            self._batch.edits.setdefault(member, []).append((len(self._batch.broadcasts), message))
        else:
            member.send_now(message)

    def broadcast(self, message: Message, skip: Member | None) -> None:
        if not self._members:
            return
        batch = self._batch
        if skip is not None and skip in self._members:
            batch.edits.setdefault(skip, []).append((len(batch.broadcasts), 1))
        batch.broadcasts.append(message)

    def flush(self) -> Iterator[None]:
        batch = self._batch
        if not batch.broadcasts and not batch.edits:
            return
        self._batch = _Batch()
        if not batch.edits:
            alike = self._groups = self._groups or _by_format(self._members)
        elif batch.broadcasts:
            alike = _by_format(member for member in self._members if member not in batch.edits)
        else:
            alike = {}
        regroupings = self._regroupings
        for format, members in alike.items():
            self._tally.lines_out += len(batch.broadcasts) * len(members)
            data = b"".join(batch.encoded(format))
            for start in range(0, len(members), WRITES_PER_STEP):
                if regroupings == self._regroupings:
                    _write(members[start : start + WRITES_PER_STEP], data)
                else:  # during a pause of this flush
                    for member in members[start : start + WRITES_PER_STEP]:
                        _write([member], b"".join(batch.take(member)))
                yield
        for member in list(batch.edits):
            parts = batch.take(member)
            self._tally.lines_out += len(parts)
            _write([member], b"".join(parts))
            yield


def _by_format(members: Iterable[Member]) -> dict[Format, list[Member]]:
    groups: dict[Format, list[Member]] = defaultdict(list)
    for member in members:
        groups[member.link.format].append(member)
    return groups


def _write(members: list[Member], data: bytes) -> None:
    # The methods are fetched first, as each system call leaves the caches cold for such look-ups.
    for write in [member.link.write for member in members] if data else ():
        try:
            write(data)
        except RuntimeError:
            pass  # uvloop, for a connection that was reset a moment ago
