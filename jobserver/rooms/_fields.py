"""Which fields of a dataclass, a model or a TypedDict may be sent."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from operator import attrgetter, itemgetter
from typing import Annotated, Any, NamedTuple, TypeAlias

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined

from jobserver.rooms import _serializers
from jobserver.rooms._annotations import Annotation, Choice, annotation_of, own_annotations

_UNSUPPORTED = ("json_encoders", "ser_json_bytes", "ser_json_temporal", "ser_json_timedelta")

# A name, its annotation, what may hold pydantic's options for it, and its alias.
_Declaration: TypeAlias = tuple[str, Annotation, list[Any], str | None]


class Field(NamedTuple):
    key: str
    annotation: Annotation
    read: Callable[[Any], object]
    is_left_out: Callable[[Any], bool] | None  # given its value


def has_fields(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or issubclass(cls, BaseModel)


def object_fields(choice: Choice) -> list[Field]:
    """Those that are declared, have no leading underscore, and are not excluded in pydantic's way."""
    cls, fields = choice.cls, []
    config = getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {})
    _check_supported(cls, config)
    for name, annotation, marks, alias in (*_declared(choice), *_computed(choice)):
        if field := _field(name, annotation, attrgetter(name), marks):
            if dump := _serializers.of_field(cls, name):
                field = field._replace(annotation=Annotation(), read=dump)
            fields.append(field._replace(key=alias) if alias and config.get("serialize_by_alias") else field)
    return fields


def _declared(choice: Choice) -> Iterator[_Declaration]:
    cls, infos = choice.cls, getattr(choice.cls, "__pydantic_fields__", {})
    declared = {each.name: each for each in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else infos
    for name, field in declared.items():
        if info := infos.get(name):
            owner = choice if issubclass(cls, BaseModel) else choice.declaring(name)  # a model fills in inherited types
            written = Annotated[info.annotation, *info.metadata] if info.metadata else info.annotation
            yield name, owner.inside(written), [info], info.serialization_alias
        else:
            mark = FieldInfo(exclude=field.metadata.get("exclude"), exclude_if=field.metadata.get("exclude_if"))
            yield name, choice.field(name), [field.default, mark], None


def _computed(choice: Choice) -> Iterator[_Declaration]:
    decorators = getattr(choice.cls, "__pydantic_decorators__", None)
    for name, computed in decorators.computed_fields.items() if decorators else ():
        getter, written = computed.info.wrapped_property, computed.info.return_type
        if written is PydanticUndefined:
            written = annotation_of(getattr(getter, "fget", None) or getter.func, "return").written
        mark = FieldInfo(exclude_if=getattr(computed.info, "exclude_if", None))
        yield name, choice.declaring(name).inside(written), [mark], computed.info.alias


def typed_dict_fields(choice: Choice) -> list[Field]:
    fields = (_field(key, choice.field(key), itemgetter(key), []) for key in own_annotations(choice.cls))
    return list(filter(None, fields))


def is_excluded(annotation: Annotation) -> bool:
    return any(each.exclude for each in _marks_in(annotation))


def _marks_in(annotation: Annotation) -> list[FieldInfo]:
    return [each for choice in annotation.choices() for each in choice.options if isinstance(each, FieldInfo)]


def _field(name: str, annotation: Annotation, read: Callable[[Any], object], options: list[Any]) -> Field | None:
    """The annotation of a hidden field is not read, as only a type checker may know its names."""
    marks = [each for each in options if isinstance(each, FieldInfo)]
    if name.startswith("_") or any(each.exclude for each in marks):
        return None
    marks += _marks_in(annotation)
    if any(each.exclude for each in marks):
        return None
    return Field(name, annotation, read, next(filter(None, (each.exclude_if for each in marks)), None))


def _check_supported(cls: type, config: dict[str, Any]) -> None:
    """Each of these may be meant to hide something, and would not."""
    if option := next(filter(config.get, _UNSUPPORTED), None):
        raise TypeError(f"{cls.__name__} sets {option}, which views don't follow; give its fields serializers")
    if any(type(each).__module__.startswith("pydantic._") for base in cls.__mro__ for each in _plain_members(base)):
        raise TypeError(f"{cls.__name__} uses pydantic's decorators, so make it a pydantic dataclass or model")


def _plain_members(cls: type) -> list[object]:
    return [] if "__pydantic_decorators__" in vars(cls) or cls is BaseModel else list(vars(cls).values())
