"""`run_task`: outside work that must happen."""

import asyncio

import pytest

from jobserver import CallError, SavedRoom, Server
from jobserver.testing import Sim
from tests.internals import crash, set_limits
from tests.saved.kit import DAY, HOUR
from tests.support import until


def notifier(**members):
    """Its task raises `troubles[text]` if there is one. `attempts` has each that began, and `sent` each that ended."""

    class Notifier(SavedRoom):
        troubles, attempts, sent = {}, [], []

        def run(self, code):
            exec(code, {"room": self})

        def send(self, *texts):
            for text in texts:
                self.run_task(self.notify, text)

        async def notify(self, text):
            self.attempts.append(text)
            await asyncio.sleep(0)
            if isinstance(trouble := self.troubles.get(text), asyncio.Event):
                await trouble.wait()
            elif trouble is not None:
                raise trouble
            self.sent.append((self.name, text))

        async def _confirm(self):
            await self.call_room(f"n:{self.name}", "run", "room.state['confirmed'] = True")

        def look(self):
            return self.state

    return type("Notifier", (Notifier,), members)


async def test_each_committed_task_runs_once_and_no_other(new_sim):
    cls = notifier()
    with new_sim({"n": cls}) as sim:
        sim.call_room("n:1", "send", "a", "a")
        with pytest.raises(CallError):
            sim.call_room("n:1", "run", "room.send('undone'); 1 / 0")
        await sim.settle()
        sim.restart(down=DAY)
        await sim.settle()
        assert cls.sent == [("1", "a")] * 2


@pytest.mark.parametrize("then", ["pass", "room.close()", "room.delete()"])
async def test_a_task_outlives_a_crash_and_its_room(then):
    created = []
    cls = notifier(on_create=lambda room: created.append(room.name))
    with Sim({"n": cls}) as sim:
        sim.call_room("n:1", "run", f"room.send('a'); {then}")
        crash(sim)
        await sim.settle()
        assert (cls.sent, created, dict(sim.rooms)) == ([("1", "a")], ["1"], {})
        assert sim.saved_rooms("n") == ([] if "delete" in then else ["n:1"])


@pytest.mark.parametrize(
    "error", [OSError(), asyncio.CancelledError(), CallError("unavailable"), CallError("failed")], ids=repr
)
async def test_a_task_that_fails_is_tried_again_after_ever_longer_pauses(error):
    cls = notifier(empty_timeout=0)
    cls.troubles["a"] = error
    with Sim({"n": cls}) as sim:
        sim.call_room("n:1", "send", "a", "b")
        for pause in [2**n for n in range(1, 12)] + [HOUR, HOUR]:
            with pytest.raises(type(error)):
                await sim.settle()
            sim.advance(pause - 0.5)
            await sim.settle()
            assert dict(sim.rooms) == {}
            sim.advance(0.5)
        cls.troubles.clear()
        await sim.settle()
        assert (cls.attempts.count("a"), cls.sent) == (14, [("1", "b"), ("1", "a")])


async def test_a_failed_task_is_tried_at_once_after_a_restart_and_a_call_error_ends_it():
    cls = notifier()
    with Sim({"n": cls}) as sim:
        sim.call_room("n:1", "send", "a")
        for error in (OSError(), CallError("no_such_device")):
            cls.troubles["a"] = error
            with pytest.raises(type(error)):
                await sim.settle()
            sim.restart()
        sim.advance(DAY)
        await sim.settle()
        assert cls.attempts == ["a", "a"]


async def test_a_task_changes_its_room_by_calling_it():
    with Sim({"n": notifier(while_asleep="catch_up")}) as sim:
        sim.call_room("n:1", "run", "room.run_task(room._confirm); room.close()")
        await sim.settle()
        assert sim.call_room("n:1", "look") == {"confirmed": True}


async def test_a_task_whose_method_or_room_a_deploy_has_broken_waits_for_the_next():
    cls = notifier()
    with Sim({"n": cls}) as sim:
        sim.call_room("n:1", "send", "a")
        for broken, error in (({"notify": None}, AttributeError), ({"on_load": lambda room: 1 / 0}, ZeroDivisionError)):
            sim.restart(rooms=notifier(**broken))
            with pytest.raises(error):
                await sim.settle()
        sim.restart(rooms=cls)
        await sim.settle()
        assert cls.sent == [("1", "a")]


