"""Turns a saved job's function into a name, and back."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from types import FunctionType, MethodType
from typing import Any

from jobserver.rooms._calls import member_method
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

    def copy(self, name: str, value: object) -> Any:
        return plain_copy(name, value)

    def _bound(self, name: str) -> Callable[..., object] | None:
        member = member_method(type(self._room), name)
        return None if member is None else member.__get__(self._room, type(self._room))
