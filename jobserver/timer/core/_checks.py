"""Argument checks. A bad argument fails at the call, and the message names it."""

from __future__ import annotations

import inspect
from datetime import datetime, timedelta
from numbers import Real
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, TypeAlias

Seconds: TypeAlias = float | timedelta

MIN_INTERVAL = 0.001

NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_USE_SPAWN = "start async work with room.spawn(awaitable, then=...), or use a JobTimer"


def number(name: str, value: object, what: str = "a number") -> float:
    if not isinstance(value, (float, int, Real)):
        raise TypeError(f"{name} must be {what}, not {type(value).__name__}")
    if value != value:
        raise ValueError(f"{name} must not be NaN")
    return float(value)


def seconds(name: str, value: object) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return number(name, value, "a number of seconds or a timedelta")


def delay(name: str, value: Any) -> float:
    """In microseconds."""
    if isinstance(value, (float, int)) and (span := float(value)) > 0.0:
        return span * 1e6
    return max(seconds(name, value), 0.0) * 1e6


def interval(name: str, value: object) -> float:
    span = seconds(name, value)
    if span < MIN_INTERVAL:
        raise ValueError(f"{name} must be at least {MIN_INTERVAL} seconds, not {span}")
    return span


def count(name: str, value: object) -> int:
    if not isinstance(value, int):
        raise TypeError(f"{name} must be a whole number, not {type(value).__name__}")
    if value < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
    return value


def aware(name: str, value: object) -> datetime:
    if not isinstance(value, datetime):
        raise TypeError(f"{name} must be a datetime, not {type(value).__name__}")
    if value.utcoffset() is None:
        raise ValueError(f"{name} is naive, and must have a time zone, as in tzinfo=ZoneInfo('Asia/Seoul') or UTC")
    return value


def function(name: str, value: Any, allow_async: bool = False) -> None:
    # `inspect` costs more than the rest of scheduling, so what is plainly plain passes first.
    target = value.__func__ if type(value) is MethodType else value
    if type(target) is FunctionType and not target.__code__.co_flags & NOT_PLAIN:
        return
    if type(target) is BuiltinFunctionType:
        return
    if not callable(value):
        hint = "give a generator to timer.script()" if inspect.isgenerator(value) else "pass it without calling it"
        raise TypeError(f"{name} must be callable, not {type(value).__name__}; {hint}")
    body(name, value, allow_async)


def body(name: str, value: object, allow_async: bool = False) -> None:
    """Refuse a function that a call wouldn't run."""
    if inspect.isgeneratorfunction(value) or inspect.isasyncgenfunction(value):
        raise _yield_refused(name, is_async=inspect.isasyncgenfunction(value))
    if not allow_async and inspect.iscoroutinefunction(value):
        raise _async_refused(name)


def plain_result(name: str, result: object) -> None:
    """Catch an `async def` or a `yield` that hid behind a lambda."""
    if inspect.iscoroutine(result):
        result.close()
        raise _async_refused(name)
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise _yield_refused(f"{result.__qualname__}, which {name} returned,", is_async=inspect.isasyncgen(result))


def _async_refused(name: str) -> TypeError:
    return TypeError(f"{name} must be a plain def here, not an async def; {_USE_SPAWN}")


def _yield_refused(name: str, *, is_async: bool) -> TypeError:
    return TypeError(
        f"{name} has a yield, so calling it runs nothing; to step a plain def that yields seconds, "
        "call it and give it to script, as in timer.script(patrol())" + (f". Or {_USE_SPAWN}" if is_async else "")
    )
