"""The ways into a room from outside its lines and timers: `push`, `call` and `spawn`."""

from __future__ import annotations

from asyncio import Task
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any

from jobserver.timer import FATAL, checks

if TYPE_CHECKING:
    from jobserver.rooms._host import RoomHost

MAX_QUEUED = 1_000_000
# What a job pushes runs right after it. Past this many it waits, so a job that pushes itself can't stop a flush.
MAX_FOLLOW_UPS_PER_MOMENT = 10_000


class Errands:
    def __init__(self, host: RoomHost) -> None:
        self._host = host
        self._moment, self._follow_ups = 0.0, 0

    def push(self, fn: Callable[..., object], args: tuple[Any, ...]) -> None:
        if not self._host.closing:
            self._submit(self._run_pushed, fn, args)

    def call(self, fn: Callable[..., object], args: tuple[Any, ...], result: Future[Any]) -> None:
        if self._host.closing:
            raise self._closed_error()
        self._submit(self._run_called, fn, args, result)

    def spawn(self, awaitable: Awaitable[Any], then: Callable[[Task[Any]], object] | None) -> None:
        runner = self._host.runner
        if runner.hub is None:  # from the room's __init__
            runner.post(self.spawn, awaitable, then)
        else:
            runner.clock.check_thread()
            runner.hub.spawn(awaitable, partial(self._spawned_done, then))

    def _submit(self, fn: Callable[..., object], *args: Any) -> None:
        runner = self._host.runner
        if len(runner.queue) + runner.clock.handed_over >= MAX_QUEUED:
            raise RuntimeError(f"room {self._host.name} has {MAX_QUEUED} jobs waiting, and takes no more")
        if not runner.clock.on_own_thread():
            runner.clock.hand_over(partial(runner.post, fn, *args))
            return
        if self._moment != runner.clock.time:
            self._moment, self._follow_ups = runner.clock.time, 0
        if runner.running and self._follow_ups < MAX_FOLLOW_UPS_PER_MOMENT:
            self._follow_ups += 1
            runner.follow_up(fn, *args)
        else:
            runner.post(fn, *args)

    def _run_pushed(self, fn: Callable[..., object], args: tuple[Any, ...]) -> None:
        if not self._host.closing:
            self._host.run(fn, args)

    def _run_called(self, fn: Callable[..., object], args: tuple[Any, ...], result: Future[Any]) -> None:
        if not result.set_running_or_notify_cancel():
            return
        try:
            if self._host.closing:
                raise self._closed_error()
            value = self._host.runner.timed(fn, args)
            checks.plain_result("fn", value)
        except StopIteration as error:  # a future can't carry this one
            wrapped = RuntimeError("the function raised StopIteration")
            wrapped.__cause__ = error
            result.set_exception(wrapped)
        except FATAL:
            raise
        except BaseException as error:
            result.set_exception(error)
        else:
            result.set_result(value)

    def _spawned_done(self, then: Callable[[Task[Any]], object] | None, task: Task[Any]) -> None:
        if then is None or self._host.closing:
            self._report_unclaimed(task)
        else:
            self._host.runner.post(self._run_then, then, task)

    def _run_then(self, then: Callable[[Task[Any]], object], task: Task[Any]) -> None:
        if self._host.closing:
            self._report_unclaimed(task)
        else:
            self._host.run(then, (task,))

    def _report_unclaimed(self, task: Task[Any]) -> None:
        if not task.cancelled() and (error := task.exception()) is not None:
            self._host.report(error, None)

    def _closed_error(self) -> RuntimeError:
        return RuntimeError(f"room {self._host.name} has closed")
