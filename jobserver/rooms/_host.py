"""A room's one gate. `post` takes every record and decides when it runs, and `_drain` hands on all that comes out.

A record is stamped with the time at which it was posted, and waits in the inbox for a *turn*. A turn steps the room's
clock through the inbox, so that each record and each timer sees its own time, however late it is run. Most records
wait for a turn on the grid, which is a flush. A prompt one gets a turn at once, which writes nothing.

Two things don't wait in the inbox. What a running job does takes effect at once, through `Core.act`. And a turn gives
the core a `Jump`, an `Away` or a `DateStep` before all else.

A `Tap` hears of all that the core is given and gives, which is enough to play the room again.

Times here are microseconds since the room opened.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from jobserver.rooms import _records as records
from jobserver.rooms._calls import Request
from jobserver.rooms._core import Core
from jobserver.rooms._grid import Grid
from jobserver.rooms._jobs import Jobs, Reporter
from jobserver.rooms._life import CLOSED
from jobserver.rooms._meter import Meter
from jobserver.rooms._pace import Pace
from jobserver.rooms._records import Input, Output
from jobserver.rooms._scheduler import Scheduler
from jobserver.timer import FATAL, SteppedClock, Timer

if TYPE_CHECKING:
    from jobserver.rooms._room import Room

STALL_MICROS = 2e6
MAX_QUEUED = 1_000_000

# Takes what concerns it from a turn's output. It is a generator, so that a long delivery can be paused.
Listener: TypeAlias = Callable[[list[Output]], Iterator[None]]


class Opening(NamedTuple):
    """What a room starts from. It is known while the factory runs, as `__init__` may use the date and `rng`."""

    date: datetime | None = None
    seed: int | None = None
    world: World | None = None
    origin: Any = None  # what a saved room is loaded from


OPENING: ContextVar[Opening] = ContextVar("opening", default=Opening())  # noqa: B039, as it can't be changed

_FLUSH, _CATCH_UP = records.Flush(), records.CatchUp()


class World(Reporter, Protocol):
    """What a room needs of the server or the `Sim` that it is in."""

    timer: Timer
    scheduler: Scheduler
    flush_interval: float
    stopping: bool  # flush at once for whoever waits, and no longer for timers
    observe_flush: Callable[[float, float], None]  # its lateness and its duration, in seconds

    def new_grid_shift(self, interval: float) -> float: ...
    def new_seed(self, room_name: str) -> int: ...
    def plain_arguments(self, target: str, method: str, args: tuple[Any, ...]) -> list[Any]: ...
    async def call_room(self, request: Request) -> Any: ...


class Host:
    world: World
    _grid: Grid
    _pace: Pace
    _core_type: type[Core] = Core
    _jobs_type: type[Jobs] = Jobs
    _spawns_at_once = True
    meter: Meter | None = None

    def __init__(self, room: Room, name: str) -> None:
        self.opening = OPENING.get()
        on_change = partial(self.post, records.TimerChanged())
        self.jobs = self._jobs_type(name, partial(self._clock_type(room), self.opening.date, self._book, on_change))
        self.clock, self.core = self.jobs.clock, self._core_type(room, self.jobs, self._post_act)
        self.listeners: list[Listener] = []
        self._inbox: deque[tuple[float, Input]] = deque()
        self._unanswered: set[int] = set()  # the seats that have said something since the last flush began
        self._after_flush: list[records.Settle] = []
        self._wants_flush = self._wants_turn = self._pausing = False
        self._busy = True  # with a turn, which looks at those two as it ends; or not open yet

    def _clock_type(self, room: Room) -> Callable[..., SteppedClock]:
        return SteppedClock

    def open(self, world: World, interval: float) -> None:
        self.world = self.jobs.reporter = world
        self.jobs.stopwatch = world.scheduler.stopwatch
        offset = world.new_grid_shift(interval) * 1e6 - self.clock.follow(world.timer)
        self._grid = Grid(world.timer, interval * 1e6, offset, self._ring)
        self._pace = Pace(interval * 1e6, self.core.next_due)
        self._busy = False
        self._book()

    @property
    def has_opened(self) -> bool:
        return self.jobs.reporter is not None

    @property
    def pending(self) -> int:
        """Queued jobs and live timers. Any thread may ask."""
        queued = sum(type(record) is not records.TimerChanged for _, record in self._inbox.copy())
        return queued + self.clock.timer.pending

    @property
    def awaits_flush(self) -> bool:
        return self._wants_flush or self.core.every_beat

    @property
    def queued(self) -> list[Input]:
        return [record for _, record in self._inbox]

    def take_queued(self) -> Input | None:
        """For a replay, which runs no turns."""
        return self._inbox.popleft()[1] if self._inbox else None

    def post(self, record: Input) -> None:
        if type(record) is records.Line and self._wants_flush:  # most records: a short cut
            self._unanswered.add(record[0])
            self._inbox.append((self.clock.present(), record))
            return
        prompt = False
        match record:
            case records.Line() | records.GamePacket() | records.Who() | records.Help():
                self._unanswered.add(record.seat)
            case records.Echo() | records.Settle() | records.Leave() if self._must_wait(record.seat):
                if isinstance(record, records.Settle):
                    self._after_flush.append(record)
                    self._want_flush()
                    return
                if isinstance(record, records.Echo):  # another room may have turned it away
                    record = record._replace(at_once=False)
            case records.Dropped() | records.Returned():
                prompt = not self._must_wait(record.seat)
            case records.Echo():
                record, prompt = record._replace(at_once=True), True
            case records.Admit() | records.Enter() | records.Settle() | records.Leave() | records.Rename():
                prompt = True
            case records.Stop(halt=True):
                if self.jobs.tap is not None:
                    self.jobs.tap.note_halt()
                self.jobs.interrupt(partial(self.core.apply, record))
                record, prompt = _CATCH_UP, True
            case records.Flush():
                self._grid.book(now := self.clock.present(), now)
                record, prompt = _CATCH_UP, True
            case records.Call() | records.Hold() | records.Recall() | records.Stop() | records.CatchUp():
                prompt = True
            case records.Spawn() if self.has_opened and self._spawns_at_once:
                self.world.scheduler.run(self._drain([record]))  # it must neither wait, nor run jobs under its caller
                return
            case records.TimerChanged():  # the clock itself says if that needs a flush
                if self.jobs.tap is not None:
                    self.jobs.tap.note_gap("one of its timers was changed from outside its jobs")
                if self.has_opened and not (self._inbox and self._inbox[-1][1] is record):
                    self._inbox.append((self.clock.present(), record))
                return
        self._inbox.append((self.clock.present(), record))
        if prompt or self.core.state is CLOSED:
            self._want_turn()
        elif not self._wants_flush:
            self._want_flush()

    def push(self, record: records.Push) -> None:
        """The way to the gate from any thread."""
        if len(self._inbox) + self.clock.handed_over >= MAX_QUEUED:
            raise RuntimeError(f"room {self.jobs.room_name} has {MAX_QUEUED} jobs waiting, and takes no more")
        if self.clock.on_own_thread():
            self.core.act(record)
        else:
            self.clock.hand_over(partial(self.post, record))

    def _post_act(self, record: Input) -> None:
        if self.jobs.tap is not None and self.clock.running:
            self.jobs.tap.note_own(record)
        self.post(record)

    def _must_wait(self, seat: int) -> bool:
        return seat in self._unanswered and seat in self.core.stays

    # When turns come

    def _ring(self) -> None:
        if self.world.stopping and not self._wants_flush:  # its timers will run when it is left or closed
            self._grid.clear()
        else:
            self._want_turn()

    def _want_turn(self) -> None:
        self._wants_turn = True
        if not self._busy:
            self._busy = True
            self.world.scheduler.run(self._turn(), self.meter)

    def _want_flush(self) -> None:
        self._wants_flush = True
        self._book()

    def _book(self, since: float | None = None) -> None:
        """Set the alarm for the first flush after `since`, by default the present, that has work."""
        if self._busy:
            return
        now, grid = self.clock.present(), self._grid
        since = now if since is None else since
        if self.core.state is CLOSED or (self.world.stopping and not self._wants_flush):
            grid.clear()
        elif self.world.stopping:
            grid.book(now, now)
        elif self.awaits_flush:
            grid.book(grid.after(since), now)
        else:
            grid.book(grid.after(max(since, self.core.next_due() - 1.0)), now)

    # A turn

    def _turn(self) -> Iterator[None]:
        now, started = self.clock.present(), monotonic()
        lateness = now - self._grid.flush_at
        flushing = lateness > -1.5  # the alarm is only as exact as a microsecond
        for step in (self._run_inbox(now, lateness, flushing), self._drain_output(flushing)):
            try:
                yield from step
            except GeneratorExit:  # dropped with its server
                raise
            except BaseException as error:  # whatever a game has done to our own code, the room must go on
                self.clock.rest()
                self._wants_flush, self._pausing = True, False
                if self.jobs.tap is not None:
                    self.jobs.tap.note_gap(f"a {type(error).__name__} outside its jobs cut a flush short")
                if isinstance(error, FATAL):
                    self._end_turn(now)
                    raise
                self.jobs.report(error)
        if flushing:
            self.world.observe_flush(max(lateness, 0.0) / 1e6, monotonic() - started)
            if self.meter is not None:
                self.meter.flushed(max(lateness, 0.0) / 1e6)
        self._end_turn(now)

    def _run_inbox(self, now: float, lateness: float, flushing: bool) -> Iterator[None]:
        inbox, core, jobs, clock, scheduler = self._inbox, self.core, self.jobs, self.clock, self.world.scheduler
        stopwatch, self._wants_turn = scheduler.stopwatch, False
        if flushing:
            self._grid.clear()
            self._wants_flush = False
            self._unanswered.clear()
        until = self._pace.begin_turn(now)
        inbox.append((until, _FLUSH if flushing else _CATCH_UP))
        if self._after_flush and (flushing or core.state is CLOSED):
            inbox += [(now, record) for record in self._after_flush]
            self._after_flush.clear()
        left = len(inbox)

        clock.wake()
        self._set_clock(now, stalled=lateness > STALL_MICROS)
        while left or jobs.waiting:
            if core.advance(inbox[0][0] if left else until, stopwatch.due):
                left -= 1
                time, record = inbox.popleft()
                if jobs.tap is not None:  # `_apply`, without the call
                    jobs.tap.note_input(time, record)
                core.apply(record)
            if monotonic() > scheduler.deadline:
                yield from self._pause(flushing)
        clock.rest()
        if flushing:
            self._write()

    def _apply(self, time: float, record: Input) -> None:
        if self.jobs.tap is not None:
            self.jobs.tap.note_input(time, record)
        self.core.apply(record)

    def _set_clock(self, now: float, *, stalled: bool) -> None:
        if (start := self.clock.date_step(now)) is not None:
            self._apply(self.clock.time, records.DateStep(start))
        if stalled or self._pace.behind:
            self._apply(now, records.Jump(now))

    def _pause(self, flushing: bool) -> Iterator[None]:
        self.clock.rest()
        if self._pace.pause(self.clock.present()):
            self._write()
            self._pausing = True
            yield from self._drain_output(flushing)
            self._pausing = False
        yield
        self._pace.resume(self.clock.present())
        self.clock.wake()

    def _write(self) -> None:
        self.core.write()
        self._pace.wrote()

    def _drain_output(self, flushed: bool) -> Iterator[None]:
        yield from self._drain(self._take_output(flushed))

    def _take_output(self, flushed: bool) -> list[Output]:
        output, self.core.output = self.core.output, []
        if self.jobs.tap is not None:
            self.jobs.tap.note_output(output, ends_turn=not self._pausing)
        if not flushed:  # a move waits for a flush, so two open rooms can't pass a session to and fro without end
            self._unanswered.update(record.seat for record in output if type(record) is records.Move)
        return output

    def _drain(self, output: list[Output]) -> Iterator[None]:
        for listener in self.listeners.copy() if output else ():
            yield from listener(output)

    def _end_turn(self, began: float) -> None:
        self._busy = False
        self._wants_flush |= self.core.unwritten
        self._pace.end_turn()
        self._wants_turn |= self._pace.behind and not self.world.stopping
        self._book(began)  # after a turn that overran, the next flush is late, and is seen to be
        if self._wants_turn or (self.core.state is CLOSED and (self._inbox or self._after_flush)):
            self._want_turn()


def discard(unsent: Iterable[object]) -> None:
    """So that spawned work which will never start is not reported as never awaited."""
    for record in unsent:
        if isinstance(record, records.Spawn) and asyncio.iscoroutine(record.awaitable):
            record.awaitable.close()
