"""A future that needs no event loop.

A join has several steps, and any of them may have to wait for a flush or for another node. With `Deferred` it
is written as one `async def`, which runs straight through when nothing waits, and which `Sim` can run too.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from functools import partial
from typing import Any, Generic, TypeVar

from jobserver.timer import FATAL, Timer

T = TypeVar("T")


class Deferred(Generic[T]):
    __slots__ = ("_callbacks", "done", "value")
    value: T

    def __init__(self) -> None:
        self.done = False
        self._callbacks: list[Callable[[T], object]] = []

    @classmethod
    def resolved(cls, value: T) -> Deferred[T]:
        deferred = cls()
        deferred.resolve(value)
        return deferred

    def resolve(self, value: T) -> None:
        """Only the first value counts."""
        if not self.done:
            self.done, self.value = True, value
            callbacks, self._callbacks = self._callbacks, []
            for callback in callbacks:
                callback(value)

    def then(self, callback: Callable[[T], object]) -> None:
        if self.done:
            callback(self.value)
        else:
            self._callbacks.append(callback)

    def as_future(self) -> asyncio.Future[T]:
        """For awaiting it in an asyncio task."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self.then(lambda value: None if future.done() else future.set_result(value))
        return future

    def __await__(self) -> Generator[Deferred[T], None, T]:
        if not self.done:
            yield self
        return self.value


def sleep(timer: Timer, seconds: float) -> Deferred[None]:
    timer.after(seconds, (over := Deferred[None]()).resolve, None)
    return over


class Semaphore:
    """Like asyncio's, for coroutines that `start` runs."""

    def __init__(self, places: int) -> None:
        self._free, self._serving = places, False
        self._line: deque[Deferred[None]] = deque()

    async def __aenter__(self) -> None:
        self._line.append(turn := Deferred[None]())
        self._serve()
        await turn

    async def __aexit__(self, *exc_info: object) -> None:
        self._free += 1
        self._serve()

    def _serve(self) -> None:
        if self._serving:  # a loop, as those who are let in may leave at once, and the line may be long
            return
        self._serving = True
        try:
            while self._free and self._line:
                self._free -= 1
                self._line.popleft().resolve(None)
        finally:
            self._serving = False


def start(steps: Coroutine[Any, None, T], on_error: Callable[[BaseException], T]) -> Deferred[T]:
    """Run a coroutine that awaits only `Deferred`s. If it raises, what `on_error` returns is its result."""
    result: Deferred[T] = Deferred()
    _resume(steps, on_error, result, None)
    return result


def _resume(
    steps: Coroutine[Any, None, T], on_error: Callable[[BaseException], T], result: Deferred[T], _: object
) -> None:
    try:  # not `attempt`: a `StopIteration` that is kept would tie these frames into a cycle
        awaited = steps.send(None)
    except StopIteration as finished:
        value = finished.value
    except FATAL:
        raise
    except BaseException as error:
        value = on_error(error)
    else:
        awaited.then(partial(_resume, steps, on_error, result))
        return
    result.resolve(value)
