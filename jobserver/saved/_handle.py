"""One saved room's time in this process's memory: its revision, its commits, and the posts that it has in hand."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

from jobserver.clients import Hub
from jobserver.rooms import records
from jobserver.saved._format import unseal
from jobserver.saved._runner import SavedRunner
from jobserver.saved._store_client import StoreClient
from jobserver.saved._vault import Change
from jobserver.saved.store import Check, Commit, Conflict, Found, StoreError
from jobserver.timer import SteadyTime, to_utc

USE_A_CLUSTER = "processes that share a store should be a cluster; give each the same --cluster"


class Landlord(Protocol):
    hub: Hub
    desk: StoreClient
    steady: SteadyTime
    max_bytes: int
    start_date: int

    def address(self, target: str) -> tuple[str, type | None]: ...
    def posts_have_moved(self) -> None: ...


class SaveHandle:
    """It is the room's `Vault`."""

    host: SavedRunner

    def __init__(self, landlord: Landlord, room: str, found: Found) -> None:
        self._landlord, self.room, self._revision = landlord, room, found.revision
        self.steady, self.max_bytes = landlord.steady, landlord.max_bytes
        self.members_may_return = landlord.hub.directory.has_other_nodes
        self.may_be_taken = landlord.hub.is_real
        self.start_date = landlord.start_date
        self.missed_since = max(landlord.start_date, found.date)
        if self.members_may_return and found.holder is not None:  # when that node died is not known
            self.missed_since = to_utc(landlord.hub.timer.utcnow)
        self.loaded_bytes = None if found.revision is None else found.save or b""
        self.loaded = None if self.loaded_bytes is None else unseal(self.loaded_bytes)
        self.in_hand: set[int] = set()  # the posts that it was given, until their taking is committed
        self.wake_date: int | None = None  # as last committed
        self.held_at: list[int] = []  # the revisions at which its row may name this process as the holder
        self.choked = False  # it could not be saved with the posts that it ran as it was loaded
        self.has_taken_posts = False
        self.failed = self._has_committed = self._fetching = False

    def address(self, target: str) -> tuple[str, type | None]:
        return self._landlord.address(target)

    def commit(self, change: Change) -> None:
        commit = Commit(self.room, self._revision, secrets.randbits(62), change)
        self.held_at.append(commit.revision)
        self._landlord.desk.ask(commit).then(partial(self._answered, commit))

    def check(self) -> None:
        self._landlord.desk.ask(Check(self.room)).then(self._checked)

    def report(self, error: BaseException) -> None:
        self.failed = True
        if self.in_hand and not isinstance(error, StoreError):
            self.choked = not self._has_committed
            error.add_note(f"the room had {len(self.in_hand)} posts, from number {min(self.in_hand)}; they are kept")
        self._landlord.hub.report_unsaved(error, self.room)

    def report_jump(self, seconds: float) -> None:
        effect = 'a cron, and a repeat without missed="burst", runs once for all that time'
        event = "a saved room has too many overdue jobs, and its clock jumps"
        self._landlord.hub.log("warning", event, room=self.room, seconds=round(seconds), effect=effect)

    def taken_over(self, revision: int | None) -> None:
        if revision == self._revision and not self.failed:
            self.failed = True
            if self._has_committed:  # else two have loaded it at once, and nobody has seen the loser
                advice = {} if self.members_may_return else {"mend": USE_A_CLUSTER}
                self._landlord.hub.log(
                    "warning", "another process has taken a saved room over", room=self.room, **advice
                )
            self.host.abandon(records.TAKEN)

    def fetch_posts(self) -> None:
        if self.host.takes_posts and not (self._fetching or self.in_hand):
            self._fetching = True
            self._landlord.desk.ask(lambda store: store.posts(self.room)).then(self._fetched)

    def deliver(self, posts: Sequence[tuple[int, bytes]]) -> None:
        """They wait for the room's next turn."""
        for number, body in posts:
            self.in_hand.add(number)
            self.host.post(records.Deliver(number, body))

    def _fetched(self, posts: Any) -> None:
        self._fetching = False
        if not isinstance(posts, Exception):
            self.deliver(posts)
            self.host.post(records.CatchUp())

    def _checked(self, revision: int | Exception | None) -> None:
        if revision == self._revision:
            self.host.committed()
        else:
            self._stop(revision if isinstance(revision, Exception) else Conflict())

    def _stop(self, error: Exception) -> None:
        if isinstance(error, Conflict):
            self.taken_over(self._revision)
            self.host.abandon(records.TAKEN)
        else:
            self.report(error)
            self.host.abandon(records.UNSAVED)

    def _answered(self, commit: Commit, error: Exception | None) -> None:
        change = commit.change
        if error is not None:
            self._stop(error)
        else:
            self._revision, self.wake_date, self._has_committed = commit.revision, change.wake_date, True
            self.held_at = [] if change.last else [commit.revision]
            self.has_taken_posts |= bool(change.taken)
            self.in_hand.difference_update(change.taken)
            if change.posts or change.taken:
                self._landlord.posts_have_moved()
            self.host.committed()
