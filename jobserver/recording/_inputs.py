"""Turns a recording's input entries back into records, for the room that is being replayed."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import Context
from itertools import count
from typing import Any

from jobserver.recording._format import Entry, is_message, message_record, method_named, plain_record
from jobserver.recording._stand_ins import IdleLoop
from jobserver.rooms import CallError, RoomRunner, discard, records

STAND_IN = "In a replay, spawned work's {} comes back as a RuntimeError. Catch Exception around task.result()."


class NotAwaited(Exception):
    """The entry answers something that the recorded room did, and this one has not."""


class Inputs:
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
                    raise NotAwaited("the room's __init__, or a job, has queued something")
                return queued
            case ["push", name, args, is_awaited]:
                return records.Push(self._method(name), tuple(args), Future() if is_awaited else None)
            case ["spawn", name]:
                return self._new_spawn(name)
        tag, which, *outcome = entry
        spawn = self._new_spawn(which) if isinstance(which, str) else self._spawns.pop(which, None)
        if spawn is None:
            raise NotAwaited("spawned work comes back to its `then`")
        if isinstance(kept := spawn.awaitable, asyncio.Future) and kept.get_loop() is self._loop and not kept.done():
            _finish(kept, tag, outcome)  # the game made this task itself, and may ask it for the result
        task: Any = self._loop.create_future()
        _finish(task, tag, outcome)
        return records.SpawnDone(spawn, task)

    def _new_spawn(self, then: str | None) -> records.Spawn:
        return records.Spawn(self._loop.create_future(), None if then is None else self._method(then), Context())

    def _method(self, name: str) -> Callable[..., object]:
        if (method := method_named(self._runner.core.room, name)) is None:
            raise NotAwaited(f"the room runs its public method {name}")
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