async def test_settle_runs_more_tasks_than_a_room_may_have_at_once():
    cls = notifier()
    with Sim({"n": cls}) as sim:
        sim.call_room("n:1", "send", *range(700))
        await sim.settle()
        assert cls.attempts == list(range(700))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("room.look", "must be an async def method of this room"),
        ("room.notify('a')", "must be an async def method"),
        ("__import__('asyncio').sleep, 1", "must be an async def method"),
        ("room.notify", "can't take 0 arguments"),
        ("room.notify, room", r"args\[0\] is of the type Notifier"),
        ("room.notify, bytes(2**20)", "the task is .* over --max-state"),
    ],
)
def test_a_task_that_could_never_run_is_refused_at_the_call(call, message):
    with Sim({"n": notifier()}) as sim, pytest.raises(CallError, match=message):
        sim.call_room("n:1", "run", f"room.run_task({call})")


# On a real clock


async def test_an_attempt_that_hangs_is_cut_short_and_made_again(store, monkeypatch, logs):
    set_limits(monkeypatch, task_seconds=0.2)
    cls = notifier(empty_timeout=0)
    cls.troubles["a"] = asyncio.Event()
    async with Server({"n": cls}, port=None, store=store.url) as server:
        await server.call_room("n:1", "send", "a")
        await until(lambda: store.sql("SELECT error FROM jobserver_tasks WHERE tries > 0"))
        assert "the attempt took over 0.2 s" in store.sql("SELECT error FROM jobserver_tasks")[0][0]
        cls.troubles.clear()
        await until(lambda: not store.sql("SELECT 1 FROM jobserver_tasks"))
    assert cls.sent == [("1", "a")]
    assert {(entry["room"], entry["function"][-6:]) for entry in logs if entry["log_level"] == "error"} == {
        ("n:1", "notify")
    }


async def test_tasks_that_hang_delay_no_other_room_and_take_no_capacity(sqlite, monkeypatch):
    set_limits(monkeypatch, wake_page=2, woken_rooms=4)
    cls = notifier(empty_timeout=0)
    cls.troubles["stuck"] = mended = asyncio.Event()
    async with Server({"n": cls}, port=None, store=sqlite.url, max_rooms=1) as server:
        for number in range(30):
            await server.post(f"n:{number}", "send", *["stuck"] * (400 if number == 0 else 1))
        await until(lambda: len(server.rooms) == 31 and len(cls.attempts) > 100)
        await server.call_room("n:player", "run", "room.timer.after(0.01, room.post, 'n:other', 'send', 'prompt')")
        await until(lambda: cls.sent)
        assert (cls.sent, len(cls.attempts) < 300) == ([("other", "prompt")], True)
        mended.set()
        await until(lambda: len(cls.sent) == 430 and list(server.rooms) == ["lobby"])
    assert len(cls.attempts) == 430


async def test_a_shutdown_waits_a_little_for_tasks_and_leaves_the_rest_to_the_next_server(store):
    cls = notifier()
    cls.troubles |= {"slow": asyncio.Event(), "stuck": asyncio.Event()}
    async with Server({"n": cls}, port=None, store=store.url) as server:
        await server.call_room("n:1", "send", "slow", "stuck")
        await until(lambda: len(cls.attempts) == 2)
        asyncio.get_running_loop().call_later(0.1, cls.troubles["slow"].set)
    cls.troubles.clear()
    async with Server({"n": cls}, port=None, store=store.url):
        await until(lambda: not store.sql("SELECT 1 FROM jobserver_tasks"))
    assert cls.sent == [("1", "slow"), ("1", "stuck")]


async def test_two_processes_run_each_task_once(store):
    cls = notifier(empty_timeout=0)
    options = {"port": None, "store": store.url}
    async with Server({"n": cls}, **options) as one, Server({"n": cls}, **options) as two:
        await asyncio.gather(*[(one, two)[n % 2].call_room(f"n:{n}", "send", n) for n in range(60)])
        await until(lambda: not store.sql("SELECT 1 FROM jobserver_tasks"))
    assert sorted(cls.attempts) == list(range(60))


@pytest.mark.parametrize("hook", ["on_load", "on_close"])
async def test_a_task_that_a_load_or_a_close_queues_doesnt_wake_its_room_without_end(hook):
    cls = notifier(empty_timeout=0, **{hook: lambda room: room.send(hook) if len(room.sent) < 50 else None})
    with Sim({"n": cls}) as sim:
        sim.call_room("n:1", "look")
        sim.advance(10)
        for _ in range(5):
            await sim.settle()
            sim.advance(10)
        assert (len(cls.sent), dict(sim.rooms)) == ({"on_load": 2, "on_close": 1}[hook], {})
