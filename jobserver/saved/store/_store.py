"""Every read and write of saves and posts. Calls block, and one thread makes them.

A row has a random `revision`, and a commit succeeds only on the revision that its room last saw. So loading changes
nothing, the first commit after it takes the room over, and a former holder can commit no more.

Statements work on many rooms at once: each call into the database lets go of the interpreter's lock, and then waits
for a busy event loop to give it back. Dates are microseconds since 1970.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from jobserver.saved._vault import Change
from jobserver.saved.store._database import Conflict, Database, Locked, Refused, marks, values
from jobserver.saved.store._holders import Holders, Receipt
from jobserver.timer import LAST_DATE

MAX_POSTS_READ = 500  # for one room at a time
ROWS_PER_STATEMENT = 1000

_HELD_BY_ANOTHER = "EXISTS (SELECT 1 FROM jobserver_holders h WHERE h.id = s.holder AND h.alive AND h.id <> ?)"
_FIRST_ADDRESSED = "SELECT p.room FROM jobserver_posts p WHERE p.room {} ORDER BY p.room LIMIT 1"


class Commit(NamedTuple):
    room: str
    old_revision: int | None  # None if it has no row
    revision: int
    change: Change


class Check(NamedTuple):
    """Asks for a room's revision, which is None if it has no row."""

    room: str


class Found(NamedTuple):
    revision: int | None = None
    save: bytes | None = None
    held_by_another: bool = False
    posts: Sequence[tuple[int, bytes]] = ()  # the oldest, with their numbers
    date: int = 0  # of its last commit
    holder: int | None = None  # alive or not


class Page(NamedTuple):
    rooms: list[str]
    cursor: Any  # for the next page; None after the last
    next_date: int | None = None  # when to look again


