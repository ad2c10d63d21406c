"""A room's lease, as the engine stores it."""

from __future__ import annotations

from typing import NamedTuple

from jobserver.wire import Problem

UNAVAILABLE = Problem("unavailable", "the cluster can't do that at the moment; try again shortly")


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
