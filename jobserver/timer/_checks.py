"""Argument checks. A bad argument fails at the call, and the message names it."""

from __future__ import annotations

import inspect
from datetime import timedelta
from numbers import Real
from typing import TypeAlias

Seconds: TypeAlias = float | timedelta

MIN_INTERVAL = 0.001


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


def delay(name: str, value: object) -> float:
    return max(seconds(name, value), 0.0)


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


def function(name: str, value: object, *, allow_async: bool) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be callable, not {type(value).__name__}; pass it without calling it")
    if not allow_async and inspect.iscoroutinefunction(value):
        raise async_refused(name)


def async_refused(name: str) -> TypeError:
    return TypeError(
        f"{name} must be a plain def here, not an async def; "
        "start async work with room.spawn(awaitable, then=...), or use a JobTimer"
    )


def plain_result(name: str, result: object) -> None:
    """Catch an `async def` that hid behind a lambda."""
    if inspect.iscoroutine(result):
        result.close()
        raise async_refused(name)
