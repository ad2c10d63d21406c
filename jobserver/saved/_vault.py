"""What a saved room needs of the store, and what it gives to it."""

from __future__ import annotations

from hashlib import sha256
from typing import NamedTuple, Protocol

from jobserver.saved._format import Save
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
    users: frozenset[str] | None = None  # its members, present or absent, by `user_key`; None if as before

    def after(self, earlier: Change | None) -> Change:
        """This change and one that was never sent, as one."""
        if earlier is None:
            return self
        users = earlier.users if self.users is None else self.users
        return self._replace(posts=earlier.posts + self.posts, taken=earlier.taken + self.taken, users=users)


def user_key(user_id: str) -> str:
    """What stands for a user in a database, which may not take every string."""
    return sha256(user_id.encode(errors="surrogatepass")).hexdigest()


class Vault(Protocol):
    """One saved room's place in the store, for one time in memory."""

    room: str  # kind:name
    loaded: Save | None
    loaded_bytes: bytes | None  # kept until the hub has the room
    max_bytes: int
    steady: SteadyTime
    start_date: int  # of this process
    missed_since: int  # the date from which those whom the save has as present are absent
    may_be_taken: bool  # by another process
    members_may_return: bool  # from other nodes, having lost it with its last one

    def address(self, target: str) -> tuple[str, type | None]:
        """The room that a post is for, and its class, which a replay may lack. Raises if there can be none."""

    def commit(self, change: Change) -> None:
        """Answered, later, by the host's `committed` or `abandon`."""

    def check(self) -> None:
        """See that no other process has taken the room. It is answered as a commit is."""

    def report(self, error: BaseException) -> None:
        """The room can't be saved, and stops."""

    def report_jump(self, seconds: float) -> None:
        """The room has too many overdue jobs to run each at its own time, so its clock skips ahead."""
