"""A world at 20 Hz, in which a fifth of the entities move in each frame. A room's name ends with their number.

As a program it is the players: `views_side PORT KIND ENTITIES ROOMS PLAYERS`.
"""

from __future__ import annotations

import asyncio
import json
import sys
from dataclasses import asdict, dataclass
from typing import Any

import uvloop

from jobserver import FrameLoop, Room, shared_view
from jobserver.client import Client


@dataclass
class Mob:
    name: str
    x: float = 0.0
    y: float = 0.0
    hp: int = 100
    kind: str = "orc"
    angry: bool = False


class World(Room):
    flush_interval = 0.05

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.mobs = {str(number): self.new_mob(f"mob{number}") for number in range(int(name.rpartition("-")[2]))}
        FrameLoop(self.timer, fps=20, update=self.update)

    def new_mob(self, name: str) -> Any:
        return asdict(Mob(name))

    def update(self, dt: float) -> None:
        for key in self.rng.sample(list(self.mobs), len(self.mobs) // 5):
            self.move(self.mobs[key], round(self.rng.random() * 800, 1), round(self.rng.random() * 600, 1))

    def move(self, mob: Any, x: float, y: float) -> None:
        mob.update(x=x, y=y)


class ByHand(World):
    def update(self, dt: float) -> None:
        super().update(dt)
        self.broadcast(json.dumps(self.mobs, separators=(",", ":")))


class Dicts(World):
    @shared_view
    def world(self) -> dict[str, Any]:
        return self.mobs


class Dataclasses(World):
    @shared_view
    def world(self) -> dict[str, Mob]:
        return self.mobs

    def new_mob(self, name: str) -> Mob:
        return Mob(name)

    def move(self, mob: Mob, x: float, y: float) -> None:
        mob.x, mob.y = x, y


async def watch(port: int, kind: str, entities: int, rooms: int, players: int) -> None:
    async def read_lines(client: Client) -> None:
        async for _ in client.lines():
            pass

    clients = [await Client(f"ws://127.0.0.1:{port}").__aenter__() for _ in range(rooms * players)]
    reading = asyncio.gather(*map(read_lines, clients))
    await asyncio.gather(*(client.join(f"{kind}:r{n // players}-{entities}") for n, client in enumerate(clients)))
    if kind != "ByHand":
        await clients[-1].wait_for(lambda view: any(mob["x"] for mob in view["world"].values()))
    print("watching", flush=True)
    await reading


if __name__ == "__main__":
    port, kind, *sizes = sys.argv[1:]
    uvloop.run(watch(int(port), kind, *map(int, sizes)))
