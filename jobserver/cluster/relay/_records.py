"""What passes between the two ends of a relay."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

# Up, to the session


class Ask(NamedTuple):
    claim: list[Any]
    format: str
    address: str
    resumable: bool


class Hear(NamedTuple):
    kind: str
    fields: list[Any]
    wants_receipt: bool


class Lost(NamedTuple):
    pass


class Back(NamedTuple):
    address: str


# Down, to the connection


class Verdict(NamedTuple):
    problem: list[Any] | None


class Out(NamedTuple):
    data: bytes
    is_flush: bool


class Receipt(NamedTuple):
    pass


class Reformat(NamedTuple):
    format: str


class Untie(NamedTuple):
    pass


class Cut(NamedTuple):
    cause: str


class Shut(NamedTuple):
    cause: str


Up: TypeAlias = Ask | Hear | Lost | Back
Down: TypeAlias = Verdict | Out | Receipt | Reformat | Untie | Cut | Shut
