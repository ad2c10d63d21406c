"""Observes a room, and hands one frame to the writer for each turn. Whatever goes wrong ends only the recording."""

from __future__ import annotations

from asyncio import Task
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import Any

from jobserver._log import LimitedLog, describe
from jobserver.recording._format import (
    PLAIN_INPUTS,
    Entry,
    Heading,
    class_name,
    message_entry,
    name_of,
    output_entry,
    plain_entry,
)
from jobserver.recording._writer import RecordingFile, RecordingWriter, file_name
from jobserver.rooms import CallError, Observer, RoomRunner, records
from jobserver.saved import SavedRunner, raise_error
from jobserver.timer import to_utc
from jobserver.wire import pack, plain_copy

TOO_SLOW = "over 64 MiB was waiting for the disk"
HALTED = "the room was stopped, as its save failed or its node had lost it"


class Recorders:
    """Gives each room that opens a recorder."""

    def __init__(self, writer: RecordingWriter, flush_interval: float, saved_kinds: list[str]) -> None:
        self._writer, self._flush_interval, self._saved_kinds = writer, float(flush_interval), saved_kinds
        self._log = LimitedLog()

    def begin(self, kind: str, runner: RoomRunner) -> None:
        if runner.core.is_lobby:
            return
        date, seed = runner.opening.date, runner.opening.seed
        assert date is not None and seed is not None
        file = RecordingFile(file_name(f"{kind}-{runner.jobs.room_name}", date))
        heading = pack(self._heading(kind, runner, to_utc(date), seed)._asdict())
        if self._writer.has_room(len(heading)):
            self._writer.add(file, heading)
            runner.jobs.observer = Recorder(runner, self._writer, file, self._log)
        else:
            self._log("error", "a room is not recorded", room=runner.jobs.full_name, cause=TOO_SLOW)

    def _heading(self, kind: str, runner: RoomRunner, date: int, seed: int) -> Heading:
        title = kind, runner.jobs.room_name, class_name(type(runner.core.room))
        heading = Heading(
            *title, seed, date, runner.clock.start, 0.0, self._flush_interval, runner.core.matching.applies
        )._replace(options=runner.opening.options)
        if not isinstance(runner, SavedRunner):
            return heading
        origin = runner.origin
        return heading._replace(
            began=0.0 if origin.save is None else runner.clock.present(),
            saved_kinds=self._saved_kinds,
            save=origin.save,
            max_state=origin.max_bytes,
            start_date=origin.start_date,
            missed_since=origin.missed_since,
            members_may_return=origin.members_may_return,
            process=origin.process,
        )


