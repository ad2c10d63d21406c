"""The last good contents of a saved room: its `state` and `listing`, its saved timers, and its members' data."""

from __future__ import annotations

from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple

from jobserver.rooms import Member, attempt, listing_json, travelling_copy
from jobserver.saved._snapshot import Snapshot
from jobserver.saved._values import state_codec
from jobserver.timer import SavedClock
from jobserver.wire import pack, plain_copy

if TYPE_CHECKING:
    from jobserver.saved._room import SavedRoom

OTHER_BYTES = 96  # what a save has besides


class _Part(NamedTuple):
    snapshot: Any
    packed: bytes = b""  # of the state
    size: int = 0


_NOTHING = _Part(Snapshot.of([]))


class Checkpoint:
    """Only the parts that have changed are checked and packed anew."""

    def __init__(self, room: SavedRoom[Any], clock: SavedClock, seats: dict[int, Member]) -> None:
        self._room, self._timers, self._seats = room, clock.checkpoint, seats
        self.codec = state_codec(type(room))
        self.max_bytes = 0
        self.seconds = 0.0  # that it last took to advance
        self._state = self._listing = self._data = _NOTHING
        self.may_be_stale = True  # code outside the room's jobs has had its turn, and may have changed `state`

    @property
    def size(self) -> int:
        """Of the save, but for its members' names and ids."""
        return self._state.size + self._timers.size + self._data.size + OTHER_BYTES

    @property
    def packed_state(self) -> bytes:
        return self._state.packed

    @property
    def listing(self) -> list[Any]:
        """As a `Save` has it."""
        return list(self._listing.snapshot.roots)

    def start_from(self, stored_state: dict[Any, Any]) -> None:
        """Take the size of a save that has been loaded. A new field or job must not lock a room that is full."""
        size = len(pack(stored_state)) + self.max_bytes // 16
        self._state = _NOTHING._replace(size=size)
        self._timers.accept(self._timers.read(_packed_size))

    def advance(self) -> None:
        """Accept what a job has done. If that can't be saved, this raises, and the checkpoint stays where it was."""
        began = monotonic()
        state, timers, data = self._read_state(), self._timers.read(_packed_size), self._read_data()
        listing, self.seconds = self._read_listing(), monotonic() - began
        self._check_size(state.size + timers.size + data.size + OTHER_BYTES)
        self._state, self._listing, self._data = state, listing, data
        self._timers.accept(timers)

    def refresh(self) -> BaseException | None:
        """Accept what has happened outside the jobs."""
        self._timers.accept(self._timers.read(_packed_size))
        self._data = self._read_data()
        return self.refresh_state()

    def refresh_state(self) -> BaseException | None:
        """A state that can't be saved is put back, and gives its error."""
        was_stale, self.may_be_stale = self.may_be_stale, False
        if was_stale and (error := attempt(self._accept_state)[1]) is not None:
            self._put_state_back()
            error.add_note("state was changed outside the room's jobs, and has been put back")
            return error
        return None

    def put_back(self) -> None:
        self._put_state_back()
        self._timers.put_back()
        self._data.snapshot.put_back()
        for member, data in zip(self._seats.values(), self._data.snapshot.roots, strict=True):
            member.session.data = data

    def _put_state_back(self) -> None:
        (self._room.state,) = self._state.snapshot.roots
        self._state.snapshot.put_back()
        vars(self._room).pop("listing", None)
        for listing in self._listing.snapshot.roots:
            vars(self._room)["listing"] = listing
        self._listing.snapshot.put_back()

    def _accept_state(self) -> None:
        state, listing = self._read_state(), self._read_listing()
        self._check_size(self.size + state.size - self._state.size)
        self._state, self._listing = state, listing

    def _check_size(self, size: int) -> None:
        if size > self.max_bytes and size > self.size:
            raise ValueError(f"the save would be {size} bytes, which is over --max-state ({self.max_bytes})")

    def _read_state(self) -> _Part:
        if (snapshot := self._state.snapshot.renewed([self._room.state])) is self._state.snapshot:
            return self._state
        packed = self.codec.pack(snapshot)
        return _Part(snapshot, packed, len(packed))

    def _read_listing(self) -> _Part:
        """One that is the class's, or a property, is not saved."""
        own = [vars(self._room)["listing"]] if "listing" in vars(self._room) else []
        if not (own or self._listing.snapshot.roots):
            return self._listing
        if (snapshot := self._listing.snapshot.renewed(own)) is self._listing.snapshot:
            return self._listing
        for listing in own:  # to fail the job, if it can't be shown or saved
            listing_json(plain_copy("listing", listing, subclasses=True))
        return _Part(snapshot)

    def _read_data(self) -> _Part:
        data = [member.session.data for member in self._seats.values()]
        if (snapshot := self._data.snapshot.renewed(data)) is self._data.snapshot:
            return self._data
        # Entries that aren't plain are not saved, and an empty dict is not the game's doing.
        packed = attempt(pack, data)[0] or pack([travelling_copy(each)[0] for each in data])
        return _Part(snapshot, size=len(packed) - len(data) - 1)


def _packed_size(value: object) -> int:
    return len(pack(value))
