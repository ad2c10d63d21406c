"""Views and calls when the link is slow, the store is stuck, or a node stops."""

import asyncio
import contextlib

import pytest

from jobserver.client import CallError, Client
from tests.support import ServerProcess, free_port, linux_only, until
from tests.views.stage import FLAGS
from tests.web.wifi import Wifi


def connect(port, user):
    return Client(f"ws://127.0.0.1:{port}", f"{user}:secret")


@linux_only
async def test_a_slow_link_gets_every_event_and_the_present_views_and_is_not_cut_off(sqlite):
    with ServerProcess(*FLAGS, "--store", sqlite.url) as server, contextlib.closing(Wifi(server.web_port)) as wifi:
        async with connect(server.web_port, 1) as ann, connect(wifi.port, 2) as slow:
            await ann.join("atlas:a")
            await ann.call("do", code="room.on_join = lambda _: timer.script(room.scribble(50))")
            wifi.bytes_per_second = 1_500_000
            await slow.join("atlas:a")
            assert [await anext(slow.events()) for _ in range(50)] == [("step", step) for step in range(50)]
            await slow.wait_for(lambda view: view["shown"].strip() == "49")
            await until(lambda: slow.view == ann.view)
            assert [entry for entry in server.logs() if entry["event"] == "disconnected"] == []


async def test_nothing_shows_before_its_commit_and_what_was_never_committed_never_shows(sqlite):
    flags = *FLAGS, "--store", sqlite.url, "--web-port", (port := free_port())
    with ServerProcess(*flags) as server:
        async with connect(port, 1) as ann:
            await ann.join("cards:t")
            with sqlite.locked():
                first = asyncio.create_task(ann.call("play", card=3))
                await asyncio.sleep(0.3)
                assert (first.done(), ann.view["hand"]) == (False, [3, 7])
            assert (await first, ann.view["hand"]) == (3, [7])
            with sqlite.locked():
                second = asyncio.create_task(ann.call("play", card=7))
                await asyncio.sleep(0.3)
                server.process.kill(), server.process.wait()
            with ServerProcess(*flags):
                with pytest.raises(CallError, match="unavailable"):
                    await second
                await ann.join("cards:t")
                assert (ann.view["hand"], ann.view["scores"]) == ([7], {"1": 3})


async def test_calls_follow_a_saved_room_whose_node_is_stopped(cluster, sqlite):
    home, other = (cluster.bare_node(*FLAGS, "--store", sqlite.url, lease=30) for _ in range(2))
    async with connect(home.web_port, 1) as ann, connect(other.web_port, 2) as bob:
        await ann.join("secrets:s")
        await bob.join("secrets:s")
        code, calls = "result = room.state['turns'] = room.turns() + 1", []
        while home.process.poll() is None:
            calls.append(asyncio.create_task(bob.call("do", code=code)))
            if len(calls) == 50:
                home.process.terminate()
            await asyncio.sleep(0.002)
        assert await asyncio.gather(*calls) == list(range(1, len(calls) + 1))
        assert bob.view["turns"] == len(calls)
