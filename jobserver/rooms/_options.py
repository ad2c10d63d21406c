"""Reads and checks what a game has set on its room: options and hooks. Each error names the attribute."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from jobserver.rooms._session import checked_text
from jobserver.timer import checks

if TYPE_CHECKING:
    from jobserver.rooms._room import Room

MAX_RESUME_SECONDS = 86400

# These are needed before there is a room, so only a class can set them. Other factories get these values.
_CLASS_OPTIONS = {"open_on_join": True, "quick_match": False}


def check_class(cls: type[Room], base: type[Room]) -> None:
    """Check a new subclass against the hooks that `base` defines."""
    for name in vars(base):
        if name.startswith("on_"):
            if not callable(hook := getattr(cls, name)):
                raise TypeError(f"{cls.__name__}.{name} must be a method, as it is a hook, not {hook!r}")
            checks.body(f"{cls.__name__}.{name}", hook)
    for name in _CLASS_OPTIONS:
        if not isinstance(value := getattr(cls, name), bool):
            raise TypeError(f"{cls.__name__}.{name} must be True or False, not {value!r}")


def check_room(room: Room, factory: object) -> None:
    cls = type(room)
    for name in _CLASS_OPTIONS:
        if getattr(room, name) is not getattr(cls, name):
            raise TypeError(f"{cls.__name__} sets {name} on self, which is too late; set it on the class")
        if getattr(room, name) is not _class_option(factory, name):
            raise TypeError(f"{cls.__name__} sets {name}, so give the class or a functools.partial of it")
    for name in ("max_sessions", "max_spectators"):
        if (limit := getattr(room, name)) is not None:
            checks.number(name, limit)
    member_limits(room)
    # A property may need a state that is not loaded yet, so it is checked only when it is used.
    if not isinstance(cls.empty_timeout, property):
        empty_micros(room)
    if not isinstance(cls.help, property):
        help_text(room)


def class_of(factory: object) -> type | None:
    while isinstance(factory, partial):
        factory = factory.func
    return factory if isinstance(factory, type) else None


def opens_on_join(factory: object) -> bool:
    return _class_option(factory, "open_on_join")


def takes_matches(factory: object) -> bool:
    return _class_option(factory, "quick_match")


def may_take_spectators(factory: object) -> bool:
    """As far as its class tells."""
    return getattr(class_of(factory), "max_spectators", None) != 0


def member_limits(room: Room) -> tuple[float, float | None]:
    """Its `max_rate` and its `resume_timeout`."""
    if (rate := checks.number("max_rate", room.max_rate)) < 0:
        raise ValueError(f"max_rate must be at least 0, not {rate:g}")
    timeout = None if room.resume_timeout is None else checks.seconds("resume_timeout", room.resume_timeout)
    if timeout is not None and not 0 <= timeout <= MAX_RESUME_SECONDS:
        raise ValueError(f"resume_timeout must be from 0 to {MAX_RESUME_SECONDS} seconds, not {timeout:g}")
    return rate, timeout


def help_text(room: Room) -> str:
    return checked_text("help", room.help)


def empty_micros(room: Room) -> float:
    if isinstance(timeout := room.empty_timeout, bool):
        raise TypeError(f"empty_timeout must be a number of seconds or a timedelta, not {timeout}")
    return checks.delay("empty_timeout", timeout)


def _class_option(factory: object, name: str) -> bool:
    return getattr(class_of(factory), name, _CLASS_OPTIONS[name])
