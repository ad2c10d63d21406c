"""Remembers what is in a value, so that a change can be noticed, and undone in place.

Nothing is copied deeply. A snapshot has every container and object that is reached from its root, with the items that
each had. So putting them back keeps the identity of every part, and touches no object that has come in since.

Containers of one type and depth are read together by `map` and `chain`, as a call for each would be most of the cost.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice, repeat
from operator import is_
from types import MemberDescriptorType
from typing import Any, TypeVar, cast

from jobserver.wire import ATOMS

F = TypeVar("F", bound=Callable[..., Any])

_CONTAINERS = dict, list, tuple, set, frozenset, deque, bytearray
_UNSET = object()


def cached(fn: F) -> F:
    """`lru_cache`, for a function of a class, which mypy doesn't take to be hashable."""
    return cast(F, lru_cache(4096)(fn))


class Snapshot:
    def __init__(self, root: Any) -> None:
        self.root = root
        self._groups: list[_Group] = []
        seen: set[int] = set()
        level = [root]
        while level:
            by_type: dict[type, list[Any]] = defaultdict(list)
            for value in level:
                if id(value) not in seen:
                    seen.add(id(value))
                    by_type[type(value)].append(value)
            groups = [_Group(cls, values) for cls, values in by_type.items() if has_parts(cls)]
            self._groups += groups
            level = [item for group in groups for item in group.items if type(item) not in ATOMS]

    def has_changed(self) -> bool:
        return any(map(_Group.has_changed, self._groups))

    def put_back(self) -> None:
        for group in self._groups:
            if group.has_changed():
                group.put_back()


class _Group:
    """Values of one type, and all their items in one list."""

    __slots__ = ("_cls", "_sizes", "_values", "items")

    def __init__(self, cls: type, values: list[Any]) -> None:
        self._cls, self._values = cls, values
        self._sizes, self.items = self._read_sizes(), list(_items(cls, values))

    def has_changed(self) -> bool:
        return self._read_sizes() != self._sizes or not all(map(is_, _items(self._cls, self._values), self.items))

    def put_back(self) -> None:
        items = iter(self.items)
        width = 2 if issubclass(self._cls, dict) else 1
        for value, size in zip(self._values, self._sizes, strict=True):
            old, new = list(islice(items, size * width)), list(_items(self._cls, [value]))
            if len(old) != len(new) or not all(map(is_, old, new)):
                _refill(value, old)

    def _read_sizes(self) -> list[int]:
        if issubclass(self._cls, _CONTAINERS):
            return list(map(len, self._values))
        return [len(slot_names(self._cls))] * len(self._values)


def _items(cls: type, values: Iterable[Any]) -> Iterator[Any]:
    """A dict's are its keys and values in turn. An object's are its slots."""
    if issubclass(cls, dict):
        return chain.from_iterable(chain.from_iterable(map(cls.items, values)))
    if issubclass(cls, _CONTAINERS):
        return chain.from_iterable(values)
    columns = [map(getattr, values, repeat(name), repeat(_UNSET)) for name in slot_names(cls)]
    return chain.from_iterable(zip(*columns, strict=True))


def _refill(value: Any, items: list[Any]) -> None:
    if not isinstance(value, _CONTAINERS):
        for name, item in zip(slot_names(type(value)), items, strict=True):
            if item is not _UNSET:
                object.__setattr__(value, name, item)
            elif hasattr(value, name):
                object.__delattr__(value, name)
    elif isinstance(value, dict):
        value.clear()
        for key, item in zip(items[::2], items[1::2], strict=True):
            value[key] = item
    elif isinstance(value, set):
        value.clear()
        value.update(items)
    elif isinstance(value, list | deque | bytearray):
        value.clear()
        value.extend(items)


def copy_into(target: object, source: object) -> None:
    """Give one dict or object the items of another of its type."""
    _refill(target, list(_items(type(source), [source])))


def is_model(cls: type) -> bool:
    """Whether it is a dataclass or a pydantic model."""
    return hasattr(cls, "__dataclass_fields__") or hasattr(cls, "__pydantic_fields__")


def has_parts(cls: type) -> bool:
    return issubclass(cls, _CONTAINERS) or is_model(cls)


@cached
def slot_names(cls: type) -> tuple[str, ...]:
    """Where its instances keep their attributes. `__dict__` counts as one."""
    names = [name for base in cls.__mro__ for name, it in vars(base).items() if type(it) is MemberDescriptorType]
    return tuple(dict.fromkeys(names + ["__dict__"] * bool(cls.__dictoffset__)))
