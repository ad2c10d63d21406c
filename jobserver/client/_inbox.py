"""What has arrived and is yet to be read."""

from __future__ import annotations

import asyncio
from collections import deque
from typing import Generic, Self, TypeVar

T = TypeVar("T")

MAX_UNREAD = 10_000


class Inbox(Generic[T]):
    """An async iterator that ends with its client. It keeps only so much, as a program may never read it."""

    def __init__(self) -> None:
        self._unread: deque[T] = deque(maxlen=MAX_UNREAD)
        self._has_news = asyncio.Event()
        self._dropped, self._is_closed = 0, False

    def put(self, item: T) -> None:
        self._dropped += len(self._unread) == MAX_UNREAD
        self._unread.append(item)
        self._has_news.set()

    def close(self) -> None:
        self._is_closed = True
        self._has_news.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while not self._unread:
            if self._is_closed:
                raise StopAsyncIteration
            self._has_news.clear()
            await self._has_news.wait()
        if self._dropped:
            dropped, self._dropped = self._dropped, 0
            raise OverflowError(
                f"over {MAX_UNREAD:,} were unread, so the oldest {dropped:,} are gone; read on for the rest"
            )
        return self._unread.popleft()
