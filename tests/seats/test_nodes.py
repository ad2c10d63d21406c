"""Spectators, options and listings on real servers, with the Python client."""

import asyncio
from contextlib import AsyncExitStack
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from jobserver import CallError, Room, Server, action
from jobserver.client import Client
from tests.framed import WebClient
from tests.seats.stage import FLAGS, KINDS
from tests.support import TIMEOUT, ServerProcess, serving
from tests.views.json_client import JsonClient


async def until_listed(ask, expected):
    async with asyncio.timeout(TIMEOUT):
        while [each["name"] for each in await ask()] != expected:
            await asyncio.sleep(0.02)


async def test_the_python_client_matches_lists_and_watches():
    async with serving(KINDS | {"hall": Room}, web_port=0) as harness, AsyncExitStack() as stack:
        ann, wes = [await stack.enter_async_context(Client(f"ws://127.0.0.1:{harness.server.web_port}")) for _ in "ab"]
        with pytest.raises(CallError, match="the option size must be a string"):
            await ann.match("table", size=4)
        await ann.match("table", mode="ranked")
        await ann.call("do", code="room.listing = {'$a': room.options}")
        expected = [{"name": ann.room, "players": 1, "listing": {"$a": {"mode": "ranked"}}}]
        assert await wes.rooms("table") == await wes.rooms() == await harness.server.list_rooms("table") == expected
        assert await wes.rooms("hall") == []
        with pytest.raises(CallError, match="bad_room"):
            await wes.rooms("cards")
        await wes.join(ann.room, watch=True)
        assert (wes.me.spectator, wes.view) == (True, {"audience": ["guest-2"], "mode": {"mode": "ranked"}})
        with pytest.raises(CallError, match="watching"):
            await wes.call("do", code="")


class Wordy(Room):
    empty_timeout = 600
    listing = property(lambda self: {"text": "가" * 600})

    def touch(self):
        pass


def test_lists_reach_every_node_and_go_with_theirs(cluster, tmp_path):
    async def main():
        other = cluster.bare_node(*FLAGS, "--store", tmp_path / "saves.db", lease=2)
        settings = {"port": None, "web_port": 0, "cluster": cluster.url, "lease": 2, "store": tmp_path / "saves.db"}
        async with Server(KINDS, **settings) as server, AsyncExitStack() as stack:
            here, there = (f"ws://127.0.0.1:{each.web_port}" for each in (server, other))
            ann, bob, cy, wes = [await stack.enter_async_context(Client(url)) for url in (there, here, here, here)]
            await ann.match("table", mode="ranked")
            await cy.match("table", mode="casual")
            await bob.match("table", mode="ranked")
            assert ann.room == bob.room != cy.room
            await bob.call("do", code="room.listing = {'mode': 1}")
            await bob.call("do", code="room.listing = {'mode': 2}")
            await server.call_room("hall:가", "run", "room.listing = {}")
            await until_listed(ann.rooms, ["hall:가", ann.room])
            await wes.join(ann.room, watch=True)
            assert await wes.rooms("table") == [{"name": ann.room, "players": 2, "listing": {"mode": 2}}]
            assert (wes.me.spectator, list(wes.view)) == (True, ["audience", "mode"])
            cluster.redis.flushall()
            await until_listed(server.list_rooms, ["hall:가", ann.room])
            other.process.kill()
            await until_listed(server.list_rooms, ["hall:가"])
            await server.call_room("hall:가", "run", "room.listing = None")
            await until_listed(server.list_rooms, [])
            assert cluster.redis.zcard("jobserver:listings") == 0

    asyncio.run(main())


@pytest.mark.parametrize("in_cluster", [False, True])
def test_a_list_of_many_messages_is_whole(request, in_cluster):
    async def main(url):
        async with Server({"w": Wordy}, port=None, web_port=0, cluster=url) as server:
            names = sorted(f"w:r{number}" for number in range(250))
            await asyncio.gather(*[server.call_room(name, "touch") for name in names])
            await until_listed(server.list_rooms, names)
            async with Client(f"ws://127.0.0.1:{server.web_port}") as client:
                assert await client.rooms("w") == await server.list_rooms("w")

    asyncio.run(main(request.getfixturevalue("cluster").url if in_cluster else None))


def test_a_spectator_follows_a_saved_room_to_another_node_as_one(cluster, tmp_path):
    async def main():
        one, two = (cluster.bare_node(*FLAGS, "--store", tmp_path / "saves.db") for _ in "ab")
        async with AsyncExitStack() as stack:
            ann, bob, wes = [
                await stack.enter_async_context(Client(f"ws://127.0.0.1:{node.web_port}")) for node in (one, two, two)
            ]
            await ann.join("hall:t")
            await bob.join("hall:t")
            await wes.join("hall:t", watch=True)
            one.process.terminate()
            for client in (bob, wes):
                async for line in client.lines():
                    if "restored" in line:
                        break
            await bob.wait_for(lambda view: view["audience"] == [wes.me.name])
            with pytest.raises(CallError, match="watching"):
                await wes.call("do", code="")
            assert (wes.room, wes.me.spectator, "secret" in wes.view) == ("hall:t", True, False)

    asyncio.run(main())


class Suit(Enum):
    """Not for clients."""

    RED = "red"
    BLACK = "black"


class Order(BaseModel):
    code: str = "not for clients"


class Forms(Room):
    @action
    def bet(self, session, gold: Annotated[int, Field(ge=1, le=9)], suit: Suit | None = None, loud: bool = False):
        """Place a bet.

        Not for clients.
        """

    @action
    def buy(self, session, order: Order, size: Literal[1], note: str = "not for clients", kind: type = int):
        pass


def test_a_description_has_what_a_form_needs_and_no_more():
    with ServerProcess("--web-port", 0, "--room", f"forms={__name__}:Forms") as server:
        client = JsonClient(server.open(WebClient))
        client.ask("join", room="r1")
        assert client.ask("describe")["value"] == {
            "kinds": [{"name": "forms", "match": False, "join": True, "watch": False}],
            "rooms": ["forms:r1"],
            "login": False,
            "rename": True,
            "actions": [
                {
                    "name": "bet",
                    "summary": "Place a bet.",
                    "parameters": [
                        {"name": "gold", "required": True, "type": "integer", "minimum": 1, "maximum": 9},
                        {"name": "suit", "required": False, "type": "string", "choices": ["red", "black"]},
                        {"name": "loud", "required": False, "type": "boolean"},
                    ],
                },
                {
                    "name": "buy",
                    "summary": "",
                    "parameters": [
                        {"name": "order", "required": True, "type": "json"},
                        {"name": "size", "required": True, "type": "integer", "choices": [1]},
                        {"name": "note", "required": False, "type": "string"},
                        {"name": "kind", "required": False, "type": "json"},
                    ],
                },
            ],
        }
