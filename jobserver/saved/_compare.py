"""Finds where a typed value would not survive the store. pydantic drops and converts a good deal without a word."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import MISSING, fields, is_dataclass
from functools import cached_property
from typing import Any

from jobserver._log import short
from jobserver.saved._snapshot import cached, has_parts, is_model, slot_names
from jobserver.wire import ATOMS

_SEQUENCES = list, tuple, deque
_SETS = set, frozenset


class Mismatch(Exception):
    """`path` leads from the value that was compared to the part that differs."""

    path = ""

    def within(self, step: str) -> Mismatch:
        self.path = step + self.path
        return self


def compare_reloaded(value: Any, reloaded: Any, *, exact: bool = True) -> None:
    """Raises `Mismatch` unless they are equal, with the same classes and attributes. An int may become a float.

    Unless `exact`, what is plain may have been converted, and a container may have become another.
    """
    kind = type(value)
    if kind is not type(reloaded):
        if kind is int and type(reloaded) is float and value == reloaded:
            return
        if exact or is_model(kind):
            raise Mismatch(f"is of the type {kind.__name__}, and would load again as {type(reloaded).__name__}")
    if not has_parts(kind):
        if exact or kind not in ATOMS:
            _compare_leaves(value, reloaded)
    elif is_model(kind):
        _compare_attributes(attributes(value), attributes(reloaded), exact)
    elif kind is type(reloaded):
        _compare_containers(value, reloaded, exact)
    elif isinstance(value, dict) and isinstance(reloaded, dict):
        _compare_containers(dict(value), dict(reloaded), exact)
    elif isinstance(value, _SEQUENCES) and isinstance(reloaded, _SEQUENCES):
        _compare_containers(list(value), list(reloaded), exact)


def _compare_leaves(value: Any, reloaded: Any) -> None:
    if type(value).__hash__ is None:
        raise Mismatch(f"is of the type {type(value).__name__}, whose changes can't be undone")
    if value != reloaded and not (value != value and reloaded != reloaded):  # NaN is not itself
        raise Mismatch(f"is {short(value)}, and would load again as {short(reloaded)}")


def _compare_attributes(old: dict[str, Any], new: dict[str, Any], exact: bool) -> None:
    if old.keys() != new.keys():
        name = min(old.keys() ^ new.keys())
        raise Mismatch("is not a field, and would be lost" if name in old else "is missing").within(f".{name}")
    _compare_items(list(old.values()), [new[name] for name in old], (f".{name}" for name in old), exact)


def _compare_containers(old: Any, new: Any, exact: bool) -> None:
    if exact and isinstance(old, deque) and old.maxlen != new.maxlen:
        mend = f"use a list, or annotate it with AfterValidator(lambda items: deque(items, {old.maxlen}))"
        raise Mismatch(f"has the maxlen {old.maxlen}, and would load again with {new.maxlen}; {mend}")
    if exact and isinstance(old, defaultdict) and not _same_default(old.default_factory, new.default_factory):
        mend = "annotate its values as Annotated[TYPE, Field(default_factory=...)]"
        raise Mismatch(f"would load again with another default_factory; {mend}")
    if len(old) != len(new):
        raise Mismatch(f"has {len(old)} items, and would load again with {len(new)}")
    if isinstance(old, _SETS):
        twins = {item: item for item in new}
        if exact and (lost := old - new):
            raise Mismatch(f"has the item {short(next(iter(lost)))}, which would load again as another")
        _compare_items(
            list(old), [twins.get(item, item) for item in old], (f"{{{short(item)}}}" for item in old), exact
        )
    elif isinstance(old, dict):
        _compare_items(list(old), list(new), (f"'s key {short(key)}" for key in old), exact)
        _compare_items(list(old.values()), list(new.values()), (f"[{short(key)}]" for key in old), exact)
    else:
        _compare_items(list(old), list(new), (f"[{at}]" for at in range(len(old))), exact)


def _compare_items(old: list[Any], new: list[Any], steps: Iterable[str], exact: bool) -> None:
    """`steps` are read only for an error."""
    types = list(map(type, old))
    if ATOMS.issuperset(types) and types == list(map(type, new)) and old == new:
        return
    for at, (item, reloaded) in enumerate(zip(old, new, strict=True)):
        if item is not reloaded or type(item) not in ATOMS:
            try:
                compare_reloaded(item, reloaded, exact=exact)
            except Mismatch as mismatch:
                raise mismatch.within(list(steps)[at]) from None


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
def _class_defaults(cls: type) -> dict[str, Any]:
    """A dataclass doesn't give an instance the default of an `init=False` field, but leaves it on the class."""
    declared = fields(cls) if is_dataclass(cls) else ()
    return {each.name: each.default for each in declared if not each.init and each.default is not MISSING}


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
                raise mismatch.within(f"[{at}]") from None
    elif not _is_read_as_is(stored, rewritten):
        raise Mismatch(f"is {short(stored)}, and would be read as {short(rewritten)}")


def _is_read_as_is(stored: Any, read: Any) -> bool:
    if isinstance(stored, _SEQUENCES + _SETS) and isinstance(read, _SEQUENCES + _SETS):
        return len(stored) == len(read) and all(item in read for item in stored)
    return (type(stored) is bool) == (type(read) is bool) and (stored == read or (stored != stored and read != read))
