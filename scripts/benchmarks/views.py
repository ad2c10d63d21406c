"""Views, beside the same state broadcast as JSON by hand, and beside Colyseus."""

from __future__ import annotations

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil

from scripts.benchmarks.method import Figures, Method, Table
from scripts.processes import Running, free_port, jobserver, running_program

BY_HAND, COLYSEUS = "JSON by hand", "Colyseus"
KINDS = {BY_HAND: "ByHand", "a view of dicts": "Dicts", "a view of dataclasses": "Dataclasses"}
PLAYERS = 8
FOLDER = Path(__file__).with_name("colyseus")
SIDE = "scripts.benchmarks.views_side"


@contextmanager
def server_and_players(side: str, entities: int, rooms: int) -> Iterator[tuple[Running, list[object]]]:
    """Gives the server, and the command that runs its players."""
    if side == COLYSEUS:
        with running_program(["node", FOLDER / "world.js", "serve", entities]) as server:
            yield server, ["node", FOLDER / "world.js", "watch", server.port, rooms, PLAYERS]
    else:
        kind, port = KINDS[side], free_port()
        with jobserver("--room", f"{kind}={SIDE}:{kind}", "--web-port", port, "--max-per-address", 1000) as server:
            yield server, [sys.executable, "-m", SIDE, port, kind, entities, rooms, PLAYERS]


def loopback_bytes() -> int:
    return sum(each.bytes_sent for name, each in psutil.net_io_counters(pernic=True).items() if name.startswith("lo"))


def measure(entities: int, rooms: int, seconds: float, side: str) -> Figures:
    with (
        server_and_players(side, entities, rooms) as (server, command),
        subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as players,
    ):
        try:
            assert players.stdout is not None
            if players.stdout.readline() != b"watching\n":
                raise RuntimeError(f"the players of {side} saw nothing move")
            time.sleep(seconds / 2)  # for Node's compiler
            cpu, sent, began = server.cpu(), loopback_bytes(), time.monotonic()
            time.sleep(seconds)
            took = time.monotonic() - began
            figures = {"cores": (server.cpu() - cpu) / took, "bytes": (loopback_bytes() - sent) / took}
            return figures | {"memory": server.memory()}
        finally:
            players.kill()


def has_colyseus() -> bool:
    if not shutil.which("npm"):
        return False
    options = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", "--silent"]
    subprocess.run(["npm", "install", "--prefix", FOLDER, *options], check=True, stdout=sys.stderr)
    return True


def views(method: Method) -> dict[str, Table]:
    head = [
        "entities",
        "rooms",
        "server",
        "cores",
        "CPU against by hand",
        "KB a second to a player",
        "bytes against by hand",
    ]
    table = Table([*head, "MB of memory"])
    sides = [*KINDS, *[COLYSEUS] * (not method.targets_only and has_colyseus())]
    for entities, rooms in [(50, 1)] if method.tiny else [(50, 40), (50, 10), (500, 10)]:
        found = method.compare(sides, partial(measure, entities, rooms, method.seconds(6)))
        for side, got in found.items():
            cpu, sent = (got[name] / (found[BY_HAND][name] or float("nan")) for name in ("cores", "bytes"))
            each = got["bytes"] / rooms / PLAYERS / 1000
            figures = f"{got['cores']:.2f} {cpu:.2f} {each:.1f} {sent:.2f} {got['memory'] / 1e6:.0f}"
            table.rows.append([f"{entities}", f"{rooms}", side, *figures.split()])
    return {"views": table}
