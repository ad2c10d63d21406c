"""For a script that visits every room, tape or connection."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

T = TypeVar("T")

ITEMS_PER_TURN = 200


def in_turns(items: Iterable[T], visit: Callable[[T], object]) -> Generator[float, None, None]:
    """It visits those that are there at its start, and lets other work run on the way."""
    for number, item in enumerate(list(items), 1):
        visit(item)
        if number % ITEMS_PER_TURN == 0:
            yield 0
