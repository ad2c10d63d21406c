"""Gives a recording's records to a new room's core, at their times, and compares what comes out.

It stands where the runner's turns do, and the core and the game are the server's own.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import Context
from itertools import count
from math import inf
from typing import Any, NamedTuple, Protocol

from jobserver.recording._check import Check, Diverged
from jobserver.recording._describe import SeatNames, harmless, timestamp
from jobserver.recording._format import (
    Entry,
    Heading,
    class_name,
    is_message,
    message_record,
    method_named,
    output_entry,
    plain_record,
)
from jobserver.recording._job_limit import JobLimit
from jobserver.recording._reader import Recording, Unreadable
from jobserver.recording._stand_ins import IdleLoop, idle_loop, open_replayed
from jobserver.rooms import CallError, Observer, Room, RoomFactory, RoomRunner, discard, records, saved_class
from jobserver.saved import SavedRunner
from jobserver.timer import Timer

CUT_SHORT = "the file is cut short there"
UNFINISHED = "the room was still open: its server is running or was killed, or --max-record or the disk was full"
BEFORE_ROLLBACKS = (
    "It was recorded by jobserver 0.2.0, where a saved room kept what a failed job had done and didn't try it again, "
    "and where what on_load scheduled counted from the save."
)

_BEFORE_A_TURN = ("jump", "away", "date_step")  # no timer runs ahead of these

STAND_IN = "In a replay, spawned work's {} comes back as a RuntimeError. Catch Exception around task.result()."


class Watcher(Protocol):
    """Times are seconds of the recording."""

    def took(self, seconds: float, entry: Entry, seats: SeatNames) -> None: ...
    def gave(self, seconds: float, entry: Entry, seats: SeatNames) -> None: ...
    def failed(self, seconds: float, error: BaseException) -> None: ...
    def member_changed(self, seat: int, name: str | None) -> None: ...
    def finishing(self, seconds: float, timer: Timer) -> None:
        """The room is closing, or else the replay is over. Its timers are still there."""


class Played(NamedTuple):
    room: Room
    seconds: float
    early_end: str | None = None  # why, if it got neither to `until` nor to the room's close
    at_gap: bool = False
    is_cut_short: bool = False
    difference: Diverged | None = None  # the first

    def tell_early_end(self) -> str:
        how = (
            "the replay stops at {} s, where something could not be recorded"
            if self.at_gap
            else "the recording ends at {} s"
        )
        return harmless(f"{how.format(timestamp(self.seconds))}: {self.early_end}")


def play(
    recording: Recording, kinds: Mapping[str, RoomFactory], watcher: Watcher, until: float | None, *, check: bool
) -> Played:
    """Raises `Unreadable`; and with `check`, `Diverged` at the first difference."""
    heading = recording.heading
    _check_kind(heading, kinds)
    with idle_loop() as loop:
        with _blaming_the_code():
            playback = _Playback(heading, kinds, watcher, loop, check)
        with _blaming_the_code(Diverged, Unreadable, OSError):  # the last is from reading or printing
            return playback.run(recording, inf if until is None else heading.began + until * 1e6 + 0.5)


@contextmanager
def _blaming_the_code(*except_for: type[Exception]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a job's errors don't get here
        if isinstance(error, except_for) or is_debuggers_quit(error):
            raise
        cause = harmless(f"{type(error).__name__}: {error}")
        raise Unreadable(f"the recording doesn't fit this code: {cause}") from error


class _ActTimes(Observer):
    """When each output was made. That of jobs which share a transaction is only seen once it is kept."""

    def __init__(self, runner: RoomRunner) -> None:
        self._clock = runner.clock
        self.times: dict[int, tuple[float, records.Act]] = {}  # by id

    def note_act(self, record: records.Act) -> None:
        self.times[id(record)] = self._clock.time, record


class _Playback:
    def __init__(
        self, heading: Heading, kinds: Mapping[str, RoomFactory], watcher: Watcher, loop: IdleLoop, check: bool
    ) -> None:
        self._began, self._watcher, self._seats = heading.began, watcher, SeatNames(watcher.member_changed)
        self._check, self._stops_at_a_difference = Check(self._seats, heading.began), check
        self._runner = open_replayed(heading, kinds, self._note_error)
        self._acts = self._runner.jobs.observer = _ActTimes(self._runner)
        self._inputs = _Inputs(self._runner, loop)
        self._limit = JobLimit(self._runner, heading.began, heading.flush_interval)
        self._core, self._room = self._runner.core, self._runner.core.room
        self._core.before_shut, self._check.last_input = self._finishing, self._seconds
        if (given := class_name(type(self._room))) != heading.class_name:
            self._check.notes.append(f"It was recorded with {heading.class_name}, and is replayed with {given}.")
        if heading.saved_kinds is not None and not heading.process:
            self._check.notes.append(BEFORE_ROLLBACKS)

    def run(self, recording: Recording, until: float) -> Played:
        try:
            played = self._run_turns(recording, until)
        finally:
            discard([*self._runner.queued, *self._core.output])
        if not self._core.closed:
            self._finishing()
        return played._replace(difference=self._check.first)

    @property
    def _seconds(self) -> float:
        return self._seconds_at(self._runner.clock.time)

    def _seconds_at(self, time: float) -> float:
        return round(time - self._began) / 1e6

    def _finishing(self) -> None:
        self._watcher.finishing(self._seconds, self._runner.clock.timer)

    def _run_turns(self, recording: Recording, until: float) -> Played:
        for turn in recording.turns():
            self._check.begin_turn(turn)
            self._take_output()  # what its opening gave
            for time, *entry in turn.inputs:
                if time > until:
                    self._core.apply(records.Jump(until)) if entry[0] == "jump" else self._advance(until)
                    return Played(self._room, self._seconds)
                if entry[0] in ("gap", "end"):
                    if time > self._runner.clock.time:
                        self._advance(time)
                    return Played(self._room, self._seconds, entry[1], at_gap=entry[0] == "gap")
                if entry[0] != "pause":
                    self._step(time, entry)
                elif isinstance(self._runner, SavedRunner):
                    self._runner.jobs.recorded_ends.add(entry[1])
            self._check.end_turn(self._seconds)
            self._stop_if_different()
            if isinstance(self._runner, SavedRunner):
                self._runner.core.rows = []
        if recording.is_cut_short:
            return Played(self._room, self._seconds, CUT_SHORT, is_cut_short=True)
        return Played(self._room, self._seconds, None if self._core.closed else UNFINISHED)

    def _step(self, time: float, entry: Entry) -> None:
        if entry[0] not in _BEFORE_A_TURN:
            self._advance(time)
        self._check.last_input = max(self._seconds, round(time - self._began) / 1e6)
        try:
            record = self._inputs.record(entry)
        except _NotAwaited as missed:
            self._check.differ(self._seconds, f"{missed}", None)
            self._stop_if_different()
            return
        if entry[0] == "jump":
            self._core.apply(record)  # first, so that it is shown at the time that it jumps to
        self._watcher.took(self._seconds, entry, self._seats)
        self._seats.note_input(record)
        self._limit.note_input(record)
        self._core.apply(record)
        self._take_output()
        while self._runner.jobs.waiting:
            self._core.advance(time, -inf)
            self._take_output()

    def _advance(self, time: float) -> None:
        """With a deadline that has passed, the core runs one job at a time, so each output has its own job's time."""
        while not self._core.advance(time, -inf):
            self._take_output()
            self._limit.note_job(time)

    def _take_output(self) -> None:
        self._stop_if_different()
        if self._runner.jobs.may_undo:
            return
        output, self._core.output = self._core.output, []
        times, self._acts.times = self._acts.times, {}
        for record in output:  # first, so that no coroutine is left unclosed by a difference
            if type(record) is records.Spawn:
                self._inputs.note_spawn(record)
        for record in output:
            if entry := output_entry(record):
                seconds = self._seconds_at(times[id(record)][0]) if id(record) in times else self._seconds
                self._check.gave(seconds, entry)
                self._stop_if_different()
                self._watcher.gave(seconds, entry, self._seats)
            self._seats.note_output(record)

    def _stop_if_different(self) -> None:
        if self._stops_at_a_difference and self._check.first is not None:
            raise self._check.first

    def _note_error(self, error: BaseException) -> None:
        if is_debuggers_quit(error):
            raise error
        self._watcher.failed(self._seconds, error)
        self._check.failed(self._seconds, error)


