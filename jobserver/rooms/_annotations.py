"""Reads a game's annotations: one at a time, as others may be of names that only a type checker sees."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from types import NoneType, SimpleNamespace, UnionType
from typing import (
    Annotated,
    Any,
    Final,
    ForwardRef,
    Literal,
    NewType,
    Self,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

if sys.version_info >= (3, 14):  # which evaluates annotations as they are asked for, and all at once
    from annotationlib import Format, get_annotations

    signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)
    own_annotations = partial(get_annotations, format=Format.FORWARDREF)
else:
    signature, own_annotations = inspect.signature, inspect.get_annotations

_QUALIFIERS = ("Required", "NotRequired", "ReadOnly", "Final")  # by name, as typing_extensions has its own
_STANDARD_MODULES = ("builtins", "collections", "collections.abc", "types")


def evaluated(annotation: object, names: dict[str, Any]) -> Any:
    """With no string left in it, as pydantic needs. Raises `NameError`."""
    return get_type_hints(SimpleNamespace(__annotations__={"it": annotation}), names, include_extras=True)["it"]


def unusable_annotation(owner: str, error: Exception) -> TypeError:
    hint = "; its name must be defined at the top level of the module" * isinstance(error, NameError)
    return TypeError(f"an annotation of {owner} can't be used: {f'{error}'.splitlines()[0]}{hint}")


def names_seen_by(owner: Any) -> dict[str, Any]:
    """What an annotation in this class, or in this `type` alias, may name."""
    names = dict(vars(sys.modules[owner.__module__])) if owner.__module__ in sys.modules else {}
    if isinstance(owner, type):
        names |= {name: each for name, each in vars(owner).items() if isinstance(each, type)}
    return names | {each.__name__: each for each in (owner, *getattr(owner, "__type_params__", ()))}


@dataclass(frozen=True, eq=False)
class Annotation:
    """One as it is written, with what its strings and type variables stand for. Its parts are read when needed."""

    written: Any = Any
    owner: str = ""  # for errors
    names: dict[str, Any] = field(default_factory=dict)
    variables: dict[Any, Annotation] = field(default_factory=dict)

    def beside(self, written: object) -> Annotation:
        return replace(self, written=written)

    def choices(self, *options: object) -> list[Choice]:
        """The classes that it allows, without unions, aliases and wrappers. Raises `TypeError`."""
        it = self.written
        origin, args = get_origin(it), get_args(it)
        if isinstance(it, Choice):
            return [replace(it, options=options)]
        if isinstance(it, str | ForwardRef):
            return self._evaluated().choices(*options)
        if origin is Annotated:
            return self.beside(args[0]).choices(*args[1:], *options)
        if (isinstance(it, TypeVar) or it is Self) and it in self.variables:
            return self.variables[it].choices(*options)
        if origin is Literal:
            return [Choice(type(each), (), options, Literal[each]) for each in args]
        if members := _members(it):
            return [choice for each in members for choice in self.beside(each).choices(*options)]
        if (model := getattr(it, "__pydantic_generic_metadata__", None)) and model["origin"]:
            origin, args = model["origin"], model["args"]
        head, arguments = origin or it, tuple(map(self.beside, args))
        if type(head).__name__ == "TypeAliasType":
            variables = dict(zip(head.__type_params__, arguments, strict=False))
            return Annotation(head.__value__, head.__name__, names_seen_by(head), variables).choices(*options)
        return [Choice(head if isinstance(head, type) else NoneType, arguments, options, it)]

    def literals(self) -> list[object]:
        """Its values, if it allows only those of a `Literal`."""
        written = [each.written for each in self.choices()]
        return [get_args(each)[0] for each in written] if all(get_origin(each) is Literal for each in written) else []

    def _evaluated(self) -> Annotation:
        names, module = self.names, getattr(self.written, "__forward_module__", None)
        if module in sys.modules:  # a TypedDict has its bases' annotations as its own
            names = names | vars(sys.modules[module])
        try:
            written = eval(getattr(self.written, "__forward_arg__", self.written), names.copy())  # as `typing` does
            return replace(self, written=written, names=names)
        except NameError as error:
            raise unusable_annotation(self.owner, error) from None


def _members(it: Any) -> tuple[Any, ...]:
    """What it only stands for, or nothing."""
    origin = get_origin(it)
    if origin in (Union, UnionType) or getattr(origin, "_name", "") in _QUALIFIERS:
        return get_args(it)
    if isinstance(it, NewType):
        return (it.__supertype__,)
    if isinstance(it, TypeVar):
        has_default = hasattr(it, "has_default") and it.has_default()
        return (it.__default__,) if has_default else it.__constraints__ or (it.__bound__ or Any,)  # type: ignore[attr-defined]
    return (object,) if it is Any or it is Final or it is Self else ()


@dataclass(frozen=True)
class Choice:
    """One class that an annotation allows. `Any` is `object`."""

    cls: Any
    arguments: tuple[Annotation, ...] = ()  # in its brackets
    options: tuple[object, ...] = field(default=(), compare=False)  # from each `Annotated` around it
    written: Any = field(default=Any, compare=False)

    @classmethod
    def of(cls, kind: type) -> Choice:
        return Annotation(kind).choices()[0]

    @property
    def is_standard(self) -> bool:
        return self.cls.__module__ in _STANDARD_MODULES

    @property
    def is_typed_dict(self) -> bool:
        return hasattr(self.cls, "__required_keys__")

    def covers(self, kind: type) -> bool:
        """`issubclass` would raise for a protocol or a TypedDict."""
        return issubclass(kind, self.cls) if self.is_standard else self.cls in kind.__mro__

    def inside(self, written: object) -> Annotation:
        """An annotation that stands in this class."""
        variables = dict(zip(self._parameters(), self.arguments, strict=False)) | {Self: Annotation(self)}
        return Annotation(written, self.cls.__qualname__, names_seen_by(self.cls), variables)

    def declaring(self, name: str) -> Choice:
        """The class or base that has this field or property."""
        lineage = [each for each in self.lineage() if name in own_annotations(each.cls) or name in vars(each.cls)]
        if self.is_typed_dict:  # which repeats its bases' fields
            return next(each for each in reversed(lineage) if name in own_annotations(each.cls))
        return min(lineage, key=lambda each: self.cls.__mro__.index(each.cls), default=self)

    def field(self, name: str) -> Annotation:
        owner = self.declaring(name)
        return owner.inside(own_annotations(owner.cls).get(name, Any))

    def items(self) -> tuple[Annotation, ...]:
        """The arguments of a container, as `list[Card]` has for `class Hand(list[Card])`."""
        return next((each.arguments for each in self.lineage() if each.is_standard and each.arguments), self.arguments)

    def lineage(self) -> Iterator[Choice]:
        """Itself and its bases, each with its arguments."""
        yield self
        for base in () if self.is_standard else self._bases():
            if isinstance(get_origin(base) or base, type):  # `NamedTuple` and `TypedDict` are functions
                yield from self.inside(base).choices()[0].lineage()

    def _bases(self) -> tuple[Any, ...]:
        return tuple(vars(self.cls).get("__orig_bases__", self.cls.__bases__))

    def _parameters(self) -> tuple[Any, ...]:
        if model := getattr(self.cls, "__pydantic_generic_metadata__", None):
            return tuple(model["parameters"])
        of_bases = [each for base in self._bases() if get_origin(base) for each in base.__parameters__]
        return tuple(vars(self.cls).get("__parameters__") or dict.fromkeys(of_bases))


def annotation_of(function: Callable[..., object], name: str, cls: type | None = None) -> Annotation:
    """That of a parameter, or of "return". A method's may name what its class defines."""
    inner = inspect.unwrap(function)
    names = (names_seen_by(cls) if cls else {}) | inner.__globals__
    return Annotation(own_annotations(inner).get(name, Any), inner.__qualname__, names)
