"""Reads annotations, and which fields of a dataclass or a model may be sent."""

from __future__ import annotations

import dataclasses
import inspect
import sys
from collections.abc import Callable
from operator import attrgetter
from types import SimpleNamespace
from typing import Annotated, Any, Generic, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

from pydantic import BaseModel


class Field(NamedTuple):
    key: str
    annotation: Any
    read: Callable[[Any], object]
    is_left_out: Callable[[Any], bool] | None = None  # given its value


def annotation_of(function: Callable[..., object], name: str) -> Any:
    function = inspect.unwrap(function)
    return _resolved(function.__annotations__.get(name, Any), function.__globals__, function.__qualname__)


def unusable_annotation(owner: str, error: Exception) -> TypeError:
    return TypeError(f"an annotation of {owner} can't be used: {f'{error}'.splitlines()[0]}")


def has_fields(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or issubclass(cls, BaseModel)


def part_annotation(annotation: Any, name: str) -> Any:
    """That of one field of a class, or of a class with arguments such as `Box[Card]`."""
    cls = get_origin(annotation) or annotation
    owner = next((base for base in cls.__mro__ if name in inspect.get_annotations(base)), None)
    if owner is None:
        return Any
    names = {**vars(sys.modules[owner.__module__]), owner.__name__: owner}
    names |= {each.__name__: each for each in getattr(owner, "__type_params__", ())}
    found = _resolved(inspect.get_annotations(owner)[name], names, owner.__qualname__)
    return _substituted(found, _type_arguments(annotation))


def sent_fields(annotation: Any) -> list[Field]:
    """Those that are declared, have no leading underscore, and are not excluded in pydantic's way."""
    cls = get_origin(annotation) or annotation
    fields = _pydantic_fields(cls) if hasattr(cls, "__pydantic_fields__") else _dataclass_fields(annotation)
    return [field for field in fields if field.key[0] != "_"]


def own_serializer(cls: Any) -> Callable[[Any], object] | None:
    """For a model that says itself how it is written as a whole."""
    if not (hasattr(cls, "__pydantic_decorators__") and cls.__pydantic_decorators__.model_serializers):
        return None
    return lambda value: cls.__pydantic_serializer__.to_python(value, mode="json")


def _dataclass_fields(annotation: Any) -> list[Field]:
    cls, fields = get_origin(annotation) or annotation, []
    if any(type(each).__module__.startswith("pydantic._") for base in cls.__mro__ for each in vars(base).values()):
        raise TypeError(f"{cls.__name__} uses pydantic's decorators, so make it a pydantic dataclass or model")
    for field in dataclasses.fields(cls):
        if field.name[0] != "_":
            part = part_annotation(annotation, field.name)
            options = [field.default, *getattr(part, "__metadata__", ())]
            if not any(getattr(each, "exclude", None) is True for each in options):
                test = next(filter(None, (getattr(each, "exclude_if", None) for each in options)), None)
                fields.append(Field(field.name, part, attrgetter(field.name), test))
    return fields


def _pydantic_fields(cls: Any) -> list[Field]:
    decorators, fields = cls.__pydantic_decorators__, []
    by_alias = getattr(cls, "model_config", {}).get("serialize_by_alias")
    customised = {name for each in decorators.field_serializers.values() for name in each.info.fields}

    def add(name: str, alias: str | None, annotation: Any, is_left_out: Any = None) -> None:
        def as_customised(value: object) -> object:
            return cls.__pydantic_serializer__.to_python(value, mode="json", include={name}, by_alias=False).get(name)

        key = alias if alias and by_alias and name[0] != "_" else name
        if customised & {name, "*"}:
            fields.append(Field(key, Any, as_customised, is_left_out))
        else:
            fields.append(Field(key, annotation, attrgetter(name), is_left_out))

    for name, info in cls.__pydantic_fields__.items():
        if not info.exclude:
            annotation = Annotated[info.annotation, *info.metadata] if info.metadata else info.annotation
            add(name, info.serialization_alias, annotation, info.exclude_if)
    for name, computed in decorators.computed_fields.items():
        getter = computed.info.wrapped_property
        add(name, computed.info.alias, annotation_of(getattr(getter, "fget", None) or getter.func, "return"))
    return fields


def _resolved(annotation: Any, names: dict[str, Any], owner: str) -> Any:
    """One at a time, as the other annotations may be of names that only a type checker sees."""
    try:
        return get_type_hints(SimpleNamespace(__annotations__={"it": annotation}), names, include_extras=True)["it"]
    except NameError as error:
        raise unusable_annotation(owner, error) from None


def _type_arguments(annotation: Any) -> dict[Any, Any]:
    """What the type variables of a class and of its bases stand for."""
    cls = get_origin(annotation) or annotation
    given = dict(zip(getattr(cls, "__parameters__", ()), get_args(annotation), strict=False))
    for base in getattr(cls, "__orig_bases__", ()):
        if get_origin(base) not in (None, Generic):
            given = _type_arguments(_substituted(base, given)) | given
    return given


def _substituted(annotation: Any, given: dict[Any, Any]) -> Any:
    if isinstance(annotation, TypeVar):
        return given.get(annotation, annotation)
    variables = getattr(annotation, "__parameters__", ()) if get_origin(annotation) else ()
    if not any(each in given for each in variables):
        return annotation
    return annotation[tuple(given.get(each, each) for each in variables)]
