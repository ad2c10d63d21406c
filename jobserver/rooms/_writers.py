"""Writes each sort of value as a tree. A `Serializer` picks among these, and writes the parts for them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias

from pydantic_core import to_jsonable_python

from jobserver.timer import Job, Timer, countdown
from jobserver.wire import COUNTDOWN_MARK, Unsendable

if TYPE_CHECKING:
    from jobserver.rooms._to_json import Serializer

ATOMS = frozenset({type(None), bool, int, float, str})
_STRINGS = frozenset({str})

# Takes a value, how deep that is, and the room's timer if clients know the room's time.
Write: TypeAlias = Callable[[Any, int, Timer | None], Any]
Fields: TypeAlias = list[tuple[str, "Serializer", Callable[[Any], object], Callable[[Any], bool] | None]]


def write_parts(
    steps: Iterable[Any], parts: Iterable[Any], writers: Iterable[Write], depth: int, timer: Timer | None
) -> list[Any]:
    """An error gains its part's step."""
    written = []
    for step, part, write in zip(steps, parts, writers, strict=False):
        try:
            written.append(write(part, depth, timer))
        except Unsendable as error:
            raise error.within(step) from None
    return written


def are_flat(dicts: Collection[dict[Any, Any]]) -> bool:
    keys, values = chain.from_iterable(dicts), chain.from_iterable(map(dict.values, dicts))
    return ATOMS.issuperset(map(type, values)) and _STRINGS.issuperset(map(type, keys))


def write_mapping(
    as_key: Callable[[object], str], items: Serializer, value: Mapping[Any, Any], depth: int, timer: Timer | None
) -> dict[str, Any]:
    has_string_keys = _STRINGS.issuperset(map(type, value))
    if has_string_keys and items.kept.issuperset(map(type, value.values())):
        return {**value}
    keys = value if has_string_keys else map(as_key, value)
    parts = items.write_all(value, value.values(), depth, timer)
    if len(tree := dict(zip(keys, parts, strict=True))) < len(value):
        raise Unsendable("has keys that are the same as strings, as 1 and '1' are")
    return tree


def write_list(items: Serializer, value: Iterable[Any], depth: int, timer: Timer | None) -> list[Any]:
    parts = list(value)
    return items.write_all(range(len(parts)), parts, depth, timer)


def write_set(items: Serializer, value: Iterable[Any], depth: int, timer: Timer | None) -> list[Any]:
    """Sorted, as a set's own order differs between processes, and a replay must give the same."""
    return sorted(write_list(items, value, depth, timer), key=_order)


def _order(tree: Any) -> tuple[str, Any]:
    if isinstance(tree, list | dict):
        return "parts", list(map(_order, tree.values() if isinstance(tree, dict) else tree))
    return ("number", tree) if type(tree) in (int, float) else (type(tree).__name__, tree)


def write_tuple(places: list[Write], value: Iterable[Any], depth: int, timer: Timer | None) -> list[Any]:
    if len(parts := list(value)) != len(places):
        raise Unsendable(f"has {len(parts)} items, and its annotation has {len(places)}")
    return write_parts(range(len(parts)), parts, places, depth, timer)


class TypedDictWriter:
    def __init__(self, fields: Fields, required: frozenset[str], tags: dict[str, list[object]]) -> None:
        """A tag is a key whose annotation allows only certain values."""
        self.fields, self._required, self._tags = fields, required, tags

    def fit(self, value: Mapping[Any, Any]) -> tuple[bool, bool, int]:
        """The greater, the likelier that the value is of this TypedDict, and not of another in a union."""
        has_tags = all(value[key] in tags for key, tags in self._tags.items() if key in value)
        return has_tags, self._required <= value.keys(), sum(field[0] in value for field in self.fields)


def write_typed_dict(
    typed: list[TypedDictWriter], otherwise: Write | None, value: Mapping[Any, Any], depth: int, timer: Timer | None
) -> Any:
    best = typed[0] if len(typed) == 1 else max(typed, key=lambda each: each.fit(value))
    if otherwise and not all(best.fit(value)[:2]):
        return otherwise(value, depth, timer)
    return write_fields([field for field in best.fields if field[0] in value], value, depth, timer)


def write_fields(fields: Fields, value: object, depth: int, timer: Timer | None) -> dict[str, Any]:
    tree = {}
    try:
        for key, serializer, read, is_left_out in fields:
            part = read(value)
            if not (is_left_out and is_left_out(part)):
                tree[key] = part if type(part) in serializer.kept else serializer.write(part, depth, timer)
    except Unsendable as error:
        raise error.within(key) from None
    return tree


def write_job(job: Job, depth: int, timer: Timer | None) -> Any:
    if timer is None:
        raise Unsendable("is a job, and clients can count one down only in a room that has a view")
    return {COUNTDOWN_MARK: countdown(job, timer)} if job.active else None


def write_leaf(value: object, *rest: object) -> Any:
    try:
        if type(leaf := to_jsonable_python(value)) in ATOMS:
            return leaf
    except ValueError:
        pass
    raise Unsendable(f"is of the type {type(value).__name__}, which can't be sent; use its id or its fields")
