"""Players for shooter.py, to have something to inspect and record."""

import argparse
import asyncio
import math
import random
import sys

from jobserver.client import CallError, Client


async def play(url: str, seconds: float) -> int:
    """Gives its number of hits."""
    async with Client(url) as client:
        await client.match()
        assert client.me is not None
        for _ in range(round(seconds * 2)):
            places = {int(ship_id): ship["at"] for ship_id, ship in client.view["ships"].items()}
            x, y = places.pop(client.me.id)
            client.notify("steer", x=random.randint(-1, 1), y=random.randint(-1, 1))
            if target := min(places.values(), key=lambda place: math.dist(place, (x, y)), default=None):
                client.notify("fire", angle=math.atan2(target[1] - y, target[0] - x))
            await asyncio.sleep(0.5)
    return sum([event.data["by"] == client.me.id async for event in client.events()])


async def main(url: str, bots: int, seconds: float) -> None:
    hits = await asyncio.gather(*(play(url, seconds) for _ in range(bots)))
    print(f"{bots} bots made {sum(hits)} hits in {seconds:g} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--url", default="ws://127.0.0.1:8080", help="where browsers connect to the server")
    parser.add_argument("--bots", type=int, default=12, help="how many play")
    parser.add_argument("--seconds", type=float, default=120, help="for how long")
    options = parser.parse_args()
    try:
        asyncio.run(main(options.url, options.bots, options.seconds))
    except (OSError, CallError) as error:
        sys.exit(f"The server at {options.url} is not there, or refuses: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
