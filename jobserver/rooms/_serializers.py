"""Finds a game's own serializers, in each of the places where pydantic takes one. Each gives JSON for a value."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, ConfigDict, PlainSerializer, TypeAdapter, WrapSerializer

from jobserver.rooms._annotations import Choice
from jobserver.rooms._strictness import parts

Dump: TypeAlias = Callable[[Any], object]


def of_annotation(choice: Choice) -> Dump | None:
    serializers = [each for each in choice.options if isinstance(each, PlainSerializer | WrapSerializer)]
    if not serializers:
        return None
    inner = Any if isinstance(serializers[-1], PlainSerializer) else choice.written
    in_a_tuple: Any = tuple[Annotated[inner, *serializers]]  # type: ignore[valid-type]  # a model takes no config
    adapter = TypeAdapter(in_a_tuple, config=ConfigDict(arbitrary_types_allowed=True))
    return lambda value: _without_hidden(adapter.dump_python((value,), mode="json")[0], value)


def of_field(cls: Any, name: str) -> Dump | None:
    """It is given the whole object."""
    decorators = getattr(cls, "__pydantic_decorators__", None)
    if not (decorators and any({name, "*"} & {*each.info.fields} for each in decorators.field_serializers.values())):
        return None

    def dump(value: object) -> object:
        tree = cls.__pydantic_serializer__.to_python(value, mode="json", include={name}, by_alias=False)
        return _without_hidden(tree.get(name), getattr(value, name))

    return dump


def of_class(cls: Any) -> Dump | None:
    decorators = getattr(cls, "__pydantic_decorators__", None)
    is_root = getattr(cls, "__pydantic_root_model__", False)
    is_decorated = decorators and (decorators.model_serializers or (is_root and decorators.field_serializers))
    has_schema = any("__get_pydantic_core_schema__" in vars(base) for base in cls.__mro__ if base is not BaseModel)
    if not (is_decorated or has_schema):
        return None
    adapter = TypeAdapter(cls)
    if not (is_decorated or "serialization" in adapter.core_schema):
        return None
    return lambda value: _without_hidden(adapter.dump_python(value, mode="json"), value)


def _without_hidden(tree: object, value: object) -> object:
    """If a serializer passes on a dataclass that it finds in the value, pydantic writes its underscore fields too."""
    if not isinstance(tree, dict | list):
        return tree
    hidden: set[str] = set()
    seen, waiting = set(), [value]
    while waiting:
        if id(each := waiting.pop()) not in seen:
            seen.add(id(each))
            waiting += [part for _, part in parts(each)]
            if dataclasses.is_dataclass(each):
                hidden.update(field.name for field in dataclasses.fields(each) if field.name[0] == "_")

    def strip(part: object) -> object:
        if isinstance(part, dict):
            return {key: strip(each) for key, each in part.items() if key not in hidden}
        return list(map(strip, part)) if isinstance(part, list) else part

    return strip(tree) if hidden else tree
