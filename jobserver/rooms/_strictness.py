"""Refuses the arguments that pydantic's strict mode lets through, and that a game would not expect."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

from jobserver.wire import MAX_DEPTH, Unsendable, check_number


def hidden_fields(schema: object) -> set[str]:
    """The names of the fields that begin with an underscore. pydantic would let a client set those."""
    nodes = list(_nodes(schema))
    if any(node.get("type") == "generator" for node in nodes):
        raise TypeError("an Iterable would be checked only as the game reads it, so use a list")
    names = [node["name"] for node in nodes if node.get("type") == "dataclass-field"]
    names += [name for node in nodes if node.get("type") == "typed-dict" for name in node["fields"]]
    return {name for name in names if name.startswith("_")}


def _nodes(schema: object) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        yield from _nodes([part for key, part in schema.items() if key != "default" or schema.get("type") != "default"])
    elif isinstance(schema, list | tuple):
        for part in schema:
            yield from _nodes(part)


def check_parsed_numbers(value: object, depth_left: int = MAX_DEPTH + 1) -> None:
    """Those that came as strings: a dict's keys, a `Decimal`, a `complex`. Raises `Unsendable`."""
    if type(value) in (str, int, float, bool):  # as most are, and these were checked with the JSON
        return
    if isinstance(value, Decimal | complex):
        check_number(complex(value).real)
        check_number(complex(value).imag)
    for step, part in parts(value) if depth_left else ():
        try:
            check_parsed_numbers(check_number(step), 0)
            check_parsed_numbers(part, depth_left - 1)
        except Unsendable as error:
            raise error.within(step) from None


def parts(value: Any) -> Iterator[tuple[object, object]]:
    """Those of any container or object, each with its key, name or index."""
    if isinstance(value, Mapping):
        yield from value.items()
    elif isinstance(value, BaseModel):
        yield from value
    elif dataclasses.is_dataclass(value):
        yield from ((field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value))
    elif isinstance(value, list | tuple | set | frozenset | deque):
        yield from enumerate(value)
