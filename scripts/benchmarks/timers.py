"""The timer beside other timers."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from scripts.benchmarks.method import Figures, Method, Table

# A label, the work, its size, its seconds, and how many times less than uvloop it must cost.
TARGETS = [
    ("schedule and fire 1,000,000 jobs within 2 s, µs", "fire", 1_000_000, 2, 2.5),
    ("memory per waiting job, bytes", "memory", 1_000_000, 2, 4),
    ("schedule and cancel, in rounds of 50,000, µs", "cancel", 50_000, 2, 1.2),
    ("postpone 10,000 idle timeouts, µs", "postpone", 10_000, 0, 3),
    ("20,000 repeats at 250 ms, µs per run", "repeat", 20_000, 4, 2.5),
]
SPARSE = [
    ("memory per job, 100,000 spread over an hour, bytes", "memory", 100_000, 3600),
    ("schedule and cancel, 50,000 spread over an hour, µs", "cancel", 50_000, 3600),
]
# For each way to keep a game's timers: the most that it may cost beside `call_later` and a dict, by entities.
GAME_TARGETS = {
    "under a JobTimer": {500: 1.6, 5000: 1.1},
    "in a room": {500: 0.67, 5000: 0.9},
    "under a JobTimer, once paused": {},
    "in a room, once paused": {},
}
PAIR = ("jobserver", "uvloop")
SLOW_SIDES = {"APScheduler": 100, "pyglet.clock": 10}  # they get this fraction of the jobs


def measure(work: str, jobs: int, seconds: float, side: str) -> Figures:
    sizes = [str(max(jobs // SLOW_SIDES.get(side, 1), 10)), str(seconds)]
    if work == "game":
        command = [sys.executable, "-m", "scripts.benchmarks.game_side", side, *sizes]
    elif side == "Node":
        command = ["node", str(Path(__file__).with_name("timer_side.js")), work, *sizes]
    else:
        command = [sys.executable, "-m", "scripts.benchmarks.timer_side", work, side, *sizes]
    figures: Figures = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=300).stdout)
    return figures


def costs(method: Method, sides: tuple[str, ...], work: str, jobs: int, seconds: float) -> dict[str, float]:
    results = method.compare(sides, partial(measure, work, method.size(jobs), method.seconds(seconds)))
    return {side: figures["cost"] for side, figures in results.items()}


def show(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.2f}"


def ratio(found: dict[str, float]) -> float:
    return found["uvloop"] / (found["jobserver"] or float("nan"))


def game(method: Method) -> dict[str, Table]:
    table = Table(
        ["entities", "their timers", "µs per action", "CPU against by hand", "target"],
        bar_title="A game's timers: CPU against call_later and a dict (less is better)",
    )
    sides = [side for side, targets in GAME_TARGETS.items() if targets or not method.targets_only]
    for entities in (500, 5000):
        for side, cost in (found := costs(method, ("by hand", *sides), "game", entities, 5)).items():
            share, target = cost / found["by hand"], GAME_TARGETS.get(side, {}).get(entities, "")
            table.rows.append([f"{entities:,}", side, f"{cost:.1f}", f"{share:.2f}", str(target)])
            if side in sides:
                table.bars[f"{entities:,} {side}"] = share
    return {"game": table}


def timer(method: Method) -> dict[str, Table]:
    others = ("asyncio", "Twisted", "pyglet.clock", "APScheduler", *["Node"] * bool(shutil.which("node")))
    others = () if method.targets_only else others
    targets = Table(
        ["work", "jobserver", "uvloop", "times less", "target"], bar_title="Times less than uvloop's call_later"
    )
    field = Table(["work", "jobserver", *others])
    for label, work, jobs, seconds, target in TARGETS:
        able = [side for side in others if side != "pyglet.clock" or work not in ("cancel", "postpone")]
        found = costs(method, (*PAIR, *able), work, jobs, seconds)
        targets.rows.append([label, *(show(found[side]) for side in PAIR), f"{ratio(found):.1f}", str(target)])
        targets.bars[label.rpartition(",")[0]] = ratio(found)
        field.rows.append([label, *(show(found[side]) if side in found else "n/a" for side in field.head[1:])])
    return {"timer": targets, "field": field}


def scale(method: Method) -> dict[str, Table]:
    table = Table(["work", *PAIR, "times less"], bar_title="Times less than uvloop's call_later (under 1, it wins)")
    sizes = [(f"schedule and fire {n:,} within 2 s, µs", "fire", n, 2) for n in (1000, 10_000, 100_000, 1_000_000)]
    for label, work, jobs, seconds in sizes + SPARSE:
        found = costs(method, PAIR, work, jobs, seconds)
        table.rows.append([label, *(show(found[side]) for side in PAIR), f"{ratio(found):.1f}"])
        table.bars[label.rpartition(",")[0]] = ratio(found)
    return {"scale": table}


def timing(method: Method) -> dict[str, Table]:
    sides = ("jobserver", "jobserver on asyncio", "uvloop", "asyncio")
    table = Table(["", *sides])
    for label, jobs in (("idle (200 jobs in 2 s)", 200), ("100,000 a second", 200_000)):
        found = method.compare(sides, partial(measure, "lateness", method.size(jobs), method.seconds(2)))
        table.rows.append([f"{label}: jobs run early", *(f"{found[side]['early']:,.0f}" for side in sides)])
        for name in ("p50", "p99"):
            table.rows.append([f"{label}: {name} lateness, ms", *(f"{found[side][name]:.2f}" for side in sides)])
    pauses = costs(method, sides, "pause", 1_000_000, 0)
    table.rows.append(["longest pause with 1,000,000 due together, ms", *(f"{pauses[side]:,.0f}" for side in sides)])
    calls = costs(method, sides[:1], "longest_call", 1_000_000, 3600)
    table.rows.append(["longest call among 1,000,000 jobs, ms", f"{calls['jobserver']:.1f}", *["n/a"] * 3])
    frames = costs(method, sides[:2], "frames", 0, 10)
    table.rows.append(["frames at 60 FPS in 10 s", *(f"{count:.0f}" for count in frames.values()), "n/a", "n/a"])
    return {"timing": table}
