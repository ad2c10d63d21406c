"""What a saved room needs of the store, and what it gives to it."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from jobserver.rooms.saved._save import Save
from jobserver.timer import SteadyTime


class Post(NamedTuple):
    room: str
    body: bytes


class Change(NamedTuple):
    """One commit. Dates are microseconds since 1970."""

    save: bytes | None  # None removes it
    version: int
    date: int
    wake_date: int | None
    last: bool  # the room is leaving memory
    posts: list[Post]
    taken: list[int]  # the numbers of the posts that it has run

    def after(self, earlier: Change | None) -> Change:
        """This change and one that was never sent, as one."""
        return self._replace(posts=earlier.posts + self.posts, taken=earlier.taken + self.taken) if earlier else self


class Vault(Protocol):
    """One saved room's place in the store, for one time in memory."""

    room: str  # kind:name
    loaded: Save | None
    max_bytes: int
    steady: SteadyTime
    members_may_return: bool  # from other nodes, having lost it with its last one

    def address(self, target: str) -> tuple[str, type]:
        """The room that a post is for, and its class. Raises if there can be no such room."""

    def commit(self, change: Change) -> None:
        """Answered, later, by the host's `committed` or `abandon`."""

    def report(self, error: BaseException) -> None:
        """The room can't be saved, and stops."""
