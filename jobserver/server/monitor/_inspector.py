"""The data of /rooms.json. It has no `state`, arguments or chat.

It is gathered on the request's thread, from copies, so the loop goes on meanwhile, and a stuck loop can still be seen.
Only a room's timers are read on the loop, in steps.
"""

from __future__ import annotations

import reprlib
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from enum import Enum
from heapq import nlargest
from math import isfinite
from time import monotonic, sleep
from typing import Any, TypeAlias, TypeVar

from jobserver._log import describe
from jobserver.rooms import Session
from jobserver.server.monitor._usage import Cost, Function, RoomUsage
from jobserver.server.monitor._watchdog import BEAT_SECONDS, Watchdog
from jobserver.sessions import Hub, OpenRoom, names
from jobserver.timer import JobRow, Outline, Timer, outline
from jobserver.wire import plain_copy

MAX_ROOMS, MAX_MEMBERS, MAX_FUNCTIONS, MAX_TIMERS, MAX_JOBS_OF_A_TIMER = 500, 200, 10, 200, 20
MAX_CALLS, LONGEST_TEXT = 100, 120
STEP, REST_SECONDS = 200, 0.0001
TIMEOUT_SECONDS = 2.0
HELD_SECONDS = 0.1
BLOCKING_SHARE = 0.1  # less waiting than this may be the machine's doing, and changes no rank
SAMPLED_SHARE = 0.001  # a function with less was seen too seldom to be called the costliest

T = TypeVar("T")
Document: TypeAlias = dict[str, Any]


class Inspector:
    def __init__(self, hub: Hub, watchdog: Watchdog) -> None:
        self._hub, self._watchdog, self._timer = hub, watchdog, hub.timer.child()
        self._one_at_a_time = threading.Lock()  # or many looks together would crowd the loop out

    def look(self, find: str, room: str | None) -> Document:
        """The costliest rooms whose name or kind has `find` in it, and the details of `room`."""
        with self._one_at_a_time:
            document = {"held": self._holdup(), **self._list(names.key(find))}
        if room is not None:
            found = self._hub.rooms.get(names.room_key(room) or "")
            document["room"] = found and self._details(found)
        return document

    def _holdup(self) -> Document | None:
        """What has the loop now, if it is overdue. Meters can't say: they count a job when it ends, and only rooms'."""
        if (seconds := self._watchdog.silence - BEAT_SECONDS) < HELD_SECONDS:
            return None
        meter, calls = self._hub.scheduler.stopwatch.meter, self._watchdog.calls()[:MAX_CALLS]
        rooms = _in_steps(list(self._hub.rooms.values()) if meter else [])
        return {
            "seconds": round(seconds, 3),
            "room": next((room.proxy.name for room in rooms if room.runner.meter is meter), None),
            "calls": [{"function": function, "at": place} for function, place in calls],
        }

    def _list(self, find: str) -> Document:
        now, rooms = monotonic(), list(self._hub.rooms.values())
        cpu, weights, found = 0.0, list[float](), list[OpenRoom]()
        for room in _in_steps(rooms):
            shares = _usage(room).shares(now)
            cpu += shares[0]
            if not find or find in names.key(f"{room.proxy.kind}:{room.proxy.name}"):
                found.append(room)
                weights.append(_weight(*shares))
        costliest = nlargest(MAX_ROOMS, _in_steps(range(len(found))), key=weights.__getitem__)
        listed = [_summary(found[at], now) for at in _in_steps(costliest)]
        return {"open": len(rooms), "found": len(found), "cpu_share": round(min(cpu, 1), 5), "rooms": listed}

    def _details(self, room: OpenRoom) -> Document:
        _usage(room).watch(now := monotonic())
        members = list(room.runner.core.players)[:MAX_MEMBERS]
        tree = self._outline(room.runner.clock.timer)
        return _summary(room, now) | {
            "sessions": list(map(_session, members)),
            "functions": _functions(_usage(room), now, 0.0)[:MAX_FUNCTIONS],
            "timers": tree and _timers(tree),
            "more_timers": bool(tree and not tree.is_whole),
        }

    def _outline(self, top: Timer) -> Outline | None:
        """None if the loop is too busy."""
        result: Future[Outline] = Future()

        def read() -> Generator[float, None, None]:
            result.set_result((yield from outline(top, MAX_TIMERS, MAX_JOBS_OF_A_TIMER)))

        self._timer.push(lambda: self._timer.script(read(), key=result))
        try:
            return result.result(TIMEOUT_SECONDS)
        except TimeoutError:
            self._timer.push(self._timer.cancel, result)
            return None


