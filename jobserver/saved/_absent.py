"""Those whom a saved room expects back. Dates are microseconds.

Members who were in it when it last stopped keep their seat and their data. Users who have dropped out keep neither:
the room only knows that their next login should lead here. Either may have been a spectator, and comes back as one.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from jobserver.rooms import records, travelling_copy
from jobserver.saved._format import SavedMember

KEPT_SECONDS = 300


def as_absent(member: SavedMember, missed_since: int, start_date: int) -> SavedMember:
    """A user's time starts anew with each restart, as nobody can log in while the server is down."""
    since = member.absent_since or missed_since
    return member._replace(absent_since=since if member.user_id is None else max(since, start_date))


class Absent:
    def __init__(
        self,
        members: Iterable[SavedMember] = (),
        dropped: Mapping[str, int] = {},
        dropped_spectators: Iterable[str] = (),
        *,
        may_return: bool = False,
    ) -> None:
        self._members = {each.seat: each for each in members}
        self._dropped = dict(dropped)  # when each user left
        self._dropped_spectators = set(dropped_spectators)
        self._may_return = may_return
        self._recalled: dict[int, int] = {}  # seats, by session id

    def add(self, member: SavedMember) -> None:
        self._members[member.seat] = member

    def note_drop(self, user_id: str, date: int, *, spectator: bool) -> None:
        self._dropped[user_id] = date
        self._dropped_spectators.add(user_id) if spectator else self._dropped_spectators.discard(user_id)

    def forget_drop(self, user_id: str | None) -> None:
        if user_id is not None:
            self._dropped.pop(user_id, None)

    def forget_all_drops(self) -> None:
        self._dropped = {}

    def forget_spectators(self) -> None:
        """The room is going to sleep, and they don't wake it."""
        self._dropped = {user: left for user, left in self._dropped.items() if user not in self._dropped_spectators}
        self._members = {seat: each for seat, each in self._members.items() if not each.spectator}

    def dropped_spectators(self) -> list[str]:
        self._dropped_spectators.intersection_update(self._dropped)
        return sorted(self._dropped_spectators)

    def dropped(self, date: int) -> dict[str, int]:
        self._dropped = {user: left for user, left in self._dropped.items() if date - left <= KEPT_SECONDS * 10**6}
        return self._dropped

    def recall(self, seat: int, user_id: str | None, date: int) -> tuple[bool, records.Data | None] | None:
        """The answer to a `Recall`."""
        kept = self.still_kept(date)
        if user_id is not None:
            seat = next((each.seat for each in kept if each.user_id == user_id), 0)
        if (member := self._members.get(seat)) is None:
            return (user_id in self._dropped_spectators, None) if user_id in self.dropped(date) else None
        if user_id is None:
            self._recalled[member.id] = seat
        return member.spectator, travelling_copy(member.data)[0]

    def let_go(self, session_id: int, user_id: str | None) -> None:
        """It has taken its data back. A session's id alone says nothing, as those start anew after a restart."""
        if session_id in self._recalled:
            self._members.pop(self._recalled.pop(session_id), None)
        if user_id is not None:
            self._members = {seat: each for seat, each in self._members.items() if each.user_id != user_id}

    def users_with_seats(self, date: int) -> set[str]:
        return {each.user_id for each in self.still_kept(date) if each.user_id is not None and not each.spectator}

    def awaited_for(self, date: int) -> int:
        """How much longer the room should stay for them."""
        waits = (
            _left(member, records.RETURN_SECONDS, date) for member in self._members.values() if not member.spectator
        )
        return min(max([0, *waits]), records.RETURN_SECONDS * 10**6) if self._may_return else 0

    def still_kept(self, date: int) -> list[SavedMember]:
        self._members = {seat: each for seat, each in self._members.items() if _left(each, KEPT_SECONDS, date) >= 0}
        return list(self._members.values())


def _left(member: SavedMember, seconds: int, date: int) -> int:
    return (member.absent_since or 0) + seconds * 10**6 - date
