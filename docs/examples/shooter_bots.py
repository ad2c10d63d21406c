"""Players for shooter.py, to have something to inspect and record."""

import argparse
import asyncio
import math
import random
import struct
import sys
from contextlib import closing, suppress

from shooter import FIRE, HIT, STEER, STEER_PAYLOAD, WORLD, read_world

LINE_IN, LINE_OUT = 1, 2
HEADER = struct.Struct("<HH")  # the whole packet's size, and its id


def packet(packet_id: int, payload: bytes) -> bytes:
    return HEADER.pack(HEADER.size + len(payload), packet_id) + payload


def line(text: str) -> bytes:
    encoded = text.encode("utf-16-le")
    return packet(LINE_IN, struct.pack("<H", len(encoded)) + encoded)


async def play(port: int, hits: list[int]) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with closing(writer):
        writer.write(line("/whoami") + line("/match"))
        me = 0
        while True:
            size, packet_id = HEADER.unpack(await reader.readexactly(HEADER.size))
            payload = await reader.readexactly(size - HEADER.size)
            if packet_id == LINE_OUT and (text := payload[6:].decode("utf-16-le")).startswith("* You are "):
                me = int(text.rpartition("#")[2].rstrip("."))
            elif packet_id == HIT and int.from_bytes(payload[:8], "little") == me:
                hits.append(me)
            elif packet_id == WORLD and random.random() < 0.1:
                ships, _ = read_world(payload)
                x, y, *_ = ships.pop(me)
                writer.write(packet(STEER, STEER_PAYLOAD.pack(random.randint(-1, 1), random.randint(-1, 1))))
                if target := min(ships.values(), key=lambda ship: math.dist(ship[:2], (x, y)), default=None):
                    angle = math.atan2(target[1] - y, target[0] - x)
                    writer.write(packet(FIRE, bytes([round(angle / math.tau * 256) % 256])))


async def main(port: int, bots: int, seconds: float) -> None:
    hits: list[int] = []
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*(play(port, hits) for _ in range(bots))), seconds)
    print(f"{bots} bots made {len(hits)} hits in {seconds:g} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--port", type=int, default=7778, help="the server's --packet-port")
    parser.add_argument("--bots", type=int, default=12, help="how many play")
    parser.add_argument("--seconds", type=float, default=120, help="for how long")
    options = parser.parse_args()
    try:
        asyncio.run(main(options.port, options.bots, options.seconds))
    except (OSError, EOFError) as error:
        sys.exit(f"The server at port {options.port} is not there, or has hung up: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