def _in_steps(items: Sequence[T]) -> Iterator[T]:
    """Gives up the interpreter's lock between steps. Or the loop would wait 5 ms for that, after each system call."""
    for start in range(0, len(items), STEP):
        if start:
            sleep(REST_SECONDS)
        yield from items[start : start + STEP]


def _usage(room: OpenRoom) -> RoomUsage:
    assert isinstance(room.runner.meter, RoomUsage)
    return room.runner.meter


def _weight(cpu_share: float, waiting_share: float) -> float:
    return cpu_share + waiting_share * (waiting_share >= BLOCKING_SHARE)


def _shares(cpu_share: float, waiting_share: float) -> Document:
    """A job is counted as it ends, and may have taken longer than the windows."""
    return {"cpu_share": round(min(cpu_share, 1), 5), "waiting_share": round(min(waiting_share, 1), 5)}


def _summary(room: OpenRoom, now: float) -> Document:
    usage = _usage(room)
    windows, seconds = usage.lately(now)
    return {
        "name": room.proxy.name,
        "kind": room.proxy.kind,
        "members": len(room.runner.core.players),
        **_shares(*usage.shares(now)),
        "flushes_per_second": round(sum(window.flushes for window in windows) / seconds, 1),
        "lateness": round(max((window.lateness for window in windows), default=0.0), 4),
        "costliest": next(iter(_functions(usage, now, SAMPLED_SHARE)), None),
    }


def _functions(usage: RoomUsage, now: float, least: float) -> list[Document]:
    """The costliest first."""
    windows, seconds = usage.lately(now)
    costs: dict[Function, Cost] = {}
    for window in windows:
        for function, cost in window.functions.copy().items():
            costs[function] = costs.get(function, Cost()).plus(cost)
    weighed = []
    for (name, place), (cpu, waiting, longest) in costs.items():
        shown = {"function": name, "defined_at": place, **_shares(cpu / seconds, waiting / seconds)}
        weighed.append((_weight(cpu / seconds, waiting / seconds), shown | {"longest": round(longest, 6)}))
    return [shown for weight, shown in sorted(weighed, key=lambda each: -each[0]) if weight >= least]


def _session(session: Session) -> Document:
    return {"id": session.id, "name": session.name, "user_id": session.user_id, "connected": session.connected}


def _timers(tree: Outline) -> list[Document]:
    return [
        timer._asdict() | {"name": timer.name and timer.name[:LONGEST_TEXT], "jobs": list(map(_job, timer.jobs))}
        for timer in tree.timers
    ]


def _job(job: JobRow) -> Document:
    return {
        "key": None if job.key is None else _key(job.key),
        "function": None if job.fn is None else describe(job.fn)["function"],
        "remaining": job.remaining if isfinite(job.remaining) else None,
        "speed": job.speed if isfinite(job.speed) else 0.0,
        "schedule": job.schedule,
    }


class _KeyRepr(reprlib.Repr):
    def repr_instance(self, x: Any, level: int) -> str:
        """A game's own object is shown by its type, as its `repr` may be its state."""
        if isinstance(x, Session):
            return f"{x.name}#{x.id}"
        if isinstance(x, Enum):
            return f"{type(x).__name__}.{x.name}"
        try:
            plain_copy("key", x)
        except TypeError:
            return f"<{type(x).__name__}>"
        return f"{x}"


def _key(key: object) -> str:
    return (key if type(key) is str else _KeyRepr().repr(key))[:LONGEST_TEXT]
