"""Request ids, and what a server asks of many rooms: `post` and `saved_rooms`."""

import asyncio

import pytest

from jobserver import CallError, Room, SavedRoom, Server
from jobserver.testing import Sim
from tests.internals import crash, set_limits, sql
from tests.saved.kit import DAY
from tests.support import until


class Shop(SavedRoom):
    while_asleep = "catch_up"

    def on_create(self):
        self.state["sold"] = 0

    def buy(self, order=None):
        self.state["sold"] += 1
        if order == "first" and self.state["sold"] == 1:
            raise CallError("not_yet")
        return [self.state["sold"], order]

    def sold(self):
        return self.state["sold"]

    def quit(self):
        self.delete()
        return "bye"

    def brochure(self):
        return bytes(900_000)


def test_a_repeat_gets_the_first_result_for_24_hours(new_sim):
    with new_sim({"s": Shop}) as sim:
        assert sim.call_room("s:1", "buy", request_id="하나") == [1, None]
        assert sim.call_room("s:1", "buy", request_id="other") == [2, None]
        assert sim.call_room("s:2", "buy", request_id="other") == [1, None]
        sim.restart(down=DAY)
        assert (sim.call_room("S:1", "buy", request_id="하나"), sim.call_room("s:1", "sold")) == ([1, None], 2)
        sim.advance(1)
        assert [sim.call_room("1", "buy", request_id="하나") for _ in range(2)] == [[3, None]] * 2


def test_old_ids_leave_the_store():
    with Sim({"s": Shop}) as sim:
        sim.call_room("s:1", "buy", request_id="a")
        crash(sim, DAY + 61)
        assert sql(sim, "SELECT 1 FROM jobserver_requests") == []


def test_a_call_that_failed_may_be_tried_again():
    with Sim({"s": Shop}) as sim:
        with pytest.raises(CallError, match="not_yet"):
            sim.call_room("s:1", "buy", "first", request_id="a")
        sim.call_room("s:1", "buy")
        assert sim.call_room("s:1", "buy", "first", request_id="a") == [2, "first"]


def test_an_id_is_for_one_method_and_its_arguments_in_any_order():
    with Sim({"s": Shop}) as sim:
        first = sim.call_room("s:1", "buy", {"a": {1, 9, 17}, "b": 2}, request_id="a")
        assert sim.call_room("s:1", "buy", {"b": 2, "a": {17, 9, 1}}, request_id="a") == first
        for ask, *call in ((sim.call_room, "buy", {"b": 2}), (sim.call_room, "sold"), (sim.post, "buy", first[1])):
            with pytest.raises(CallError, match="id_reused"):
                ask("s:1", *call, request_id="a")


def test_a_repeat_of_a_call_that_deleted_its_room_makes_no_new_one():
    with Sim({"s": Shop}) as sim:
        assert [sim.call_room("s:1", "quit", request_id="a") for _ in range(2)] == ["bye", "bye"]
        assert (sim.call_room("s:1", "quit", create=False, request_id="a"), sim.saved_rooms("s")) == ("bye", [])


def test_results_take_nothing_from_the_saves_size():
    with Sim({"s": Shop}) as sim:
        assert [len(sim.call_room("s:1", "brochure", request_id=id)) for id in "abca"] == [900_000] * 4


@pytest.mark.parametrize("kinds", [{}, {"s": Shop}])
def test_an_ordinary_room_refuses_an_id(kinds):
    plain = type("R", (Room,), {"hello": lambda room: 1})
    with Sim({"r": plain} | kinds) as sim, pytest.raises(CallError, match="bad_arguments: only a saved room takes"):
        sim.call_room("r:1", "hello", request_id="a")


def test_an_id_is_a_string_of_up_to_128_bytes():
    with Sim({"s": Shop}) as sim:
        sim.call_room("s:1", "buy", request_id="\0\ud800" + "x" * 124)
        for ask in (sim.call_room, sim.post):
            for bad, error in (("한" * 43, CallError), ("", CallError), (7, TypeError)):
                with pytest.raises(error, match="request_id must"):
                    ask("s:1", "buy", request_id=bad)


def test_a_post_from_outside_is_checked_committed_and_run_once():
    with Sim({"s": Shop}) as sim:
        for id in ("a", "a", None, None):
            sim.post("s:1", "buy", request_id=id)
        with pytest.raises(AttributeError, match="no public method 'nope'"):
            sim.post("s:1", "nope")
        crash(sim)
        sim.post("s:1", "buy", request_id="a")
        sim.post("s:2", "buy", create=False)
        with pytest.raises(CallError, match=r"no_room: the post buy\(\) to s:2 has failed"):
            sim.advance(1)
        assert (sim.call_room("s:1", "sold"), sim.saved_rooms("S")) == (3, ["s:1"])
        with pytest.raises(ValueError, match=r"kind must be a saved kind \(s\), not 'x'"):
            sim.saved_rooms("x")


async def test_repeats_that_come_together_to_two_processes_run_once(store):
    options = {"port": None, "store": store.url}
    async with Server({"s": Shop}, **options) as one, Server({"s": Shop}, **options) as two:
        for number in range(1, 6):
            calls = [server.call_room("s:1", "buy", request_id=f"{number}") for server in (one, two) * 4]
            assert await asyncio.gather(*calls) == [[number, None]] * 8
            await asyncio.gather(*[server.post("s:2", "buy", request_id=f"{number}") for server in (one, two) * 4])
        await until(lambda: not store.sql("SELECT 1 FROM jobserver_posts"))
        assert await one.call_room("s:2", "sold") == 5


async def test_a_grant_to_every_room_takes_no_capacity_from_players(store, monkeypatch):
    set_limits(monkeypatch, rows_per_statement=7)
    names = sorted([*(f"s:{number}" for number in range(40)), "s:Z", "s:_", "s:하늘"])
    async with Server({"s": Shop, "s-2": Shop}, port=None, store=store.url, max_rooms=1) as server:
        await asyncio.gather(*[server.post(room, "sold") for room in [*names, "s-2:1"]])
        await until(lambda: not store.sql("SELECT 1 FROM jobserver_posts"))
        await until(lambda: len(server.rooms) == 1)
        found = [room async for room in server.saved_rooms("s")]
        assert (sorted(found), len(server.rooms)) == (names, 1)
        for room in found * 2:
            await server.post(room, "buy", create=False, request_id="grant")
        assert await server.call_room("s:하늘", "sold") == 1


async def test_a_crowd_of_posts_fails_together_while_the_store_does(sqlite, monkeypatch):
    async with Server({"s": Shop}, port=None, store=sqlite.url) as server:
        with sqlite.locked(), monkeypatch.context() as during_the_outage:
            set_limits(during_the_outage, commit_seconds=1)
            errors = await asyncio.gather(*[server.post("s:1", "buy") for _ in range(5000)], return_exceptions=True)
        assert {error.code for error in errors} == {"unavailable"}
        await asyncio.gather(*[server.post("s:1", "buy", n) for n in range(100)])
        await until(lambda: not sqlite.sql("SELECT 1 FROM jobserver_posts"))
        assert await server.call_room("s:1", "sold") == 100
