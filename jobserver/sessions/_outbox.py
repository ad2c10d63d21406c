"""A room's output for the members on this node, kept until the flush.

Broadcasts are one list, encoded once per wire format. Most members get all of it, as the same bytes. Only a
member who joined late, was skipped or was sent something of its own has its bytes put together separately.

Messages about views come first in a write, so that a resume or a slow link can leave them out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from jobserver.sessions._link import Writer
from jobserver.sessions._replay_buffer import ReplayBuffer
from jobserver.wire import Format, Message, Packet

if TYPE_CHECKING:
    from jobserver.sessions._client import Client
    from jobserver.sessions._hub import Counters

WRITES_PER_STEP = 64


class _Group(NamedTuple):
    """Members who are written the same bytes, in one step. What that takes is looked up once, not at each flush."""

    format: Format
    members: list[Client]
    writers: list[Writer]
    buffers: list[ReplayBuffer]


class _Batch:
    def __init__(self) -> None:
        self.broadcasts: list[Message] = []
        # How a member's output differs: at this broadcast, insert a message, or skip so many broadcasts.
        self.edits: dict[Client, list[tuple[int, Message | int]]] = {}
        self.views: list[Packet] = []
        self.own_views: dict[Client, list[Packet]] = {}  # in place of those. Such a member has `edits` too
        self._encoded: dict[Format, list[bytes]] = {}

    def encoded(self, format: Format) -> list[bytes]:
        parts = self._encoded.setdefault(format, [])
        parts += map(format.encode, self.broadcasts[len(parts) :])
        return parts

    def take(self, member: Client) -> list[bytes]:
        format = member.link.format
        shared, at = self.encoded(format), 0
        parts = list(map(format.encode, self.own_views.pop(member, self.views)))
        for index, edit in self.edits.pop(member, ()):
            parts += shared[at:index]
            if isinstance(edit, int):
                at = index + edit
            else:
                at = index
                parts.append(format.encode(edit))
        return parts + shared[at:]


class Outbox:
    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._members: dict[Client, None] = {}
        self._batch = _Batch()
        self._groups: list[_Group] | None = None  # of all the members, kept from flush to flush
        self._regroupings = 0

    def regroup(self) -> None:
        """A member has a new link or format, or its link has a new connection."""
        self._groups = None
        self._regroupings += 1

    def add(self, member: Client) -> None:
        self._members[member] = self._groups = None
        if self._batch.broadcasts:
            self._batch.edits[member] = [(0, len(self._batch.broadcasts))]
        if self._batch.views:
            self._batch.own_views[member] = []
            self._batch.edits.setdefault(member, [])

    def remove(self, member: Client) -> None:
        """What it has not been written yet goes out now."""
        if member not in self._members:
            return
        del self._members[member]
        self._groups = None
        if parts := self._batch.take(member):
            self._counters.lines_out += len(parts)
            member.link.reply(b"".join(parts))
        if not self._members:
            self._batch = _Batch()

    def send(self, member: Client, message: Message, *, at_once: bool) -> None:
        if member in self._members and not at_once:
            self._batch.edits.setdefault(member, []).append((len(self._batch.broadcasts), message))
        else:
            member.send_now(message)

    def broadcast(self, message: Message, skip: Client | None) -> None:
        if not self._members:
            return
        batch = self._batch
        if skip is not None and skip in self._members:
            batch.edits.setdefault(skip, []).append((len(batch.broadcasts), 1))
        batch.broadcasts.append(message)

    def send_views(self, shared: list[Packet], own: dict[Client, list[Packet]]) -> None:
        """Each member gets its `own`, or else the `shared`."""
        batch = self._batch
        for member in own:
            if member in self._members and member not in batch.own_views:
                batch.own_views[member] = batch.views.copy()
                batch.edits.setdefault(member, [])
        for member, views in batch.own_views.items():
            views += own.get(member, shared)
        if self._members:
            batch.views += shared

    def flush(self) -> Iterator[None]:
        batch = self._batch
        if not (batch.broadcasts or batch.edits or batch.views):
            return
        self._batch = _Batch()
        if not batch.edits:
            alike = self._groups = self._groups or _grouped(self._members)
        elif batch.broadcasts or batch.views:
            alike = _grouped(member for member in self._members if member not in batch.edits)
        else:
            alike = []
        regroupings, last_format, data = self._regroupings, None, b""
        for format, members, writers, buffers in alike:
            self._counters.lines_out += (len(batch.broadcasts) + len(batch.views) * format.has_json) * len(members)
            if format is not last_format:
                last_format, data = format, b"".join([*map(format.encode, batch.views), *batch.encoded(format)])
            if regroupings == self._regroupings:
                if buffers:
                    ReplayBuffer.add_to_all(buffers, data)
                _write(writers, data)
            else:  # during a pause of this flush
                for member in members:
                    _write([member.link], b"".join(batch.take(member)))
            yield
        for member in list(batch.edits):
            parts = batch.take(member)
            self._counters.lines_out += len(parts)
            _write([member.link], b"".join(parts))
            yield


def _grouped(members: Iterable[Client]) -> list[_Group]:
    by_format: dict[Format, list[Client]] = defaultdict(list)
    for member in members:
        by_format[member.link.format].append(member)
    return [
        _group(format, alike[start : start + WRITES_PER_STEP])
        for format, alike in by_format.items()
        for start in range(0, len(alike), WRITES_PER_STEP)
    ]


def _group(format: Format, members: list[Client]) -> _Group:
    links = [member.link for member in members]
    buffers = [link.buffer for link in links if link.buffer is not None]
    return _Group(format, members, [link.writer for link in links], buffers)


def _write(writers: list[Writer], data: bytes) -> None:
    # The methods are fetched first, as each system call leaves the caches cold for such look-ups.
    for write in [writer.write for writer in writers] if data else ():
        try:
            write(data)
        except RuntimeError:
            pass  # uvloop, for a connection that was reset a moment ago
