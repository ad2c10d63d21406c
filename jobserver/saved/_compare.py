"""Finds where a typed value would not survive the store. pydantic drops and converts a good deal without a word."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from datetime import time
from functools import cached_property
from itertools import accumulate, chain, compress, count, repeat
from operator import methodcaller, ne
from typing import Any

from jobserver._log import short
from jobserver.saved._snapshot import cached, has_parts, is_model, slot_names
from jobserver.wire import ATOMS, pack

_SEQUENCES = list, tuple, deque
_SETS = set, frozenset


class Mismatch(Exception):
    """`path` leads from the value that was compared to the part that differs."""

    def __init__(self, message: str, at: int = 0) -> None:
        super().__init__(message)
        self.at, self.path = at, ""  # which value of a column it is in

    def within(self, step: str, at: int = 0) -> Mismatch:
        self.at, self.path = at, step + self.path
        return self


def compare_reloaded(value: Any, reloaded: Any, *, exact: bool = True) -> None:
    """Raises `Mismatch` unless they are equal, with the same classes and attributes. An int may become a float.

    Unless `exact`, what is plain may have been converted, and a container may have become another.
    """
    _compare([value], [reloaded], exact)


def _compare(old: list[Any], new: list[Any], exact: bool) -> None:
    """Compares two *columns* of values pair by pair, such as one field of all the items in a list.

    A column's values are mostly of one type, and are then dealt with together, with no call for each.
    """
    types, new_types = list(map(type, old)), list(map(type, new))
    if types == new_types and ATOMS.issuperset(kinds := set(types)) and old == new:
        return
    if types == new_types and len(kinds) == 1:
        _compare_alike(old, new, exact)
        return
    places: dict[tuple[type, type], list[int]] = defaultdict(list)
    for at, kind in enumerate(types):
        if old[at] is not new[at] or kind not in ATOMS:
            places[kind, new_types[at]].append(at)
    for some in places.values():
        try:
            _compare_alike([old[at] for at in some], [new[at] for at in some], exact)
        except Mismatch as mismatch:
            raise mismatch.within("", some[mismatch.at]) from None


def _compare_alike(old: list[Any], new: list[Any], exact: bool) -> None:
    kind, new_kind = type(old[0]), type(new[0])
    if kind is not new_kind and (kind, new_kind) != (int, float) and (exact or is_model(kind)):
        raise Mismatch(f"is of the type {kind.__name__}, and would load again as {new_kind.__name__}")
    if not has_parts(kind):
        if exact or kind not in ATOMS:
            _compare_leaves(old, new)
    elif is_model(kind):
        _compare_models(old, new, exact)
    elif issubclass(kind, dict) and issubclass(new_kind, dict):
        if exact and issubclass(kind, defaultdict):
            _compare_factories(old, new)
        _compare_items(old, new, exact, iter, lambda owner, at: f"'s key {short(list(owner)[at])}")
        _compare_items(old, new, exact, methodcaller("values"), lambda owner, at: f"[{short(list(owner)[at])}]")
    elif issubclass(kind, _SETS):
        if exact:
            _compare_sets(old, new)
    elif not issubclass(kind, dict) and issubclass(new_kind, (*_SEQUENCES, bytearray)):
        if exact and issubclass(kind, deque):
            _compare_maxlens(old, new)
        _compare_items(old, new, exact, iter, lambda owner, at: f"[{at}]")


def _compare_leaves(old: list[Any], new: list[Any]) -> None:
    if type(old[0]).__hash__ is None:
        raise Mismatch(f"is of the type {type(old[0]).__name__}, whose changes can't be undone")
    for at, value in enumerate(old) if isinstance(old[0], time) else ():  # `==` overlooks both
        if value.fold or (value.tzinfo is not None and value.utcoffset() is None):
            raise Mismatch("is a time with a fold or a named zone, which would be lost", at)
    for at, (value, reloaded) in enumerate(zip(old, new, strict=True)) if old != new else ():
        if value != reloaded and not (value != value and reloaded != reloaded):  # NaN is not itself
            raise Mismatch(f"is {short(value)}, and would load again as {short(reloaded)}", at)


def _compare_models(old: list[Any], new: list[Any], exact: bool) -> None:
    if exact and (shared := _shared_containers(type(old[0]))):
        mend = "annotate it and give it a default_factory, or name a constant in capitals"
        raise Mismatch(f"is not a field, so rooms would share it and not save it; {mend}").within(f".{shared[0]}")
    read = _attribute_reader(type(old[0]))
    old, new = list(map(read, old)), list(map(read, new))
    for at in compress(count(), map(ne, map(dict.keys, old), map(dict.keys, new))):
        name = min(old[at].keys() ^ new[at].keys())
        raise Mismatch("is not a field, and would be lost" if name in old[at] else "is missing").within(f".{name}", at)
    if len(old) == 1:  # its attributes make one column
        names = list(old[0])
        try:
            _compare(list(old[0].values()), list(map(new[0].get, names)), exact)
        except Mismatch as mismatch:
            raise mismatch.within(f".{names[mismatch.at]}") from None
        return
    for name in dict.fromkeys(chain.from_iterable(old)):
        try:
            _compare(list(map(dict.get, old, repeat(name))), list(map(dict.get, new, repeat(name))), exact)
        except Mismatch as mismatch:
            raise mismatch.within(f".{name}", mismatch.at) from None


def _compare_items(
    old: list[Any], new: list[Any], exact: bool, items: Callable[[Any], Any], step: Callable[[Any, int], str]
) -> None:
    """The items of all these containers make one column. `step` names a container's nth item in a path."""
    sizes = list(map(len, old))
    for at in compress(count(), map(ne, sizes, map(len, new))):
        raise Mismatch(f"has {sizes[at]} items, and would load again with {len(new[at])}", at)
    try:
        _compare(list(chain.from_iterable(map(items, old))), list(chain.from_iterable(map(items, new))), exact)
    except Mismatch as mismatch:
        starts = [0, *accumulate(sizes)]
        owner = bisect(starts, mismatch.at) - 1
        raise mismatch.within(step(old[owner], mismatch.at - starts[owner]), owner) from None


