import asyncio

import pytest

from jobserver._tasks import keep_running
from tests.support import until


async def test_a_task_that_dies_is_logged_and_started_again_until_it_is_cancelled(logs):
    deaths = [asyncio.CancelledError(), OSError("gone")]
    lives = []

    async def work():
        lives.append(1)
        if deaths:
            raise deaths.pop()
        await asyncio.Future()

    task = keep_running("reader", work)
    await until(lambda: len(lives) == 3)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert [(entry["log_level"], entry["task"]) for entry in logs] == [("error", "reader")] * 2
