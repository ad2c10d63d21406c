"""Saved rooms on a real clock and a real store."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import pytest

from jobserver import CallError, Server
from jobserver.testing import Sim
from tests.internals import copy_store, set_limits
from tests.saved.kit import Stage, stage
from tests.saved.store.stage import Match, Open
from tests.support import ServerProcess, serving, until, wait_until


async def test_nothing_leaves_before_the_commit(sqlite):
    started = []

    async def work():
        started.append(True)

    kinds, _ = stage(open_on_join=True, work=lambda room: room.spawn(work()))
    async with serving(kinds, store=sqlite.url, metrics_port=0) as harness:
        ann, bob, server = await harness.connect("ann", "s:1"), await harness.connect("bob", "s:1"), harness.server
        room = server.rooms["s:1"]
        with sqlite.locked():
            ann.send("room.note(1); room.broadcast('noted'); room.work()")
            await until(room.notes)
            waiting = [asyncio.create_task(each) for each in (server.call_room("s:1", "notes"), room.call(room.notes))]
            await harness.until_health("store")
            bob.send("/ping")
            assert (await bob.line(), started, [task.done() for task in waiting]) == ("* pong", [], [False, False])
        assert (await bob.line(), [len(await task) for task in waiting]) == ("noted", [1, 1])
        await until(lambda: started)


async def test_everyone_who_waits_on_a_room_that_stops_is_answered(sqlite, monkeypatch, logs):
    set_limits(monkeypatch, commit_seconds=2)
    async with serving({"s": Open}, store=sqlite.url) as harness:
        ann, server = await harness.connect("ann", None), harness.server
        await server.call_room("s:1", "note", "kept")
        room = server.rooms["s:1"]
        with sqlite.locked():
            pushed = asyncio.create_task(room.call(room.note, "lost"))
            await until(lambda: len(room.notes()) == 2)
            late = asyncio.create_task(server.call_room("s:1", "notes"))
            ann.send("/join s:1")
            assert (await ann.line()).startswith("! unavailable")
            with pytest.raises(RuntimeError, match="stopped before its save"):
                await pushed
            with pytest.raises(CallError, match="unavailable"):
                await late
        assert [what for what, *_ in await server.call_room("s:1", "notes")] == ["kept"]


async def test_a_shutdown_commits_and_runs_no_hooks(store):
    async with serving({"m": Match}, store=store.url, flush_interval=60, metrics_port=0) as harness:
        ann = await harness.connect("ann", None)
        await harness.server.call_room("m:2", "notes")
        ann.send("/join m:1", "room.state['move'] = 1; me.send('moved')")
        await harness.until_metric("jobserver_lines_in_total", lambda lines: lines == 3)
        await harness.server.__aexit__()
        assert (await ann.rest())[-2:] == ["moved", "* Server is shutting down."]
    async with Server({"m": Match}, port=None, store=store.url) as server:
        states = [await server.call_room(room, "read", "room.state", create=False) for room in ("m:1", "m:2")]
        assert states == [{"notes": [], "move": 1}, {"notes": []}]


async def test_a_stall_takes_nothing_from_a_paused_clock_and_no_beat_from_a_running_one(sqlite):
    async with Server({"m": Match, "s": Stage}, port=None, store=sqlite.url, flush_interval=0.02) as server:
        await server.call_room("m:1", "run", "timer.after(1.5, room.note, 'turn')")
        await server.call_room(
            "m:1", "run", "import datetime as d; timer.at(timer.utcnow + d.timedelta(0, 1), room.note, 1)"
        )
        await server.call_room("s:1", "run", "timer.every(0.25, room.note, 'beat', times=12)")
        match, village = server.rooms["m:1"], server.rooms["s:1"]
        time.sleep(3)
        await until(lambda: len(match.notes()) == 2 and len(village.notes()) == 12)
        (dated, _, began), (turn, _, ended) = match.notes()
        assert (dated, turn) == (1, "turn") and ended - began > 3
        beats = [now for _, now, _ in village.notes()]
        assert beats == pytest.approx([beats[0] + n / 4 for n in range(12)], abs=1e-5)


async def test_rooms_that_are_woken_for_jobs_are_few_at_a_time_and_take_no_capacity(sqlite, monkeypatch):
    set_limits(monkeypatch, wake_page=2, woken_rooms=4)
    go_on = asyncio.Event()
    kinds, events = stage(wait=lambda room: (room.event(room.name), room.spawn(go_on.wait()))[0])
    async with Server(kinds, port=None, store=sqlite.url, max_rooms=1, flush_interval=0.02) as server:
        for n in range(20):
            await server.call_room(f"s:{n}", "run", "timer.after(0.01, room.wait); room.close()")
        await until(lambda: len(server.rooms) > 3)
        await server.call_room("s:player", "notes")
        with pytest.raises(CallError, match="as many rooms"):
            await server.call_room("s:another", "notes")
        assert len(server.rooms) <= 2 + 4
        go_on.set()
        await until(lambda: len(server.rooms) == 2 and sum(event.isdigit() for event in events) == 20)


async def test_calls_that_come_together_share_one_load(store):
    kinds, events = stage(empty_timeout=0)
    async with Server(kinds, port=None, store=store.url) as server:
        await asyncio.gather(*[server.call_room("s:1", "note", n) for n in range(50)])
        assert events.count("load") == 1
        assert [what for what, *_ in await server.call_room("s:1", "notes")] == list(range(50))


async def test_a_save_that_cant_be_loaded_is_logged_with_its_cause(store, logs):
    async with Server(stage(version=2)[0], port=None, store=store.url) as server:
        await server.call_room("s:1", "notes")
    before = store.sql("SELECT * FROM jobserver_saves")
    async with serving(stage(open_on_join=True)[0], store=store.url) as harness:
        ann = await harness.connect("ann", None)
        ann.send("/join s:1")
        assert await ann.line() == "! unavailable: that room's save can't be loaded; the server's log has the cause"
    assert store.sql("SELECT * FROM jobserver_saves") == before
    assert [(entry["room"], entry["cause"]) for entry in logs if entry["log_level"] == "error"] == [
        ("s:1", "the save is of version 2, which is newer than Stage's 1")
    ]


async def test_an_idle_room_notices_that_it_was_taken_over(store):
    async with serving({"s": Open}, store=store.url) as one, serving({"s": Open}, store=store.url) as two:
        for harness in (one, two):
            await harness.server.call_room("s:1", "note", 1)
        await until(lambda: "s:1" not in one.server.rooms)


async def test_processes_that_share_a_store_never_answer_from_old_state(store):
    async with serving({"s": Open}, store=store.url) as one, serving({"s": Open}, store=store.url) as two:
        for count in range(1, 11):
            writer, reader = (one.server, two.server)[:: (-1) ** (count // 3)]
            await writer.call_room("s:1", "note", count)
            assert len(await reader.call_room("s:1", "notes")) == count

        async def write(server):
            for _ in range(10):
                await server.call_room("s:1", "note", 0)

        await asyncio.gather(*[write(server) for server in (one.server, two.server) * 3])
        assert len(await one.server.call_room("s:1", "notes")) == 70


async def test_a_room_with_players_is_not_taken_from_a_live_process(store, logs):
    async with serving({"s": Open}, store=store.url) as new:
        async with serving({"s": Open}, store=store.url) as old:
            ann, bob = await old.connect("ann", "s:1"), await new.connect("bob", None)
            bob.send("/join s:1")
            with pytest.raises(CallError, match="unavailable: another server process has that room"):
                await new.server.call_room("s:1", "note", 1)
            assert (await bob.line()).startswith("! unavailable: another server process has that room")
            ann.send("room.note(2); me.send('still playing')")
            assert await ann.line() == "still playing"
        bob.send("/join s:1")
        assert await bob.line() == "* You joined 1."
    assert {"--cluster" in entry["mend"] for entry in logs if entry["log_level"] == "warning" and "mend" in entry} == {
        True
    }


async def test_a_player_whose_room_is_taken_as_it_comes_in_gets_in_all_the_same(sqlite):
    def on_join(room, session):
        if room.events.count("load") == 1:
            sqlite.sql("UPDATE jobserver_saves SET revision = 0, holder = NULL")

    kinds, events = stage(open_on_join=True, on_join=on_join)
    async with serving(kinds, store=sqlite.url) as harness:
        ann = await harness.connect("ann", None)
        ann.send("/join s:1", "me.send('in')")
        assert [await ann.line(), await ann.line()] == ["* You joined 1.", "in"]
        assert events.count("load") == 2


async def test_a_long_catch_up_turns_newcomers_away_and_loses_no_beat(sqlite, monkeypatch):
    def beat(room):
        room.state["beats"] = room.state.get("beats", 0) + 1
        if not hurry:
            time.sleep(0.01)

    set_limits(monkeypatch, long_catch_up_seconds=0.1)
    (kinds, _), hurry = stage(open_on_join=True, while_asleep="catch_up", beat=beat), []
    with Sim(kinds, start=datetime.now(UTC) - timedelta(seconds=20_005)) as sim:
        sim.call_room("s:1", "run", "timer.every(10, room.beat, missed='burst', times=2000)")
    with sqlite.connect() as file:
        copy_store(sim, file)
    async with serving(kinds, store=sqlite.url) as harness:
        ann = await harness.connect("ann", None)
        ann.send("/join s:1")
        assert (await ann.line()).startswith("! unavailable: that room is still running the jobs")
        with pytest.raises(CallError, match="unavailable: that room is still running the jobs"):
            await harness.server.call_room("s:1", "note", "never")
        hurry.append(True)
        monkeypatch.undo()
        assert await harness.server.call_room("s:1", "read", "room.state") == {"notes": [], "beats": 2000}


def test_after_a_kill_a_clock_that_pauses_goes_on_from_where_it_was(store):
    flags = "--room", "m=tests.saved.store.stage:Match", "--store", store.url
    with ServerProcess(*flags) as server:
        server.connect("ann", "m:1").ask("timer.after(1000, key='turn'); me.send('ok')", "ok")
        began = time.monotonic()
        ((first,),) = store.sql("SELECT clock FROM jobserver_holders")
        wait_until(lambda: store.sql("SELECT clock FROM jobserver_holders")[0][0] > first + 5e6)
        server.process.kill()
        played = time.monotonic() - began
    time.sleep(1)
    with ServerProcess(*flags) as server:
        ann = server.connect("ann", "m:1")
        used = 1000 - float(ann.ask("me.send(f'left {timer.remaining(\"turn\")}')", "left")[5:])
    assert 3 < used < played + 2
