"""A game's timers, kept in one way, in a process of its own: `game_side SIDE ENTITIES SECONDS`. Prints JSON."""

from __future__ import annotations

import asyncio
import json
import random
import sys
import time
from collections.abc import Callable, Hashable
from contextlib import AsyncExitStack
from itertools import cycle
from typing import Any

import uvloop

from jobserver import JobTimer, Room, Server, Timer

MATCH_SIZE = 50
BUFF_SECONDS = 5


class KeyedCallLater:
    """What a game would write for itself: keys, but no owner, pause or scale."""

    def __init__(self) -> None:
        self.call_later = asyncio.get_running_loop().call_later
        self.handles: dict[Hashable, asyncio.TimerHandle] = {}

    def after(self, delay: float, fn: Callable[..., None], *args: Any, key: Hashable) -> None:
        if (handle := self.handles.get(key)) is not None:
            handle.cancel()
        self.handles[key] = self.call_later(delay, self.fire, key, fn, args)

    def fire(self, key: Hashable, fn: Callable[..., None], args: tuple[Any, ...]) -> None:
        del self.handles[key]
        fn(*args)


class Game:
    def __init__(self) -> None:
        rng = random.Random(1)
        self.delays = cycle([rng.uniform(0.2, 0.8) for _ in range(5003)])
        self.actions = 0

    def act(self, timer: Any) -> None:
        self.actions += 1
        timer.after(next(self.delays), self.act, timer, key="act")
        timer.after(BUFF_SECONDS, self.end_buff, key="buff")

    def end_buff(self) -> None:
        raise AssertionError("a buff that is always refreshed has run out")


async def room_timers(count: int, cleanup: AsyncExitStack) -> list[Timer]:
    server = await cleanup.enter_async_context(Server(Room, port=0))
    for number in range(count):
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        cleanup.callback(writer.close)
        writer.write(f"/join r{number}\n".encode())
        await reader.readuntil(b"You joined")
    return [server.rooms[f"r{number}"].timer for number in range(count)]


async def entity_timers(side: str, entities: int, cleanup: AsyncExitStack) -> list[Any]:
    if side == "by hand":
        return [KeyedCallLater() for _ in range(entities)]
    count = max(entities // MATCH_SIZE, 1)
    tops = await room_timers(count, cleanup) if "room" in side else [JobTimer.instance()] * count
    matches = [top.child() for top in tops]
    for match in matches if "paused" in side else ():
        match.pause()
        match.resume()
    return [matches[number % count].child() for number in range(entities)]


async def measure(side: str, entities: int, seconds: float) -> None:
    async with AsyncExitStack() as cleanup:
        game = Game()
        for timer in await entity_timers(side, entities, cleanup):
            timer.after(next(game.delays) - 0.2, game.act, timer, key="act")
        await asyncio.sleep(min(seconds, 1))
        actions, started = game.actions, time.process_time()
        await asyncio.sleep(seconds)
        print(json.dumps({"cost": (time.process_time() - started) / max(game.actions - actions, 1) * 1e6}))


if __name__ == "__main__":
    uvloop.run(measure(sys.argv[1], int(sys.argv[2]), float(sys.argv[3])))