class Store:
    def __init__(self, database: Database) -> None:
        self._database, self._run = database, database.run
        self.holders = Holders(database)
        self._held: dict[str, int] = {}  # the revisions of the rows that name us as their holder
        self._let_go: set[tuple[str, int]] = set()
        self._unconfirmed: dict[Receipt, Sequence[Commit]] = {}  # the writes whose COMMIT got no answer

    @property
    def description(self) -> str:
        """For the log: a file's absolute path, or the host, port and database that answered. Never a password."""
        return self._database.description

    # Reading

    def load(self, rooms: Sequence[str]) -> list[Found]:
        listed, parameters = values([(room,) for room in rooms])
        addressed = self._run(
            f"SELECT column1 FROM ({listed}) AS v WHERE ({_FIRST_ADDRESSED.format('>= v.column1')}) = column1",
            parameters,
        ).rows
        rows = self._run(
            f"SELECT room, revision, CAST(save AS {self._database.blob}), {_HELD_BY_ANOTHER}, saved_at, holder "
            f"FROM jobserver_saves s WHERE room IN {marks(len(rooms))}",
            [self.holders.me, *rooms],
        ).rows
        found = {
            room: Found(revision, save, bool(held), (), date, holder)
            for room, revision, save, held, date, holder in rows
        }
        for (room,) in addressed:
            found[room] = found.get(room, Found())._replace(posts=self.posts(room))
        return [found.get(room, Found()) for room in rooms]

    def revisions(self, checks: Sequence[Check]) -> list[int | None]:
        rooms = [check.room for check in checks]
        found = dict(
            self._run(f"SELECT room, revision FROM jobserver_saves WHERE room IN {marks(len(rooms))}", rooms).rows
        )
        return [found.get(room) for room in rooms]

    def posts(self, room: str) -> list[tuple[int, bytes]]:
        statement = f"SELECT id, CAST(post AS {self._database.blob}) FROM jobserver_posts WHERE room = ?"
        return self._run(f"{statement} ORDER BY id LIMIT {MAX_POSTS_READ}", [room]).rows

    def rooms_of(self, user: str) -> list[str]:
        rows = self._run(
            "SELECT s.room FROM jobserver_members m JOIN jobserver_saves s ON s.room = m.room WHERE m.member = ? "
            "ORDER BY s.saved_at DESC",
            [user],
        ).rows
        return [room for (room,) in rows]

    def due(self, kinds: Sequence[str], now: int, cursor: Any, most: int, *, look_ahead: bool = False) -> Page:
        """The rooms with a job that is due, and no other live holder. Looking ahead reads past all the awake rooms."""
        rows = self._run(
            "SELECT wake_at, room FROM jobserver_saves s WHERE wake_at <= ? AND (wake_at, room) > (?, ?) "
            f"AND kind IN {marks(len(kinds))} AND NOT {_HELD_BY_ANOTHER} ORDER BY wake_at, room LIMIT {most}",
            [now, *(cursor or (-LAST_DATE, "")), *kinds, self.holders.me],
        ).rows
        rooms = [room for _, room in rows]
        if len(rows) == most:
            return Page(rooms, rows[-1])
        if not look_ahead:
            return Page(rooms, None)
        later = self._run(
            "SELECT wake_at FROM jobserver_saves WHERE wake_at > ? AND wake_at < ? "
            "AND (holder IS NULL OR holder <> ?) ORDER BY wake_at LIMIT 1",
            [now, LAST_DATE, self.holders.me],
        ).rows
        return Page(rooms, None, later[0][0] if later else None)

    def addressed(self, kinds: Sequence[str], cursor: Any, most: int, *, only_ours: bool = False) -> Page:
        """The rooms with a post, and no other live holder. A page may be short, or empty, and still not the last.

        Each room costs a few lookups in an index, however many posts wait. Subqueries that give one value keep it so:
        PostgreSQL turns DISTINCT and EXISTS into joins, which may read a whole table for each page.
        """
        if only_ours:  # no more than are in memory, so they are all read at once, and the cursor is the rest
            rooms = cursor or [room for room in self._our_addressed() if _kind(room) in kinds]
            return Page(rooms[:most], rooms[most:] or None)
        rows = self._run(
            f"WITH RECURSIVE walk (room, step) AS (SELECT ({_FIRST_ADDRESSED.format('> ?')}), 1 UNION ALL "
            f"SELECT ({_FIRST_ADDRESSED.format('> walk.room')}), step + 1 FROM walk "
            f"WHERE room IS NOT NULL AND step < {most}) "
            f"SELECT room, (SELECT {_HELD_BY_ANOTHER} FROM jobserver_saves s WHERE s.room = walk.room) "
            "FROM walk WHERE room IS NOT NULL ORDER BY step",
            [cursor or "", self.holders.me],
        ).rows
        rooms = [room for room, held_by_another in rows if _kind(room) in kinds and not held_by_another]
        return Page(rooms, rows[-1][0] if len(rows) == most else None)

    def _our_addressed(self) -> list[str]:
        has_post = f"({_FIRST_ADDRESSED.format('>= s.room')}) = s.room"
        rows = self._run(f"SELECT room FROM jobserver_saves s WHERE holder = ? AND {has_post}", [self.holders.me]).rows
        return sorted(room for (room,) in rows)

    def listing(self) -> Iterator[tuple[str, int, int, int, int | None]]:
        """Each save's room, version, size, date and date of waking."""
        after = ""
        while rows := self._run(
            "SELECT room, version, length(save), saved_at, wake_at FROM jobserver_saves WHERE room > ? "
            f"ORDER BY room LIMIT {ROWS_PER_STATEMENT}",
            [after],
        ).rows:
            yield from rows
            after = rows[-1][0]

    # Writing

    def write(
        self, commits: Sequence[Commit], still_wanted: Callable[[], bool] = lambda: True, *, wait: bool = True
    ) -> None:
        """All or none. After a `StoreError`, only `confirm` can say which. `wait` is for locks, briefly."""
        with self._database.transaction():
            if not wait:
                self._database.stop_waiting_for_locks()
            receipt = self._count_transaction()
            self._update([each for each in commits if each.change.save and each.old_revision is not None])
            self._insert([each for each in commits if each.change.save and each.old_revision is None])
            self._delete([each for each in commits if not each.change.save])
            self._move_posts([each.change for each in commits])
            self._list_members([each for each in commits if each.change.users is not None])
            if not still_wanted():  # a room may have given up while this waited for a lock
                raise Refused("it was withdrawn")
            self._unconfirmed[receipt] = commits
        del self._unconfirmed[receipt]
        self._note_held(commits)

    def confirm(self) -> Iterator[Commit]:
        """Gives the commits that have happened though their `write` raised `StoreError`.

        A transaction that has not ended yet stays in doubt. Until it is settled, write nothing for its rooms.
        """
        for receipt, commits in list(self._unconfirmed.items()):
            try:
                with self._database.transaction():
                    self._database.stop_waiting_for_locks()
                    happened = self.holders.was_committed(receipt)
            except Locked:
                continue
            del self._unconfirmed[receipt]
            if happened:
                self._note_held(commits)
                yield from commits

    def rooms_in_doubt(self) -> set[str]:
        return {each.room for commits in self._unconfirmed.values() for each in commits}

    def locked_rooms(self, rooms: list[str]) -> set[str]:
        """It can't see a room that another transaction is creating."""
        with self._database.transaction():
            return self._lock(rooms)

    def let_go(self, room: str, revisions: Sequence[int]) -> None:
        """It has left memory without a last commit. If its row is at one of these, the next beat frees it."""
        self._let_go.update((room, revision) for revision in revisions)

    def beat(self) -> dict[str, int]:
        """Show that this process lives. Gives the rooms that others have taken from it, with our last revisions."""
        in_doubt = self.rooms_in_doubt()
        gone = {room for room, revision in self._let_go if self._held.get(room) == revision}
        with self._database.transaction():
            self._count_transaction()
            self.holders.bury_the_silent()
            later = in_doubt | self._lock(list(gone))
            freed = list(gone - later)
            for rooms in _chunks(freed):
                statement = f"UPDATE jobserver_saves SET holder = NULL WHERE room IN {marks(len(rooms))} AND holder = ?"
                self._run(statement, [*rooms, self.holders.me])
        self._let_go = {(room, revision) for room, revision in self._let_go if room in later}
        for room in freed:
            del self._held[room]
        ours = "FROM jobserver_saves WHERE holder = ?"
        if self._run(f"SELECT count(*) {ours}", [self.holders.me]).rows[0][0] == len(self._held):
            return {}
        kept = {room for (room,) in self._run(f"SELECT room {ours}", [self.holders.me]).rows}
        return {room: self._held.pop(room) for room in self._held.keys() - kept - in_doubt}

    def retire(self) -> None:
        """End this holder. Whatever is written next is written by a new one."""
        with self._database.transaction():
            self.holders.retire()
        self.holders, self._held = Holders(self._database), {}

    def close(self) -> None:
        self._database.close()

    def _count_transaction(self) -> Receipt:
        return self.holders.beat(unread={receipt.row for receipt in self._unconfirmed})

    def _lock(self, rooms: list[str]) -> set[str]:
        """Lock the rows of these rooms, and give the rooms whose rows another transaction has."""
        busy: set[str] = set()
        for some in _chunks(rooms):
            select = f"SELECT room FROM jobserver_saves WHERE room IN {marks(len(some))}"
            ours = self._run(f"{select} {self._database.skip_locked}", some).rows
            if len(ours) < len(some):
                busy.update(room for (room,) in set(self._run(select, some).rows) - set(ours))
        return busy

    def _fields(self, commit: Commit) -> tuple[object, ...]:
        change = commit.change
        holder = None if change.last else self.holders.me
        return commit.revision, holder, change.wake_date, change.date, change.version, change.save

    def _update(self, commits: Sequence[Commit]) -> None:
        if commits:
            rows, parameters = values([(each.room, each.old_revision, *self._fields(each)) for each in commits])
            self._change(
                len(commits),
                "UPDATE jobserver_saves AS s SET revision = v.column3, holder = CAST(v.column4 AS BIGINT), "
                "wake_at = CAST(v.column5 AS BIGINT), saved_at = v.column6, version = v.column7, save = v.column8 "
                f"FROM ({rows}) AS v WHERE s.room = v.column1 AND s.revision = v.column2",
                parameters,
            )

    def _insert(self, commits: Sequence[Commit]) -> None:
        if commits:
            rows, parameters = values([(each.room, _kind(each.room), *self._fields(each)) for each in commits])
            self._change(len(commits), f"INSERT INTO jobserver_saves {rows} ON CONFLICT DO NOTHING", parameters)

    def _delete(self, commits: Sequence[Commit]) -> None:
        for room, revision, *_ in commits:
            if revision is not None:
                self._change(1, "DELETE FROM jobserver_saves WHERE room = ? AND revision = ?", [room, revision])
            elif self._run("SELECT 1 FROM jobserver_saves WHERE room = ?", [room]).rows:
                raise Conflict

    def _move_posts(self, changes: Sequence[Change]) -> None:
        for numbers in _chunks([number for change in changes for number in change.taken]):
            self._change(len(numbers), f"DELETE FROM jobserver_posts WHERE id IN {marks(len(numbers))}", numbers)
        for posts in _chunks([post for change in changes for post in change.posts]):
            rows, parameters = values([(room, _kind(room), body) for room, body in posts])
            self._run(f"INSERT INTO jobserver_posts (room, kind, post) {rows}", parameters)

    def _list_members(self, commits: Sequence[Commit]) -> None:
        if commits:
            rooms = [each.room for each in commits]
            self._run(f"DELETE FROM jobserver_members WHERE room IN {marks(len(rooms))}", rooms)
        for members in _chunks([(each.room, user) for each in commits for user in each.change.users or ()]):
            rows, parameters = values(members)
            self._run(f"INSERT INTO jobserver_members {rows}", parameters)

    def _change(self, rows: int, statement: str, parameters: Sequence[object]) -> None:
        if self._run(statement, parameters).changed != rows:
            raise Conflict

    def _note_held(self, commits: Sequence[Commit]) -> None:
        for room, _, revision, change in commits:
            if change.last:
                self._held.pop(room, None)
            else:
                self._held[room] = revision


def _kind(room: str) -> str:
    return room.partition(":")[0]


def _chunks(items: list[Any]) -> Iterator[list[Any]]:
    return (items[at : at + ROWS_PER_STATEMENT] for at in range(0, len(items), ROWS_PER_STATEMENT))
