"""Turns what a game shows its clients into a tree, as `wire/_patch.py` defines that.

The result is what pydantic would write, and pydantic writes the leaves, such as dates. But wherever pydantic doesn't
understand an annotation, or has none, it sends all of an object's fields. So the containers and the objects are gone
through here, where a doubt is an error.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from enum import Enum
from functools import partial
from itertools import chain, repeat
from types import UnionType
from typing import Annotated, Any, NewType, TypeAlias, TypeVar, Union, get_args, get_origin

from pydantic import PlainSerializer, RootModel, TypeAdapter, WrapSerializer
from pydantic_core import to_jsonable_python

from jobserver.rooms._fields import annotation_of, has_fields, own_serializer, part_annotation, sent_fields
from jobserver.timer import Job, Timer, countdown
from jobserver.wire import COUNTDOWN_MARK, MAX_DEPTH, Unsendable

_ATOMS = frozenset({type(None), bool, int, float, str})
_STRINGS = frozenset({str})

# Takes a value, how deep that is, and the room's timer if clients know the room's time.
_Write: TypeAlias = Callable[[Any, int, Timer | None], Any]


class Serializer:
    """For the values of one annotation, or of any of several. It learns each class as it first meets it."""

    def __init__(self, *annotations: Any) -> None:
        self._choices = [choice for each in annotations or [Any] for choice in _choices(each)]
        self._writers: dict[type, _Write] = {}
        self._copies_flat_dicts = False  # known once it has met a dict
        custom = next(filter(None, map(_custom_writer, annotations)), None)
        self.write: _Write = custom or self._write
        self.kept = frozenset() if custom else _ATOMS  # the types whose values are their own trees

    @classmethod
    def of_result(cls, function: Callable[..., object]) -> Serializer:
        return cls(annotation_of(function, "return"))

    def tree(self, value: object, timer: Timer | None) -> Any:
        """Raises `Unsendable`. Numbers are checked later, as they are written."""
        return self.write(value, 0, timer)

    def write_all(self, steps: Iterable[Any], parts: Collection[Any], depth: int, timer: Timer | None) -> list[Any]:
        """The parts of one container. The usual kinds are checked and copied together, which is far quicker."""
        kinds = set(map(type, parts))
        if kinds <= self.kept:
            return list(parts)
        if kinds == {dict} and self._copies_flat_dicts and depth < MAX_DEPTH and _are_flat(parts):
            return list(map(dict.copy, parts))
        return _write_parts(steps, parts, repeat(self.write), depth, timer)

    def _write(self, value: Any, depth: int, timer: Timer | None) -> Any:
        if (kind := type(value)) in _ATOMS:
            return value
        if depth >= MAX_DEPTH:
            raise Unsendable(f"is nested over {MAX_DEPTH} deep, or contains itself")
        if (write := self._writers.get(kind)) is None:
            write = self._writers[kind] = self._writer_for(kind)
        return write(value, depth + 1, timer)

    def _writer_for(self, kind: type) -> _Write:
        if issubclass(kind, Job):
            return _write_job
        if issubclass(kind, Enum):
            return lambda value, depth, timer: UNANNOTATED.write(value.value, depth, timer)
        if has_fields(kind):
            named = [
                each for base in kind.__mro__ for each in self._choices if _class_of(each) is base and has_fields(base)
            ]
            return _object_writer(named[0] if named else self._unless_annotated(kind, kind))
        if issubclass(kind, Mapping):
            return self._mapping_writer(kind)
        if issubclass(kind, Iterable) and not issubclass(kind, str | bytes | bytearray):
            return self._list_writer(kind)
        return _write_leaf

    def _unless_annotated(self, kind: type, result: Any) -> Any:
        """For a value that none of the choices describes."""
        if Any not in self._choices:
            raise Unsendable(f"is a {kind.__name__}, which its annotation doesn't allow")
        return result

    def _mapping_writer(self, kind: type) -> _Write:
        fitting = [each for each in self._choices if issubclass(_class_of(each), Mapping)]
        if typed := [each for each in fitting if hasattr(_class_of(each), "__required_keys__")]:
            return _typed_dict_writer(typed)
        items = [get_args(each)[1] if len(get_args(each)) == 2 else Any for each in fitting]
        values = Serializer(*items or [self._unless_annotated(kind, Any)])
        self._copies_flat_dicts = bool(values.kept)
        return partial(_write_mapping, values)

    def _list_writer(self, kind: type) -> _Write:
        fitting = [each for each in self._choices if _is_listed(_class_of(each))] or [
            self._unless_annotated(kind, kind)
        ]
        places = [_places(kind if each is tuple and hasattr(kind, "_fields") else each) for each in fitting]
        if len(places) == 1 and ... not in places[0]:
            return partial(_write_tuple, [Serializer(each).write for each in places[0]])
        items = Serializer(*[item for each in places for item in each if item is not ...])
        return partial(_write_set if issubclass(kind, set | frozenset) else _write_list, items)


# Annotations


def _choices(annotation: Any) -> list[Any]:
    """The members of a union, without aliases and wrappers."""
    origin, args = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return [choice for each in args for choice in _choices(each)]
    if origin is Annotated or getattr(origin, "_name", "") in ("Required", "NotRequired", "ReadOnly", "Final"):
        return _choices(args[0])
    if isinstance(annotation, NewType):
        return _choices(annotation.__supertype__)
    if isinstance(annotation, TypeVar):
        return _choices(annotation.__bound__ or Any)
    if type(origin or annotation).__name__ == "TypeAliasType":
        return _choices(origin.__value__[args] if origin else annotation.__value__)
    return [Any if annotation is object else annotation]


def _class_of(annotation: Any) -> type:
    cls = get_origin(annotation) or annotation
    return cls if isinstance(cls, type) else object


def _is_listed(cls: type) -> bool:
    return issubclass(cls, Iterable) and not (issubclass(cls, str | bytes | Mapping | Enum) or has_fields(cls))


def _places(annotation: Any) -> list[Any]:
    """The annotations of a tuple's items, or that of all the items and then `...`."""
    cls, args = _class_of(annotation), get_args(annotation)
    if names := getattr(cls, "_fields", None):
        return [part_annotation(annotation, name) for name in names]
    return list(args) if cls is tuple and args else [args[0] if args else Any, ...]