class Recorder(Observer):
    """It is the room's `Observer`, until it ends."""

    def __init__(self, runner: RoomRunner, writer: RecordingWriter, file: RecordingFile, log: LimitedLog) -> None:
        self._runner, self._writer, self._file, self._log = runner, writer, file, log
        self._inputs: list[Entry] = []
        self._outputs: list[Entry] = []
        self._own = deque(runner.queued) or None  # most rooms never have any
        self._spawn_numbers = count()
        self._spawns: dict[int, tuple[int, records.Spawn]] = {}  # by id, while their `then` is to come
        self._times: dict[int, tuple[float, records.Act]] = {}  # by id, for those that were not at an input's time
        self._input_time, self._has_failed = 0.0, False

    def note_input(self, time: float, record: records.Input) -> None:
        self._input_time = time
        try:
            if entry := self._entry(record):
                self._inputs.append([time, *entry])
        except Exception as error:
            self._end(time, "gap", f"{error}")

    def note_own(self, record: records.Input) -> None:
        self._own = self._own or deque()
        self._own.append(record)

    def note_act(self, record: records.Act) -> None:
        if (time := self._runner.clock.time) != self._input_time:
            self._times[id(record)] = time, record

    def note_failure(self) -> None:
        if not self._has_failed:
            self._has_failed = True
            self._outputs.append(["failure"])

    def note_pause(self, jobs: int) -> None:
        self._inputs.append([self._input_time, "pause", jobs])

    def note_output(self, output: list[records.Output], *, ends_turn: bool) -> None:
        try:
            self._add_output(output)
            if ends_turn:
                self._write_turn()
        except Exception as error:
            self._inputs, self._outputs = [], []
            self._end(0.0, "gap", f"{error}")

    def note_gap(self, cause: str) -> None:
        self._end(self._runner.clock.time, "gap", cause)

    def note_halt(self) -> None:
        self._end(0.0, "end", HALTED)

    def _add_output(self, output: list[records.Output]) -> None:
        add, times, last = self._outputs.append, self._times, None
        for record in output:
            if times and (timed := times.get(id(record))) and timed[0] != last and output_entry(record):
                add(["at", last := timed[0]])
            if entry := output_entry(record):
                add(entry)
                if type(record) is records.Spawn:
                    number = next(self._spawn_numbers)
                    if record.then is not None:
                        self._spawns[id(record)] = number, record
        times.clear()

    def _write_turn(self) -> None:
        turn, closed = pack([self._inputs, self._outputs]), self._runner.core.closed
        self._inputs, self._outputs, self._has_failed = [], [], False
        if self._file.failed:
            self._runner.jobs.observer = None
        elif not self._writer.has_room(len(turn)):
            self._end(0.0, "end", TOO_SLOW)
        else:
            self._writer.add(self._file, turn, last=closed)
            if closed:
                self._runner.jobs.observer = None

    def _end(self, time: float, tag: str, cause: str) -> None:
        self._runner.jobs.observer, last = None, [time, tag, cause]
        try:
            self._add_output(self._runner.core.output)
            turn = pack([[*self._inputs, last], self._outputs])
        except Exception:
            turn = b""
        if not (turn and self._writer.has_room(len(turn))):
            turn = pack([[[0.0, tag, cause]], []])
        self._writer.add(self._file, turn, last=True)
        self._log("warning", "a recording has stopped", file=self._file.name, reason=tag, cause=cause)

    # Entries. These raise `TypeError` for what can't be recorded.

    def _entry(self, record: records.Input) -> Entry | None:
        if self._own and self._own[0] is record:
            self._own.popleft()
            return ["own"]
        if record.tag in PLAIN_INPUTS:
            return plain_entry(record)
        match record:
            case records.Send() | records.Broadcast():
                return message_entry(record)
            case records.Push(fn, args, result) if result is None or not result.cancelled():
                name = self._name(fn, "was pushed from outside the room")
                return ["push", name, plain_copy(f"the arguments pushed to {name}", list(args)), result is not None]
            case records.Spawn(then=then):
                return ["spawn", then and self._name_then(then)]
            case records.SpawnDone(spawn, task):
                return self._work_entry(spawn, task)
        return None

    def _work_entry(self, spawn: records.Spawn, task: Task[Any]) -> Entry:
        numbered = self._spawns.pop(id(spawn), None)
        which = numbered[0] if numbered else self._name_then(spawn.then)
        if task.cancelled():
            return ["work_cancelled", which]
        # Not `exception()`, after which asyncio would no longer log an error that `then` ignores.
        if isinstance(error := task._exception, CallError):
            return ["work_raised", which, error.code, error.text]
        if error is not None:
            return ["work_raised", which, None, f"{type(error).__name__}: {error}"]
        result = None if spawn.then is raise_error else task.result()
        return ["work_returned", which, plain_copy(f"the result for {describe(spawn.then)['function']}", result)]

    def _name_then(self, then: Callable[..., object] | None) -> str:
        return self._name(then, "is the `then` of work that was spawned from outside the room's jobs")

    def _name(self, fn: object, what: str) -> str:
        if (name := name_of(self._runner.core.room, fn)) is None:
            raise TypeError(f"{describe(fn)['function']} {what}, and is not one of its public methods")
        return name
