"""Turns what a game shows its clients into a tree, as `wire/_patch.py` defines that. pydantic does the writing."""

from __future__ import annotations

import dataclasses
import inspect
import marshal
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NoReturn, get_type_hints

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter

from jobserver.timer import Job, Timer, countdown
from jobserver.wire import COUNTDOWN_MARK, MAX_DEPTH, UNSENDABLE_MARK, Unsendable

_ATOMS = frozenset({type(None), bool, int, float, str})
_CONFIG = ConfigDict(arbitrary_types_allowed=True, ser_json_inf_nan="constants")


def annotation_of(function: Callable[..., object], name: str) -> Any:
    """One at a time, as a method's other annotations may be of names that only a type checker sees."""
    function = inspect.unwrap(function)
    annotated = SimpleNamespace(__annotations__={name: function.__annotations__.get(name, Any)})
    try:
        return get_type_hints(annotated, function.__globals__, include_extras=True)[name]
    except NameError as error:
        raise unusable_annotation(function, error) from None


def unusable_annotation(function: Callable[..., object], error: Exception) -> TypeError:
    return TypeError(f"an annotation of {function.__qualname__} can't be used: {f'{error}'.splitlines()[0]}")


class Serializer:
    def __init__(self, annotation: Any = Any) -> None:
        # In a tuple, as pydantic takes no configuration for a dataclass itself.
        adapter = TypeAdapter(tuple[annotation], config=_CONFIG)
        adapter.rebuild()
        self._dump = partial(adapter.dump_python, mode="json", warnings="error")

    @classmethod
    def of_result(cls, function: Callable[..., object]) -> Serializer:
        try:
            return cls(annotation_of(function, "return"))
        except (NameError, PydanticUserError) as error:
            raise unusable_annotation(function, error) from None

    def tree(self, value: object, timer: Timer) -> Any:
        """`timer` is the room's. Raises `Unsendable`, though most faults are only marked, and found when written."""
        hidden = {} if _has_no_objects(value) else _hidden(value, MAX_DEPTH)
        try:
            return self._dump((value,), exclude={0: hidden} if hidden else None, fallback=partial(_other, timer))[0]
        except (AttributeError, ValueError) as error:
            _hidden(value, MAX_DEPTH)  # which finds the path if it contains itself
            raise Unsendable(f"can't be written as its annotations say: {error}") from None


@cache
def unannotated() -> Serializer:
    return Serializer()


def _other(timer: Timer, value: object) -> object:
    """For the types that pydantic doesn't know."""
    if isinstance(value, Job):
        return {COUNTDOWN_MARK: countdown(value, timer)} if value.active else None
    if isinstance(value, deque):
        return list(value)
    return {UNSENDABLE_MARK: f"is of the type {type(value).__name__}, which can't be sent; use its id or its fields"}


def _has_no_objects(value: Any) -> bool:
    """`marshal` takes only the built-in types, and goes through them several times as fast as `_hidden`."""
    try:
        marshal.dumps(value)
    except ValueError:
        return False
    return True


def _hidden(value: Any, depth_left: int) -> dict[Any, Any]:
    """What pydantic would send and must not, as its `exclude`: fields with a leading underscore, and extra ones."""
    steps, parts, hidden = _reader(type(value))(value)  # type: ignore[arg-type]
    if parts and not depth_left:
        raise Unsendable(f"is nested over {MAX_DEPTH} deep, or contains itself")
    if _ATOMS.issuperset(map(type, parts)):
        return hidden
    try:
        for step, part in zip(steps, parts, strict=True):
            if type(part) not in _ATOMS and (inner := _hidden(part, depth_left - 1)):
                hidden[step] = inner
    except Unsendable as error:
        raise error.within(step) from None
    if hidden and isinstance(value, set | frozenset):  # pydantic excludes nothing from a set's items
        raise Unsendable("is a set of objects that have private fields; make it a list")
    return hidden


@cache
def _reader(cls: Any) -> Callable[[Any], tuple[Iterable[Any], Collection[Any], dict[Any, Any]]]:
    """For a value of this class: the keys of the parts that are sent, those parts, and the fields that are not."""
    if issubclass(cls, dict):
        return lambda value: (value, value.values(), {})
    if issubclass(cls, list | tuple | deque | set | frozenset):
        return lambda value: (range(len(value)), value, {})
    if issubclass(cls, BaseModel):
        fields = [*cls.model_fields, *(name for name in cls.model_computed_fields if name[0] != "_")]
        unsent = [name for name in cls.model_computed_fields if name[0] == "_"]
        return lambda value: (fields, _get(value, fields), dict.fromkeys([*unsent, *(value.model_extra or ())], True))
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
        public, private = [name for name in names if name[0] != "_"], {name: True for name in names if name[0] == "_"}
        return lambda value: (public, _get(value, public), private.copy())
    return _refuse_iterator if issubclass(cls, Iterator) else lambda value: ((), (), {})


def _get(value: object, names: list[str]) -> list[Any]:
    return [getattr(value, name, None) for name in names]


def _refuse_iterator(value: object) -> NoReturn:
    raise Unsendable(f"is a {type(value).__name__}, which can be read only once; make it a list")
