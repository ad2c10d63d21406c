"""A dict for very many entries. A plain one stops for tens of milliseconds each time that it outgrows its memory."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeAlias

SPLIT_AT = 16_384
PARTS = 251


class SplitTable:
    def __init__(self, entries: dict[Hashable, Any]) -> None:
        self._parts: list[dict[Hashable, Any]] = [{} for _ in range(PARTS)]
        self._size = len(entries)
        for key, value in entries.items():
            self._parts[hash(key) % PARTS][key] = value

    def __len__(self) -> int:
        return self._size

    def get(self, key: Hashable) -> Any:
        return self._parts[hash(key) % PARTS].get(key)

    def __setitem__(self, key: Hashable, value: Any) -> None:
        part = self._parts[hash(key) % PARTS]
        self._size += key not in part
        part[key] = value

    def __delitem__(self, key: Hashable) -> None:
        del self._parts[hash(key) % PARTS][key]
        self._size -= 1

    def values(self) -> list[Any]:
        return [value for part in self._parts for value in part.values()]


Table: TypeAlias = dict[Hashable, Any] | SplitTable


def split(table: Table) -> Table:
    return SplitTable(table) if isinstance(table, dict) else table
