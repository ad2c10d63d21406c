"""The last good contents of a saved room: its `state`, its saved timers, and its members' data."""

from __future__ import annotations

from operator import is_
from typing import TYPE_CHECKING, Any

from jobserver.rooms import Stay, attempt, travelling_copy
from jobserver.saved._snapshot import Snapshot
from jobserver.saved._values import state_codec
from jobserver.timer import SavedClock, TimerSnapshot
from jobserver.wire import pack

if TYPE_CHECKING:
    from jobserver.saved._room import SavedRoom

OTHER_BYTES = 64  # what a save has besides


class Checkpoint:
    """Only the parts that have changed are checked and packed anew."""

    def __init__(self, room: SavedRoom[Any], clock: SavedClock, stays: dict[int, Stay]) -> None:
        self._room, self._clock, self._stays = room, clock, stays
        self.codec = state_codec(type(room))
        self.max_bytes = 0
        self.packed_state = b""
        self._state = Snapshot(object())  # which no state is
        self._timers: TimerSnapshot | None = None
        self._data = Snapshot([])  # of the list of the members' dicts
        self._timers_size = self._data_size = 0

    @property
    def size(self) -> int:
        """Of the save, but for its members' names and ids."""
        return len(self.packed_state) + self._timers_size + self._data_size + OTHER_BYTES

    def start_from(self, stored_state: dict[Any, Any]) -> None:
        """Take the size of a save that has been loaded, as code that doesn't grow it may go on with it."""
        self.packed_state = pack(stored_state)
        self._take_timers_and_data()

    def advance(self) -> None:
        """Accept what a job has done. If that can't be saved, this raises, and the checkpoint stays where it was."""
        packed, timers, data = self._new_state(), self._new_timers(), self._new_data()
        timers_size = self._timers_size if timers is None else len(pack(timers.image))
        data_size = self._data_size if data is None else _size_of(data)
        self._check_size(len(packed or self.packed_state) + timers_size + data_size + OTHER_BYTES)
        self._take_state(packed)
        self._timers, self._timers_size = timers or self._timers, timers_size
        self._data, self._data_size = self._data if data is None else Snapshot(data), data_size

    def refresh(self) -> BaseException | None:
        """Accept what has happened outside the jobs. A state that can't be saved is put back, and gives its error."""
        self._take_timers_and_data()
        return self.refresh_state()

    def refresh_state(self) -> BaseException | None:
        packed, error = attempt(self._new_state)
        if packed is not None:
            error = attempt(self._check_size, self.size + len(packed) - len(self.packed_state))[1]
        if error is None:
            self._take_state(packed)
        else:
            self._put_state_back()
            error.add_note("state was changed outside the room's jobs, and has been put back")
        return error

    def put_back(self) -> None:
        self._put_state_back()
        assert self._timers is not None
        self._clock.put_back(self._timers)
        self._data.put_back()
        for stay, data in zip(self._stays.values(), self._data.root, strict=True):
            stay.session.data = data

    def _check_size(self, size: int) -> None:
        if size > max(self.max_bytes, self.size):
            raise ValueError(f"the save would be {size} bytes, which is over --max-state ({self.max_bytes})")

    # These three give None for a part that is as it was.

    def _new_state(self) -> bytes | None:
        state = self._room.state
        return None if state is self._state.root and not self._state.has_changed() else self.codec.pack(state)

    def _new_timers(self) -> TimerSnapshot | None:
        timers = self._clock.snapshot()
        return None if timers is self._timers else timers

    def _new_data(self) -> list[dict[Any, Any]] | None:
        data, old = [stay.session.data for stay in self._stays.values()], self._data.root
        return None if len(data) == len(old) and all(map(is_, data, old)) and not self._data.has_changed() else data

    def _take_state(self, packed: bytes | None) -> None:
        if packed is not None:
            self._state, self.packed_state = Snapshot(self._room.state), packed

    def _take_timers_and_data(self) -> None:
        if (timers := self._new_timers()) is not None:
            self._timers, self._timers_size = timers, len(pack(timers.image))
        if (data := self._new_data()) is not None:
            self._data, self._data_size = Snapshot(data), _size_of(data)

    def _put_state_back(self) -> None:
        self._room.state = self._state.root
        self._state.put_back()


def _size_of(data: list[dict[Any, Any]]) -> int:
    """Empty dicts count as nothing. Entries that aren't plain are not saved."""
    packed = attempt(pack, data)[0] or pack([travelling_copy(each)[0] for each in data])
    return len(packed) - len(data)
