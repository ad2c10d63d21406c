"""A dict for very many entries. A plain one stops for tens of milliseconds each time that it outgrows its memory."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

SPLIT_AT = 16_384
PARTS = 251


class SplitTable:
    def __init__(self, entries: dict[Hashable, Any]) -> None:
        self._parts: list[dict[Hashable, Any]] = [{} for _ in range(PARTS)]
        for key, value in entries.items():
            self._parts[hash(key) % PARTS][key] = value

    def get(self, key: Hashable) -> Any:
        return self._parts[hash(key) % PARTS].get(key)

    def __setitem__(self, key: Hashable, value: Any) -> None:
        self._parts[hash(key) % PARTS][key] = value

    def __delitem__(self, key: Hashable) -> None:
        del self._parts[hash(key) % PARTS][key]

    def values(self) -> list[Any]:
        return [value for part in self._parts for value in part.values()]
