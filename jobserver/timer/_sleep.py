"""The job behind `await timer.sleep(delay)`."""

from __future__ import annotations

import asyncio

from jobserver.timer.core import _job
from jobserver.timer.core._job import Job


class Sleep(Job):
    __slots__ = ("_over",)

    def __init__(self) -> None:
        self._over: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def cancel(self) -> bool:
        if not self._over.get_loop().is_closed():
            self._over.cancel()
        return super().cancel()

    def _run(self) -> None:
        self._timer._queue.base.hold(self)  # until the sleeper has woken, so that a `clear` in between still stops that
        if not self._over.done():
            self._over.set_result(None)
        _job.call(self)

    async def _wait_out(self) -> None:
        try:
            await self._over
            if not self.active:
                raise asyncio.CancelledError
        finally:
            self.cancel()
