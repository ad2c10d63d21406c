"""The marks that make a method a view or an action, and a room class's list of those."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cached_property
from types import FunctionType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

from jobserver.rooms import _annotations
from jobserver.timer import checks

if TYPE_CHECKING:
    from jobserver.rooms._parameters import Parameters
    from jobserver.rooms._to_json import Serializer

F = TypeVar("F", bound=Callable[..., Any])

LIBRARY = ("jobserver.rooms.", "jobserver.saved.")  # the modules of the classes that games subclass

# A line such as `/who` never reaches an action. `/view` is answered by the rooms that have views.
COMMANDS = frozenset("encoding help join leave login match name ping quit resume rooms view who whoami".split())  # noqa: SIM905


def shared_view(method: F) -> F:
    """Mark a method whose result every member's client holds, under the method's name, and up to date."""
    return cast(F, SharedView(method))


def private_view(method: F) -> F:
    """Like `shared_view`, for a method that takes a session. Only that session's client gets the result."""
    return cast(F, PrivateView(method))


def action(method: F) -> F:
    """Mark a method that clients may call. It takes the session, and then arguments that fit its annotations."""
    return cast(F, Action(method))


class Marked:
    """It is not callable itself, so `call_room` and `post` don't take it for a method."""

    title: str
    first_parameters: tuple[str, ...]
    _owner: type | None = None

    def __init__(self, function: Callable[..., Any]) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"{self.title} must be a plain method with one mark, not {type(function).__name__}")
        checks.body(function.__qualname__, function)
        self.function, self.name, self.__doc__ = function, function.__name__, function.__doc__
        try:
            self._check_signature(_annotations.signature(function))
        except TypeError:
            usage = f"def {self.name}({', '.join(self.first_parameters)})"
            raise TypeError(f"{function.__qualname__} is {self.title}, so begin it as in {usage}") from None

    def _check_signature(self, signature: inspect.Signature) -> None:
        signature.bind(*self.first_parameters)

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self._owner = name, owner

    def __get__(self, room: object, owner: type | None = None) -> Any:
        return self.function.__get__(room, owner)

    def __set__(self, room: object, value: object) -> NoReturn:
        raise AttributeError(f"{type(room).__name__}.{self.name} is {self.title}, so give this attribute another name")

    @cached_property
    def serializer(self) -> Serializer:
        from jobserver.rooms._to_json import Serializer  # and so pydantic, which is slow to import

        return Serializer(_annotations.annotation_of(self.function, "return", self._owner))


class SharedView(Marked):
    title, first_parameters = "a shared view", ("self",)


class PrivateView(Marked):
    title, first_parameters = "a private view", ("self", "session")


class Action(Marked):
    title, first_parameters = "an action", ("self", "session")

    def _check_signature(self, signature: inspect.Signature) -> None:
        signature.bind_partial(*self.first_parameters)

    @cached_property
    def parameters(self) -> Parameters:
        from jobserver.rooms._parameters import Parameters

        return Parameters(self.function, self._owner)


class Interface:
    """All that clients may see of a room's class, and do to it."""

    def __init__(self, cls: type) -> None:
        members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
        marked = {name: member for name, member in members.items() if isinstance(member, Marked)}
        self.shared = [each for each in marked.values() if isinstance(each, SharedView)]
        self.private = [each for each in marked.values() if isinstance(each, PrivateView)]
        self.actions = {name: each for name, each in marked.items() if isinstance(each, Action)}
        for name, member in marked.items():
            _check_name(cls, name, member)
        for base in cls.__mro__[1:]:
            for name, inherited in vars(base).items():
                if isinstance(inherited, Marked) and name not in marked and members[name] is not None:
                    cause = f"{cls.__name__}.{name} overrides {inherited.title}"
                    raise TypeError(f"{cause}, so mark it too; to remove that, write {name} = None")

    @property
    def has_views(self) -> bool:
        return bool(self.shared or self.private)

    def prepare(self) -> None:
        """Read the annotations, whose names may not have been defined when the class was. Raises `TypeError`."""
        for view in (*self.shared, *self.private):
            _ = view.serializer
        for each in self.actions.values():
            _ = each.serializer, each.parameters


def _check_name(cls: type, name: str, member: Marked) -> None:
    ours = [vars(base)[name] for base in cls.__mro__ if base.__module__.startswith(LIBRARY) and name in vars(base)]
    if ours and (name.startswith("on_") or not isinstance(ours[0], FunctionType)):  # a game of poker needs `call`
        raise TypeError(f"{cls.__name__}.{name} can't be {member.title}, as every room has a {name}; rename it")
    if isinstance(member, Action) and (name.lower() in COMMANDS or name.lower().startswith("sys")):
        raise TypeError(f"{cls.__name__}.{name} can't be an action, as /{name} is the server's command; rename it")
