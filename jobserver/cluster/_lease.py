"""What Redis holds for an open room: who has it."""

from __future__ import annotations

from typing import NamedTuple


class Lease(NamedTuple):
    """A node's id is random and is used for one life only, so a node and an epoch never come twice."""

    node: str
    epoch: str
    kind: str
    name: str

    @classmethod
    def parse(cls, stored: bytes) -> Lease:
        return cls(*stored.decode().split(" "))

    def address(self, key: str) -> str:
        """What messages call the room. A former owner's match nothing."""
        return f"{self.epoch} {key}"

    def __str__(self) -> str:
        return " ".join(self)
