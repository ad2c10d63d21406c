"""Calls into a running server, and the limit on its rooms."""

import asyncio
import threading

import psutil
import pytest

from jobserver import CallError, Room, Server
from tests.internals import set_limits
from tests.support import serving, until


class Counter(Room):
    empty_timeout = 600
    count = 0

    def add(self, amount):
        self.count += amount
        return self.count

    def thread(self):
        return threading.get_ident()

    def refuse(self):
        raise CallError("no_gold")

    def wait(self):
        assert self.gate.wait(20)


async def code_of(call):
    with pytest.raises(CallError) as caught:
        await call
    return caught.value.code


async def test_a_server_with_no_port_listens_nowhere_and_answers_calls_without_a_flush():
    def listening():
        return {each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"}

    before = listening()
    async with Server(Counter, port=None, flush_interval=600) as server:
        assert (server.port, listening() - before) == (None, set())
        assert await asyncio.gather(*(server.call_room("counter:a", "add", 1) for _ in range(50))) == [*range(1, 51)]


async def test_a_server_that_is_not_running_is_unavailable():
    server = Server(Counter, port=None)
    assert await code_of(server.call_room("counter:a", "add", 1)) == "unavailable"
    async with server:
        pass
    assert await code_of(server.call_room("counter:a", "add", 1)) == "unavailable"


async def test_only_an_unexpected_error_is_logged(logs):
    async with Server(Counter, port=None) as server:
        assert await code_of(server.call_room("counter:a", "refuse")) == "no_gold"
        assert await code_of(server.call_room("counter:a", "add", "one")) == "failed"
    assert [(entry["room"], entry["function"]) for entry in logs if entry["log_level"] == "error"] == [
        ("a", "Counter.add")
    ]


async def test_another_threads_loop_may_call_and_the_method_runs_on_the_servers():
    async with Server(Counter, port=None) as server:
        assert await asyncio.to_thread(asyncio.run, server.call_room("counter:a", "thread")) == threading.get_ident()


async def test_a_call_with_no_answer_in_time_is_unavailable_and_may_still_run(monkeypatch):
    async def impatient():
        code = await code_of(server.call_room("a", "wait"))
        gate.set()
        return code

    async with Server(Counter, port=None) as server:
        await server.call_room("counter:a", "add", 1)
        gate = server.rooms["a"].gate = threading.Event()
        set_limits(monkeypatch, call_seconds=0.05)
        assert await asyncio.to_thread(asyncio.run, impatient()) == "unavailable"
        monkeypatch.undo()
        assert await server.call_room("a", "add", 1) == 2


async def test_past_max_rooms_only_open_rooms_can_be_reached_until_one_closes():
    async with serving(Counter, max_rooms=2) as harness:
        server, ann = harness.server, await harness.connect("ann", "a")
        await server.call_room("counter:b", "add", 1)
        ann.send("/join c", "/join b", "/join lobby")
        assert [(await ann.line()).split(":")[0] for _ in range(3)] == [
            "! too_many_rooms",
            "* You joined b.",
            "* You joined lobby.",
        ]
        assert await code_of(server.call_room("counter:c", "add", 1)) == "unavailable"
        server.rooms["a"].close()
        await until(lambda: "a" not in server.rooms)
        assert await server.call_room("counter:c", "add", 1) == 1


async def test_work_that_on_leave_spawns_at_shutdown_can_still_call_a_room():
    class Paying(Room):
        def on_leave(self, session, reason):
            self.spawn(self.pay())

        async def pay(self):
            await asyncio.sleep(0.02)
            await self.call_room("bank", "add", 5)

    async with serving({"paying": Paying, "counter": Counter}, shutdown_timeout=200) as harness:
        await harness.server.call_room("counter:bank", "add", 1)
        bank, ann = harness.server.rooms["bank"], await harness.connect("ann")
        harness.clients.remove(ann)  # it stays connected
    assert bank.count == 6
    ann.writer.close()


async def test_each_room_of_a_server_has_its_own_dice():
    rolls = set()
    for _ in range(2):
        async with Server(Room, port=None) as server:
            rolls.add(server.rooms["lobby"].rng.random())
    assert len(rolls) == 2
