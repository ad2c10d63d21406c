"""Turns a saved job's function into a name, and back. It is the `Owner` of a saved room's timer."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from itertools import chain
from types import FunctionType, MethodType
from typing import Any

from jobserver.rooms import CallError, calls
from jobserver.saved._values import arguments_of, to_plain
from jobserver.timer import checks


class Methods:
    def __init__(self, room: object) -> None:
        self._room, self._cls = room, type(room)
        self._names: dict[object, str] = {}
        self.ready = self.reuses_repeats = False

    def name_of(self, fn: object) -> str | None:
        if not isinstance(fn, MethodType | FunctionType):
            return None
        if fn not in self._names:
            # Its own name is not the attribute's if it is mangled, or if a decorator has replaced it.
            names = chain([getattr(fn, "__name__", "")], *map(vars, self._cls.__mro__))
            if (name := next((name for name in names if self.find(name) == fn), None)) is None:
                return None
            self._names[fn] = name
        return self._names[fn]

    def find(self, name: str) -> Callable[..., Any] | None:
        return calls.bound(calls.member_method(self._cls, name), self._room)

    def method(self, name: str) -> Callable[..., object] | None:
        """One that can be a job."""
        if self.name_of(method := self.find(name)) is None:
            return None
        checks.body(f"{self._cls.__name__}.{name}", method)
        return method

    def check_stored(self, name: str, stored: list[Any]) -> None:
        load_stored(self._cls, name, stored)

    def store_arguments(self, name: str, args: tuple[Any, ...]) -> list[Any]:
        return arguments_of(self._cls, name).store(args)

    def job_arguments(self, name: str, stored: list[Any]) -> list[Any]:
        """As they are stored if they no longer fit, so that `on_migrate` can read them."""
        try:
            return load_stored(self._cls, name, stored)
        except (AttributeError, TypeError):
            return calls.copy_arguments(stored)

    def store_key(self, key: Hashable) -> Hashable:
        stored: Hashable = to_plain(self._cls, "key", key)
        return stored


def load_stored(cls: type, name: str, stored: list[Any]) -> list[Any]:
    """Arguments that fitted when they were stored. A misfit now is the new code's fault, so it is no `CallError`."""
    if calls.member_method(cls, name) is None:
        raise AttributeError(f"{cls.__name__} has no method {name!r}")
    try:
        return arguments_of(cls, name).load(stored)
    except CallError as error:
        raise TypeError(error.text) from None
