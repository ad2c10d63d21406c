"""What `call_room` may reach, and how it fails."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partialmethod
from typing import Any, NamedTuple

from jobserver.rooms._jobs import Jobs
from jobserver.rooms._session import checked_text
from jobserver.wire import plain_copy

FIRST_HOOKS = ("on_admit", "on_join", "on_message", "on_packet", "on_leave", "on_flush", "on_close")
_UNREACHABLE = {*FIRST_HOOKS, "on_name_changed", "on_connection_lost", "on_connection_restored"}


class CallError(Exception):
    """Why a `call_room` failed. A called method may raise one, and its caller gets the same `code` and `text`.

    The server's own codes are "failed", "no_room" and "unavailable".
    """

    def __init__(self, code: str, text: str = "") -> None:
        super().__init__(checked_text("code", code), checked_text("text", text))
        self.code, self.text = code, text

    def __str__(self) -> str:
        return f"{self.code}: {self.text}" if self.text else f"{self.code}"


class Request(NamedTuple):
    target: str
    method: str
    args: list[Any]
    create: bool


class Ending(NamedTuple):
    """A call's result or, if there is a `code`, its `CallError`."""

    value: Any = None
    code: str | None = None
    text: str = ""

    @classmethod
    def of_failure(cls, error: BaseException) -> Ending:
        return cls(code="failed", text=f"{type(error).__name__}: {error}")

    def result(self) -> Any:
        if self.code is not None:
            raise CallError(self.code, self.text)
        return self.value


def checked_request(target: str, method: str, args: tuple[Any, ...], create: bool) -> Request:
    if callable(method):
        raise TypeError(f"method must be the method's name, as in {getattr(method, '__name__', 'upgrade')!r}")
    copies = [plain_copy(f"args[{at}]", arg) for at, arg in enumerate(args)]
    return Request(checked_text("target", target), checked_text("method", method), copies, bool(create))


def find_method(room: object, name: str) -> Callable[..., object] | None:
    """A public method that one of the game's own classes defines."""
    owner = next((cls for cls in type(room).__mro__ if name in vars(cls)), None)
    if owner is None or owner.__module__.startswith("jobserver.rooms.") or name[:1] == "_" or name in _UNREACHABLE:
        return None
    member: Any = vars(owner)[name]
    is_method = isinstance(member, classmethod | partialmethod) or (callable(member) and not inspect.isclass(member))
    return member.__get__(room, type(room)) if is_method and hasattr(member, "__get__") else None


def no_such_method(room: object, name: str) -> Ending:
    return Ending.of_failure(
        AttributeError(f"{type(room).__name__} defines no public method {name!r} that is not a hook")
    )


def run_method(jobs: Jobs, method: Callable[..., object], args: list[Any]) -> Ending:
    # A second copy, so that the method can't change the record that it was called by.
    value, error = jobs.call(method, tuple(plain_copy("an argument", arg) for arg in args))
    if error is None:
        try:
            return Ending(plain_copy("the result", value))
        except TypeError as not_plain:
            error = not_plain
    if isinstance(error, CallError):
        return Ending(code=error.code, text=error.text)
    jobs.report(error, method)
    return Ending.of_failure(error)