def _custom_writer(annotation: Any) -> _Write | None:
    """A serializer of the game's own decides by itself what is sent."""
    for each in (annotation, *get_args(annotation)) if get_origin(annotation) in (Union, UnionType) else (annotation,):
        if any(isinstance(option, PlainSerializer | WrapSerializer) for option in getattr(each, "__metadata__", ())):
            dump = TypeAdapter(annotation).dump_python
            return lambda value, depth, timer: UNANNOTATED.write(dump(value, mode="json"), depth, timer)
    return None


# Writers


def _write_parts(
    steps: Iterable[Any], parts: Iterable[Any], writers: Iterable[_Write], depth: int, timer: Timer | None
) -> list[Any]:
    """An error gains its part's step."""
    written = []
    for step, part, write in zip(steps, parts, writers, strict=False):
        try:
            written.append(write(part, depth, timer))
        except Unsendable as error:
            raise error.within(step) from None
    return written


def _are_flat(dicts: Collection[dict[Any, Any]]) -> bool:
    keys, values = chain.from_iterable(dicts), chain.from_iterable(map(dict.values, dicts))
    return _ATOMS.issuperset(map(type, values)) and _STRINGS.issuperset(map(type, keys))


def _write_mapping(items: Serializer, value: Mapping[Any, Any], depth: int, timer: Timer | None) -> dict[str, Any]:
    has_string_keys = _STRINGS.issuperset(map(type, value))
    if has_string_keys and items.kept.issuperset(map(type, value.values())):
        return {**value}
    parts = items.write_all(value, value.values(), depth, timer)
    return dict(zip(value if has_string_keys else map(_key, value), parts, strict=True))


def _write_list(items: Serializer, value: Iterable[Any], depth: int, timer: Timer | None) -> list[Any]:
    parts = list(value)
    return items.write_all(range(len(parts)), parts, depth, timer)


def _write_set(items: Serializer, value: Iterable[Any], depth: int, timer: Timer | None) -> list[Any]:
    """Sorted, as a set's own order differs between processes, and a replay must give the same."""
    parts = _write_list(items, value, depth, timer)
    return sorted(parts, key=lambda part: (0, part) if type(part) in (int, float) else (1, repr(part)))


def _write_tuple(places: list[_Write], value: Iterable[Any], depth: int, timer: Timer | None) -> list[Any]:
    if len(parts := list(value)) != len(places):
        raise Unsendable(f"has {len(parts)} items, and its annotation has {len(places)}")
    return _write_parts(range(len(parts)), parts, places, depth, timer)


def _typed_dict_writer(annotations: list[Any]) -> _Write:
    declared: dict[str, list[Any]] = {}
    for each in annotations:
        for key in _class_of(each).__annotations__:
            declared.setdefault(key, []).append(part_annotation(each, key))
    by_key = {key: Serializer(*choices).write for key, choices in declared.items()}

    def write(value: Mapping[Any, Any], depth: int, timer: Timer | None) -> dict[str, Any]:
        keys = [key for key in value if key in by_key]
        return dict(
            zip(
                keys, _write_parts(keys, map(value.get, keys), map(by_key.__getitem__, keys), depth, timer), strict=True
            )
        )

    return write


def _object_writer(annotation: Any) -> _Write:
    if dump := own_serializer(_class_of(annotation)):
        return lambda value, depth, timer: UNANNOTATED.write(dump(value), depth, timer)
    fields = [(key, Serializer(part), read, is_left_out) for key, part, read, is_left_out in sent_fields(annotation)]
    if issubclass(_class_of(annotation), RootModel):
        return lambda value, depth, timer: fields[0][1].write(value.root, depth, timer)

    def write(value: object, depth: int, timer: Timer | None) -> dict[str, Any]:
        tree = {}
        try:
            for key, serializer, read, is_left_out in fields:
                part = read(value)
                if not (is_left_out and is_left_out(part)):
                    tree[key] = part if type(part) in serializer.kept else serializer.write(part, depth, timer)
        except Unsendable as error:
            raise error.within(key) from None
        return tree

    return write


def _write_job(job: Job, depth: int, timer: Timer | None) -> Any:
    if timer is None:
        raise Unsendable("is a job, and clients can count one down only in a room that has a view")
    return {COUNTDOWN_MARK: countdown(job, timer)} if job.active else None


def _write_leaf(value: object, *rest: object) -> Any:
    try:
        if type(leaf := to_jsonable_python(value)) in _ATOMS:
            return leaf
    except ValueError:
        pass
    raise Unsendable(f"is of the type {type(value).__name__}, which can't be sent; use its id or its fields")


def _key(key: object) -> str:
    written = UNANNOTATED.write(key, 0, None)
    parts = written if isinstance(key, tuple) else [written]
    if not _ATOMS.issuperset(map(type, parts)):
        raise Unsendable(f"has a key of the type {type(key).__name__}, which can't be sent")
    return ",".join([str(part).lower() if type(part) is bool else str(part) for part in parts])


UNANNOTATED = Serializer()
