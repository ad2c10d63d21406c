"""For the server's own background work: tasks and threads that it can't do without, and long loops."""

from __future__ import annotations

import asyncio
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable
from typing import Any, TypeVar

from jobserver._log import LimitedLog

RESTART_SECONDS = 0.1

T = TypeVar("T")

BATCH_SIZE = 200


def keep_running(name: str, work: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
    """Run `work()` until the task is cancelled. If it dies, that is logged, and it starts again."""

    async def run() -> None:
        log, task = LimitedLog(), asyncio.current_task()
        assert task is not None
        while True:
            try:
                await work()
            except (Exception, asyncio.CancelledError) as error:
                if task.cancelling():
                    raise
                log("error", "task died; starting it again", task=name, exc_info=error)
            await asyncio.sleep(RESTART_SECONDS)

    return asyncio.create_task(run(), name=name)


async def run_to_the_end(work: Coroutine[Any, Any, object]) -> None:
    """A cancellation is raised only afterwards. `shield` would not wait, and anyio cancels each `await` anew."""
    task, cancellation = asyncio.create_task(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    task.result()
    if cancellation is not None:
        raise cancellation


def start_daemon(name: str, work: Callable[[], object]) -> None:
    def run() -> None:
        # Python runs handlers on the main thread, which a signal that lands here would not wake.
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        work()

    threading.Thread(target=run, name=name, daemon=True).start()


def in_batches(items: Iterable[T], visit: Callable[[T], object]) -> Generator[float, None, None]:
    """A timer script that visits the items that are there at its start, and lets other work run on the way."""
    for number, item in enumerate(list(items), 1):
        visit(item)
        if number % BATCH_SIZE == 0:
            yield 0
