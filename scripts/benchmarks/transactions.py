"""What a saved room's jobs cost as its state grows. It is CPU time in a `Sim`, so no disk is in it."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from jobserver import SavedRoom
from jobserver.testing import Sim
from scripts.benchmarks.method import Figures, Method, Table

BYTES_AN_ENTRY = 35


@dataclass
class Item:
    name: str
    level: int


@dataclass
class Save:
    runs: int = 0
    scores: dict[str, int] = field(default_factory=dict)
    items: list[Item] = field(default_factory=list)


class Board(SavedRoom[Any]):
    while_asleep = "catch_up"

    def fill(self, size: int, nested: bool) -> None:
        entries = range(size // BYTES_AN_ENTRY)
        if nested:
            self._set("items", [self._item(f"item-{n:013}", n) for n in entries])
        else:
            self._set("scores", {f"player-{n:023}": n for n in entries})

    def start(self, runs: int) -> None:
        self.timer.every(60, self.count, times=runs)

    def flood(self, posts: int) -> None:
        for _ in range(posts):
            self.post("board:top", "count")

    def count(self) -> None:
        self._set("runs", self.runs() + 1)

    def runs(self) -> Any:
        return self.state.get("runs", 0)

    def _set(self, name: str, value: object) -> None:
        self.state[name] = value

    def _item(self, name: str, level: int) -> object:
        return {"name": name, "level": level}


class TypedBoard(Board, SavedRoom[Save]):
    def runs(self) -> int:
        return int(self.state.runs)

    def _set(self, name: str, value: object) -> None:
        setattr(self.state, name, value)

    def _item(self, name: str, level: int) -> object:
        return Item(name, level)


STATES = {
    "a dict of numbers": (Board, False),
    "a list of small dicts": (Board, True),
    "typed: a dict of numbers": (TypedBoard, False),
    "typed: a list of dataclasses": (TypedBoard, True),
}


def cost(state: str, size: int, work: str, jobs: int) -> float:
    cls, nested = STATES[state]
    with Sim({"board": cls}) as sim:
        sim.call_room("board:top", "fill", size, nested)
        began = time.process_time()
        if work == "overdue":
            sim.call_room("board:top", "start", jobs)
            sim.restart(down=60 * jobs + 1)
        elif work == "posts":
            sim.call_room("board:sender", "flood", jobs)
            sim.advance(20)
        else:
            for _ in range(jobs):
                sim.call_room("board:top", "count")
        assert sim.call_room("board:top", "runs") == jobs
        return time.process_time() - began


def backlogs(method: Method, state: str) -> Figures:
    sizes = {"empty": 0, "large": method.size(500_000)}
    works = ("overdue", "posts")
    return {f"{work} {name}": cost(state, sizes[name], work, method.size(10_000)) for work in works for name in sizes}


def single_jobs(method: Method, state: str) -> Figures:
    calls = {1000: 2000, 100_000: 100, 1_000_000: 10}
    return {f"{size}": cost(state, method.size(size), "calls", n := method.size(calls[size])) / n for size in calls}


def transactions(method: Method) -> dict[str, Table]:
    single = Table(["one call and its commit, ms", "1 KB", "100 KB", "1 MB"])
    for state, got in method.compare(STATES, partial(single_jobs, method)).items():
        single.rows.append([state, *(f"{seconds * 1e3:.3g}" for seconds in got.values())])
    backlog = Table(["10,000 jobs, s", "overdue: empty", "500 KB", "target", "posts: empty", "500 KB", "target"])
    for state, got in method.compare(STATES, partial(backlogs, method)).items():
        pairs = [(got[f"{work} empty"], got[f"{work} large"]) for work in ("overdue", "posts")]
        backlog.rows.append([state, *(f"{s:.2f}" for empty, large in pairs for s in (empty, large, 3 * empty + 0.5))])
    return {"single": single, "backlog": backlog}
