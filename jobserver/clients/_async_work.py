"""Where rooms, which have no event loop, meet asyncio: the tasks that they spawn, and the results that others await."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import Any

from jobserver.rooms import Host, records


def start_task(host: Host, record: records.Spawn, tasks: set[asyncio.Task[Any]]) -> None:
    """It is in `tasks` until its room has heard of its end."""
    awaitable, then, context = record

    def done(task: asyncio.Task[Any]) -> None:
        if then is not None:
            host.post(records.SpawnDone(record, task))
        elif not task.cancelled() and (error := task.exception()) is not None:
            host.jobs.report(error)
        tasks.discard(task)

    task = asyncio.create_task(awaitable if asyncio.iscoroutine(awaitable) else _awaited(awaitable), context=context)
    tasks.add(task)
    task.add_done_callback(done)


def resolve(outcome: records.Outcome) -> None:
    result, value, error = outcome
    if isinstance(error, StopIteration):  # a future can't carry this one
        cause, error = error, RuntimeError("the function raised StopIteration")
        error.__cause__ = cause
    result.set_result(value) if error is None else result.set_exception(error)


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
