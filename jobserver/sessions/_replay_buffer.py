"""The output that was sent to clients who hold tokens, kept so that it can be sent again.

A flush writes the same bytes to most of a room's members. Their buffers share one `_Chunk` of them, so those bytes are
kept, counted and charged to the server's total only once.

Messages about views are neither kept nor counted. A client that comes back gets the views as they are then.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Sequence
from math import inf

from jobserver._tasks import in_batches
from jobserver.timer import Job, Timer
from jobserver.wire import FramedFormat

CHUNK_OVERHEAD = 150  # bytes
SWEEP_SECONDS = 5
SHARE_AFTER_CUT = 0.75  # of the budget, so that cuts are rare


class _Chunk:
    __slots__ = ("_buffers", "data", "messages", "time")

    def __init__(self, buffers: ReplayBuffers, data: bytes, messages: int, time: float) -> None:
        self._buffers, self.data, self.messages, self.time = buffers, data, messages, time
        buffers.total += len(data) + CHUNK_OVERHEAD

    def __del__(self) -> None:
        self._buffers.total -= len(self.data) + CHUNK_OVERHEAD


class ReplayBuffers:
    """All of one server's. Its `budget` is in bytes; when that runs out, the longest buffers are wiped."""

    def __init__(self, timer: Timer, keep_seconds: float, max_each: int) -> None:
        self._timer, self._keep_seconds, self.max_each = timer, keep_seconds, max_each
        self.total = 0
        self.budget = inf
        self._latest, self._latest_write = _Chunk(self, b"", 0, 0.0), b""
        self._in_use: dict[ReplayBuffer, None] = {}
        self._sweeper: Job | None = None

    def chunk_of(self, write: bytes, format: FramedFormat) -> _Chunk:
        if write is not self._latest_write:
            data = format.split_views(write)[1]
            self._latest, self._latest_write = _Chunk(self, data, len(format.ends(data)), self._timer.now), write
            self.fit()
        return self._latest

    def fit(self) -> None:
        if self.total > self.budget:
            longest_last = sorted(self._in_use, key=lambda buffer: buffer.size)
            while longest_last and self.total > self.budget * SHARE_AFTER_CUT:
                longest_last.pop().forget(before=inf)

    def watch(self, buffer: ReplayBuffer) -> None:
        self._in_use[buffer] = None
        self._sweeper = self._sweeper or self._timer.script(self._sweep())

    def unwatch(self, buffer: ReplayBuffer) -> None:
        self._in_use.pop(buffer, None)

    def close(self) -> None:
        if self._sweeper is not None:
            self._sweeper.cancel()

    def _sweep(self) -> Generator[float, None, None]:
        while self._in_use:
            yield SWEEP_SECONDS
            yield from in_batches(self._in_use, self._forget_old)
        self._sweeper = None

    def _forget_old(self, buffer: ReplayBuffer) -> None:
        if (before := self._timer.now - self._keep_seconds) > buffer.needed_until:
            buffer.forget(before)


class ReplayBuffer:
    __slots__ = ("_buffers", "_chunks", "_forgotten", "_format", "needed_until", "size")

    def __init__(self, buffers: ReplayBuffers, format: FramedFormat) -> None:
        self._buffers, self._format = buffers, format
        self._chunks: deque[_Chunk] = deque()
        self._forgotten = self.size = 0  # messages; bytes
        self.needed_until = -inf  # when its client was last away

    def keep_all(self) -> None:
        """Its client is away, for as long as its room allows."""
        self.needed_until = inf

    def keep_as_usual(self) -> None:
        self.needed_until = self._buffers._timer.now

    def add(self, data: bytes) -> None:
        ReplayBuffer.add_to_all((self,), data)

    @staticmethod
    def add_to_all(alike: Sequence[ReplayBuffer], data: bytes) -> None:
        buffers = alike[0]._buffers
        chunk = buffers.chunk_of(data, alike[0]._format)
        size = len(chunk.data)
        for buffer in alike if size else ():
            if not buffer.size:
                buffers.watch(buffer)
            buffer._chunks.append(chunk)
            buffer.size += size
            while buffer.size > buffers.max_each:
                buffer._forget_oldest()

    def forget(self, before: float) -> None:
        while self._chunks and self._chunks[0].time < before:
            self._forget_oldest()
        if not self._chunks:
            self._buffers.unwatch(self)

    def has_all_after(self, received: int) -> bool:
        """False if some of that is gone, or if so many messages were never sent."""
        return 0 <= received - self._forgotten <= sum(chunk.messages for chunk in self._chunks)

    def after(self, received: int) -> bytes:
        """All but the first so many messages."""
        skip, missed = received - self._forgotten, []
        for chunk in self._chunks:
            if skip < chunk.messages:
                missed.append(chunk.data[self._format.ends(chunk.data)[skip - 1] :] if skip else chunk.data)
            skip = max(skip - chunk.messages, 0)
        return b"".join(missed)

    def _forget_oldest(self) -> None:
        chunk = self._chunks.popleft()
        self._forgotten += chunk.messages
        self.size -= len(chunk.data)
