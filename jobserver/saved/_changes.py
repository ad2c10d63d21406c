"""Puts a saved room's next commit together, and sees whether that is anything new."""

from __future__ import annotations

from jobserver.rooms import records
from jobserver.saved._core import SavedCore
from jobserver.saved._format import Member, Save, seal
from jobserver.saved.store import Change, user_key

_NOBODY = frozenset[str]()


class Changes:
    def __init__(self, core: SavedCore, version: int, while_asleep: str, loaded: Save | None) -> None:
        self._core, self._version, self._while_asleep = core, version, while_asleep
        self._body = b""  # of the last one; so the first is always new, and takes the room over
        self._data: dict[int, records.Data] = {}  # the members' in that, by seat
        self._users = (loaded and loaded.users) or _NOBODY

    def take(self, last: bool) -> Change | None:
        """What there is to commit, if anything."""
        core, clock, checkpoint = self._core, self._core.clock, self._core.jobs.checkpoint
        data = wake_date = None
        expected = _NOBODY
        if not (last and core.deleted):
            if (error := checkpoint.refresh_state()) is not None:
                core.jobs.report(error)
            image, members, began = clock.image(), core.roll(), int(clock.began) if clock.steady else None
            save = Save(
                clock.time, self._version, None, image, members, core.matching.wanted, core.dropped_users(), began
            )
            body = save.body(checkpoint.packed_state)
            # A clock that stands still may go back a little after a crash, and a player may have been told the time.
            tells_time = self._while_asleep == "pause" and core.output
            if body == self._body and not (last or core.rows or tells_time):
                return None
            self._body, data = body, seal(clock.time, body)
            wake_date = None if self._while_asleep == "catch_up" else clock.wake_date(image)
            self._tell_clients(members)
            expected = save.users or _NOBODY
        rows, core.rows = core.rows, []
        before, self._users = self._users, expected
        users = None if self._users == before else frozenset(map(user_key, self._users))
        return Change(data, self._version, clock.date, wake_date, last, rows, users)

    def _tell_clients(self, members: list[Member]) -> None:
        """Ahead of the lines that speak of it. Else a client that loses the room would have its gold back."""
        before, self._data = self._data, {each.seat: each.data for each in members if each.absent_since is None}
        changed = [records.Kept(seat, data) for seat, data in self._data.items() if before.get(seat) != data]
        self._core.output[:0] = changed