def _check_kind(heading: Heading, kinds: Mapping[str, RoomFactory]) -> None:
    title = harmless(f"this is a recording of {heading.class_name}, of the kind {heading.kind}")
    if heading.kind not in kinds:
        raise Unreadable(f"{title}, and the kinds given are: {', '.join(kinds)}")
    if (was_saved := heading.saved_kinds is not None) != (saved_class(kinds[heading.kind]) is not None):
        raise Unreadable(f"{title}, which {'is' if was_saved else 'is not'} a SavedRoom, unlike the room given")


def is_debuggers_quit(error: BaseException) -> bool:
    """What `q` raises in pdb, and in pytest's."""
    return (type(error).__module__, type(error).__name__) in (("bdb", "BdbQuit"), ("_pytest.outcomes", "Exit"))


class _NotAwaited(Exception):
    """The entry answers something that the recorded room did, and this one has not."""


class _Inputs:
    """Turns a recording's input entries back into records, for the room that is being replayed."""

    def __init__(self, runner: RoomRunner, loop: IdleLoop) -> None:
        self._runner, self._loop = runner, loop
        self._spawn_numbers = count()
        self._spawns: dict[int, records.Spawn] = {}

    def note_spawn(self, spawn: records.Spawn) -> None:
        """The work is dropped, and its `then` waits for the recorded end."""
        discard([spawn])
        number = next(self._spawn_numbers)
        if spawn.then is not None:
            self._spawns[number] = spawn

    def record(self, entry: Entry) -> records.Input:
        if plain := plain_record(entry):
            return plain
        if is_message(entry):
            return message_record(entry)
        match entry:
            case ["own"]:
                if (queued := self._runner.take_queued()) is None:
                    raise _NotAwaited("the room's __init__, or a job, has queued something")
                return queued
            case ["push", name, args, is_awaited]:
                return records.Push(self._method(name), tuple(args), Future() if is_awaited else None)
            case ["spawn", name]:
                return self._new_spawn(name)
        tag, which, *outcome = entry
        spawn = self._new_spawn(which) if isinstance(which, str) else self._spawns.pop(which, None)
        if spawn is None:
            raise _NotAwaited("spawned work comes back to its `then`")
        if isinstance(kept := spawn.awaitable, asyncio.Future) and kept.get_loop() is self._loop and not kept.done():
            _finish(kept, tag, outcome)  # the game made this task itself, and may ask it for the result
        task: Any = self._loop.create_future()
        _finish(task, tag, outcome)
        return records.SpawnDone(spawn, task)

    def _new_spawn(self, then: str | None) -> records.Spawn:
        return records.Spawn(self._loop.create_future(), None if then is None else self._method(then), Context())

    def _method(self, name: str) -> Callable[..., object]:
        if (method := method_named(self._runner.core.room, name)) is None:
            raise _NotAwaited(f"the room runs its public method {name}")
        return method


def _finish(work: asyncio.Future[Any], tag: str, outcome: list[Any]) -> None:
    match tag, outcome:
        case "work_returned", [result]:
            work.set_result(result)
        case "work_raised", [None, text]:
            type_name, _, message = text.partition(": ")
            stand_in = RuntimeError(message)
            stand_in.add_note(STAND_IN.format(type_name))
            work.set_exception(stand_in)
        case "work_raised", [code, text]:
            work.set_exception(CallError(code, text))
        case _:
            asyncio.Future.cancel(work)  # a gather's own `cancel` would wait for the loop
