"""`sleep`, and async jobs under a key."""

import asyncio

import pytest

from jobserver import JobTimer, ManualTimer
from tests.support import until


async def asleep(timer, delay):
    task = asyncio.create_task(timer.sleep(delay))
    await until(lambda: timer.pending)
    return task


async def test_sleep_pauses_and_scales_with_its_timer():
    root = JobTimer()
    child = root.child()
    child.pause()
    task = await asleep(child, 0.001)
    await root.sleep(0.02)
    assert not task.done()
    child.resume()
    await task
    child.scale, before = 1e5, child.now
    await child.sleep(1000)
    assert (child.now >= before + 1000, root.pending) == (True, 0)


@pytest.mark.parametrize("ending", ["clear", "close"])
@pytest.mark.parametrize("delay", [600, 0])
async def test_sleep_is_cancelled_with_its_timer_even_at_the_last_moment(ending, delay):
    root = JobTimer()
    match = root.child()
    root.pause()
    task = await asleep(match.child(), delay)
    root.resume()
    root.flush()
    getattr(match, ending)()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_sleep_on_a_closed_timer_ends_its_caller_in_the_same_way():
    child = JobTimer().child()
    child.close()
    with pytest.raises(asyncio.CancelledError):
        await child.sleep(1)


async def test_a_sleeper_that_is_cancelled_leaves_no_job():
    timer = JobTimer()
    task = await asleep(timer, 600)
    task.cancel()
    await asyncio.wait([task])
    assert timer.pending == 0


async def test_sleep_refuses_a_manual_timer_and_a_bad_delay():
    with pytest.raises(RuntimeError, match=r"JobTimer.*script"):
        await ManualTimer().sleep(1)
    with pytest.raises(TypeError, match="delay"):
        await JobTimer().sleep("1")


class Saves:
    def __init__(self):
        self.gate, self.log = asyncio.Event(), []

    async def __call__(self, name):
        self.log.append(f"{name} starts")
        await self.gate.wait()
        self.log.append(f"{name} ends")


def repeat(timer, save, name):
    timer.every(0.002 if name == "old" else 0.001, save, name, key="save")


def restarted(timer, save, name):
    timer.cancel("save")
    repeat(timer, save, name)


def cleared(timer, save, name):
    timer.clear()
    timer.every(0.002, save, name, first=0, times=1, key="save")


def once(timer, save, name):
    timer.after(0, save, name, key="save")


def dated(timer, save, name):
    timer.at(timer.utcnow, save, name, key="save")


@pytest.mark.parametrize("on", ["top", "child"])
@pytest.mark.parametrize(
    ("old", "new"),
    [(repeat, repeat), (repeat, restarted), (repeat, cleared), (repeat, once), (repeat, dated), (once, repeat)],
)
async def test_what_replaces_a_keyed_async_repeat_waits_for_the_unfinished_run(on, old, new):
    root, save = JobTimer(), Saves()
    timer = root if on == "top" else root.child()
    old(timer, save, "old")
    await until(lambda: save.log)
    new(timer, save, "new")
    await root.sleep(0.02)
    assert save.log == ["old starts"]
    save.gate.set()
    await until(lambda: "new ends" in save.log)
    assert save.log[:4] == ["old starts", "old ends", "new starts", "new ends"]
    root.close()


async def test_other_keys_and_a_single_run_after_a_single_run_do_not_wait():
    timer, save = JobTimer(), Saves()
    timer.every(0.001, save, "other", key="other")
    once(timer, save, "old")
    await until(lambda: len(save.log) == 2)
    once(timer, save, "new")
    await until(lambda: len(save.log) == 3)
    timer.close()
    save.gate.set()
    await until(lambda: len(save.log) == 6)  # cancelling a job doesn't stop its task


async def test_a_childs_async_job_is_active_until_its_task_ends():
    child, save = JobTimer().child(), Saves()
    job = child.after(0, save, "it", key="save")
    await until(lambda: save.log)
    child.pause()
    assert (job.active, job.remaining, child.jobs()) == (True, 0, [job])
    save.gate.set()
    await until(lambda: not job.active)
    assert child.pending == 0