def _compare_sets(old: list[Any], new: list[Any]) -> None:
    for at in compress(count(), map(ne, old, new)):
        raise Mismatch(f"is {short(old[at])}, and would load again as {short(new[at])}", at)
    # Equal items may still differ in type, so each is paired with its twin.
    twins = [list(map({item: item for item in each}.get, items)) for items, each in zip(old, new, strict=True)]
    _compare_items(old, twins, True, iter, lambda owner, at: f"{{{short(list(owner)[at])}}}")


def _compare_maxlens(old: list[Any], new: list[Any]) -> None:
    for at, (line, reloaded) in enumerate(zip(old, new, strict=True)):
        if line.maxlen != reloaded.maxlen:
            mend = f"use a list, or annotate it with AfterValidator(lambda items: deque(items, {line.maxlen}))"
            raise Mismatch(f"has the maxlen {line.maxlen}, and would load again with {reloaded.maxlen}; {mend}", at)


def _compare_factories(old: list[Any], new: list[Any]) -> None:
    for at, (table, reloaded) in enumerate(zip(old, new, strict=True)):
        if not _same_default(table.default_factory, reloaded.default_factory):
            mend = "annotate its values as Annotated[TYPE, Field(default_factory=...)]"
            raise Mismatch(f"would load again with another default_factory; {mend}", at)


def _same_default(factory: Any, other: Any) -> bool:
    if factory is other or factory is None or other is None:
        return factory is other
    try:
        compare_reloaded(factory(), other())
    except Mismatch:
        return False
    return True


def attributes(model: object) -> dict[str, Any]:
    """Those of a dataclass or a pydantic model, less what a `cached_property` has kept."""
    found = dict(_class_defaults(type(model)))
    for name in slot_names(type(model)):
        if name in ("__dict__", "__pydantic_extra__", "__pydantic_private__"):
            found |= getattr(model, name, None) or {}
        elif name != "__pydantic_fields_set__" and hasattr(model, name):
            found[name] = getattr(model, name)
    found.pop("__orig_class__", None)
    for name in _cached_names(type(model)):
        found.pop(name, None)
    return found


@cached
def _attribute_reader(cls: type) -> Callable[[Any], dict[str, Any]]:
    is_generic = bool(getattr(cls, "__parameters__", ()))
    is_simple = slot_names(cls) == ("__dict__",) and not (is_generic or _class_defaults(cls) or _cached_names(cls))
    return vars if is_simple else attributes


@cached
def _class_defaults(cls: type) -> dict[str, Any]:
    """A dataclass doesn't give an instance the default of an `init=False` field, but leaves it on the class."""
    declared = fields(cls) if is_dataclass(cls) else ()
    return {each.name: each.default for each in declared if not each.init and each.default is not MISSING}


@cached
def _shared_containers(cls: type) -> list[str]:
    """In a dataclass, `items = []` is no field, as it has no annotation."""
    members = {name: each for base in reversed(cls.__mro__) for name, each in vars(base).items()}
    return [
        name
        for name, member in (members.items() if is_dataclass(cls) else ())
        if has_parts(type(member)) and type(member).__hash__ is None
        if not (name.isupper() or name.startswith("__") or name in members["__dataclass_fields__"])
    ]


@cached
def _cached_names(cls: type) -> list[str]:
    return [name for base in cls.__mro__ for name, member in vars(base).items() if isinstance(member, cached_property)]


def compare_stored(stored: Any, rewritten: Any) -> None:
    """Of plain values. Raises `Mismatch` if a load has dropped or changed a part of `stored`. It may add dict keys."""
    if type(stored) is dict and type(rewritten) is dict:
        for key, item in stored.items():
            try:
                if key not in rewritten:
                    raise Mismatch("would be dropped")
                compare_stored(item, rewritten[key])
            except Mismatch as mismatch:
                raise mismatch.within(f"[{short(key)}]") from None
    elif isinstance(stored, _SEQUENCES) and isinstance(rewritten, _SEQUENCES) and len(stored) == len(rewritten):
        for at, (item, other) in enumerate(zip(stored, rewritten, strict=True)):
            try:
                compare_stored(item, other)
            except Mismatch as mismatch:
                if _is_read_as_is(stored, rewritten):  # in another order, as a set that is written as a list is
                    return
                raise mismatch.within(f"[{at}]") from None
    elif not _is_read_as_is(stored, rewritten):
        raise Mismatch(f"is {short(stored)}, and would be read as {short(rewritten)}")


def _is_read_as_is(stored: Any, read: Any) -> bool:
    if isinstance(stored, _SEQUENCES + _SETS) and isinstance(read, _SEQUENCES + _SETS):
        return sorted(map(pack, stored)) == sorted(map(pack, read))
    return (type(stored) is bool) == (type(read) is bool) and (stored == read or (stored != stored and read != read))
