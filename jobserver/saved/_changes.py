"""Puts a saved room's next commit together, and sees whether that is anything new."""

from __future__ import annotations

from jobserver.rooms import records
from jobserver.saved._core import SavedCore
from jobserver.saved._format import Save, SavedMember, seal
from jobserver.saved.store import Change, user_key

_NOBODY = frozenset[str]()


class Changes:
    def __init__(self, core: SavedCore, version: int, while_asleep: str, loaded: Save | None) -> None:
        self._core, self._version, self._while_asleep = core, version, while_asleep
        self._head = self._state = b""  # of the last one; so the first is always new, and takes the room over
        self._data: dict[int, records.Data] = {}  # the members' in that, by seat
        self._users = (loaded and loaded.users) or _NOBODY
        self._wake_date: int | None = None

    def take(self, last: bool) -> Change | None:
        """What there is to commit, if anything."""
        core, clock, checkpoint = self._core, self._core.clock, self._core.jobs.checkpoint
        data, users_before = None, self._users
        if last and core.deleted:
            self._users, self._wake_date = _NOBODY, None
        else:
            if (error := checkpoint.refresh_state()) is not None:
                core.jobs.report(error)
            has_changed = self._renew_head() or checkpoint.packed_state != self._state
            # A clock that stands still may go back a little after a crash, and a player may have been told the time.
            tells_time = self._while_asleep == "pause" and core.output
            if not (has_changed or last or core.rows or tells_time):
                return None
            self._state = checkpoint.packed_state
            data = seal(clock.time, self._head + self._state)
        rows, core.rows = core.rows, []
        users = None if self._users == users_before else frozenset(map(user_key, self._users))
        return Change(data, self._version, clock.date, self._wake_date, last, rows, users)

    def _renew_head(self) -> bool:
        """True if anything but the state and the time has changed."""
        core, clock = self._core, self._core.clock
        image, members, began = clock.snapshot().image, core.roll(), int(clock.began) if clock.steady else None
        save = Save(clock.time, self._version, None, image, members, core.matching.wanted, core.dropped_users(), began)
        if (head := save.head()) == self._head:
            return False
        self._head, self._users = head, save.users or _NOBODY
        self._wake_date = None if self._while_asleep == "catch_up" else clock.wake_date(image)
        self._tell_clients(members)
        return True

    def _tell_clients(self, members: list[SavedMember]) -> None:
        """Ahead of the lines that speak of it. Else a client that loses the room would have its gold back."""
        before, self._data = self._data, {each.seat: each.data for each in members if each.absent_since is None}
        changed = [records.Kept(seat, data) for seat, data in self._data.items() if before.get(seat) != data]
        self._core.output[:0] = changed
