"""What recording and the inspector cost."""

from __future__ import annotations

import socket
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from jobserver import bot
from scripts.benchmarks.method import Figures, Method, Table
from scripts.benchmarks.servers import measure_chat
from scripts.processes import HOST, free_port, jobserver

NEITHER, RECORD, INSPECT = "neither", "`--record`", "`--inspect`, with nobody looking"
LOOKS = {"nobody looks": None, "the list": "", "the list, searched": "?find=r19", "one room": "?room=big"}


def chat(clients: int, seconds: float, side: str) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        flags = {NEITHER: (), RECORD: ("--record", folder), INSPECT: ("--metrics-port", 0, "--inspect")}[side]
        plan = bot.Plan(HOST, 0, clients, max(clients // 50, 1), 1, seconds)
        figures = measure_chat(partial(jobserver, *flags), plan)
        return figures | {"bytes": sum(file.stat().st_size for file in Path(folder).iterdir()) / clients / seconds}


def recording(method: Method) -> dict[str, Table]:
    table = Table(["5,000 clients", "CPU against the first", "target", "p99, ms", "bytes written a line", "lines lost"])
    found = method.compare((NEITHER, RECORD, INSPECT), partial(chat, method.size(5000), method.seconds(8)))
    for side, got in found.items():
        against_first, target = got["cpu"] / (found[NEITHER]["cpu"] or float("nan")), "1.10" * (side == RECORD)
        figures = f"{got['p99']:,.0f} {got['bytes']:.0f} {got['faults']:.0f}".split()
        table.rows.append([side, f"{against_first:.2f}", target, *figures])
    return {"recording": table}


class Player:
    def __init__(self, sock: socket.socket) -> None:
        self._socket, self._lines = sock, sock.makefile("rb")

    def ask(self, lines: list[str], answer: str) -> None:
        self._socket.sendall("".join(f"{line}\n" for line in lines).encode())
        next(line for line in self._lines if answer.encode() in line)

    def ping(self) -> float:
        began = time.monotonic()
        self.ask(["/ping"], "* pong")
        return time.monotonic() - began


@contextmanager
def crowded_server(rooms: int, jobs: int) -> Iterator[tuple[int, Player]]:
    flags = ("--room", "idle=scripts.benchmarks.seeing_side:Idle", "--max-rate", 0, "--max-byte-rate", 0)
    with (
        jobserver(*flags, "--slow-job", 60, "--inspect", "--metrics-port", port := free_port()) as server,
        socket.create_connection((HOST, server.port), 60) as sock,
    ):
        player = Player(sock)
        for first in range(0, rooms, 100):
            player.ask(
                [*(f"/join r{number}" for number in range(first, min(first + 100, rooms))), "/whoami"], "are guest"
            )
        player.ask(["/join big", f"{jobs}"], "* Done.")
        yield port, player


def timed_look(port: int, query: str | None) -> float:
    began = time.monotonic()
    if query is None:
        time.sleep(0.1)
        return 0.0
    with closing(HTTPConnection(HOST, port, 60)) as http:
        http.request("GET", f"/rooms.json{query}")
        if b'"timers": null' in (body := http.getresponse().read()) or b'"rooms"' not in body:
            raise RuntimeError(f"the inspector did not answer {query} in full")
    return time.monotonic() - began


def inspector(method: Method) -> dict[str, Table]:
    """A client pings without a rest during each look, and none is answered while the loop is held."""
    table = Table(["20,000 rooms", "a look takes, ms", "longest ping, ms: median look", "worst look", "target"])
    with crowded_server(method.size(20_000), method.size(20_000)) as (port, player), ThreadPoolExecutor(1) as looker:
        for side, query in LOOKS.items():
            took, longest = [], []
            for _ in range(4 * method.runs):
                look, pings = looker.submit(timed_look, port, query), [player.ping()]
                while not look.done():
                    pings.append(player.ping())
                took.append(look.result())
                longest.append(max(pings))
            figures = statistics.median(took), statistics.median(longest), max(longest)
            shown = [f"{each * 1e3:.0f}" if each else "" for each in figures]
            table.rows.append([side, *shown, "" if query is None else "20"])
    return {"inspector": table}
