"""Turns a saved job's function into a name, and back, and sees that stored arguments still fit it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from types import FunctionType, MethodType
from typing import Any

from jobserver.rooms import calls
from jobserver.timer import checks
from jobserver.wire import plain_copy


class Methods:
    def __init__(self, room: object) -> None:
        self._room = room
        self._names: dict[object, str] = {}
        self.ready = False

    def name_of(self, fn: object) -> str | None:
        if not isinstance(fn, MethodType | FunctionType):
            return None
        if fn not in self._names:
            # Its own name is not the attribute's if it is mangled, or if a decorator has replaced it.
            names = chain([getattr(fn, "__name__", "")], *map(vars, type(self._room).__mro__))
            if (name := next((name for name in names if self._bound(name) == fn), None)) is None:
                return None
            self._names[fn] = name
        return self._names[fn]

    def method(self, name: str) -> Callable[..., object] | None:
        if self.name_of(method := self._bound(name)) is None:
            return None
        checks.body(f"{type(self._room).__name__}.{name}", method)
        return method

    def check_fit(self, name: str, count: int) -> None:
        _check_fit(type(self._room), name, count)

    def copy(self, name: str, value: object) -> Any:
        return plain_copy(name, value)

    def _bound(self, name: str) -> Callable[..., object] | None:
        return calls.bound(calls.member_method(type(self._room), name), self._room)


def check_post(cls: type, name: str, count: int) -> None:
    """Raises unless rooms of this class can run such a post."""
    if calls.public_method(cls, name) is None:
        raise calls.no_such_method(cls, name)
    _check_fit(cls, name, count)


def _check_fit(cls: type, name: str, count: int) -> None:
    member = calls.member_method(cls, name)
    if isinstance(member, FunctionType) and (complaint := _misfit(member, count)):
        raise TypeError(f"{cls.__name__}.{name} can't take {count} argument{'s' * (count != 1)} ({complaint})")


@lru_cache(4096)
def _misfit(method: FunctionType, count: int) -> str | None:
    try:
        inspect.signature(method, follow_wrapped=False).bind("self", *range(count))
    except TypeError as error:
        return f"{error}"
    return None
