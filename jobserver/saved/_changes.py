"""Packs a saved room, and sees whether that is anything new."""

from __future__ import annotations

from jobserver.rooms import records
from jobserver.saved._core import SavedCore
from jobserver.saved._format import Member, Save, seal
from jobserver.saved._vault import Change, user_key
from jobserver.wire import check_plain

_NOBODY = frozenset[str]()


def check_size(what: str, data: bytes, max_bytes: int) -> None:
    if len(data) > max_bytes:
        raise ValueError(f"{what} is {len(data)} bytes, which is over --max-state ({max_bytes})")


class Changes:
    def __init__(self, core: SavedCore, version: int, while_asleep: str, max_bytes: int, loaded: Save | None) -> None:
        self._core, self._version, self._while_asleep, self._max_bytes = core, version, while_asleep, max_bytes
        self._body = b""  # of the last one; so the first is always new, and takes the room over
        self._data: dict[int, records.Data] = {}  # the members' in that, by seat
        self._users = (loaded and loaded.users) or _NOBODY

    def take(self, state: object, last: bool) -> Change | None:
        """What there is to commit, if anything. Raises if the room can't be saved."""
        core, clock = self._core, self._core.clock
        data = wake_date = None
        expected = _NOBODY
        if not (last and core.deleted):
            if type(state) is not dict:
                raise TypeError(f"state must be a dict, not {type(state).__name__}")
            check_plain("state", state)
            image, members = clock.image(), core.roll()
            save = Save(clock.time, self._version, state, image, members, core.matching.wanted, core.dropped_users())
            body = save.body()
            # A clock that stands still would go back to its last commit, and a player may have been told the time.
            tells_time = self._while_asleep == "pause" and core.output
            if body == self._body and not (last or core.posts or core.taken or tells_time):
                return None
            self._body, data = body, seal(clock.time, body)
            check_size("the save", data, self._max_bytes)
            wake_date = None if self._while_asleep == "catch_up" else clock.wake_date(image)
            self._tell_clients(members)
            expected = save.users or _NOBODY
        posts, taken, core.posts, core.taken = core.posts, core.taken, [], []
        before, self._users = self._users, expected
        users = None if self._users == before else frozenset(map(user_key, self._users))
        return Change(data, self._version, clock.date, wake_date, last, posts, taken, users)

    def _tell_clients(self, members: list[Member]) -> None:
        """Ahead of the lines that speak of it. Else a client that loses the room would have its gold back."""
        before, self._data = self._data, {each.seat: each.data for each in members if each.absent_since is None}
        self._core.output[:0] = [
            records.Kept(seat, data) for seat, data in self._data.items() if before.get(seat) != data
        ]
