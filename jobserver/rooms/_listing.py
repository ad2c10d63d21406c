"""A room's `listing`: what the lists of rooms show of it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jobserver.rooms._events import as_written
from jobserver.rooms._jobs import attempt
from jobserver.rooms._records import Listed
from jobserver.wire import to_json

if TYPE_CHECKING:
    from jobserver.rooms._core import RoomCore

MAX_LISTING_BYTES = 2048
_UNLISTED = Listed(0, None)


def listing_json(listing: object) -> bytes | None:
    """Written as a view is. Raises `TypeError` or `ValueError`."""
    if listing is None:
        return None
    if not isinstance(listing, dict):
        raise TypeError(f"listing must be a dict or None, not {type(listing).__name__}")
    text = to_json(as_written("listing", listing, None))
    if len(text) > MAX_LISTING_BYTES:
        raise ValueError(f"listing is {len(text):,} bytes of JSON, and the limit is {MAX_LISTING_BYTES:,}")
    return text


class ListingWatch:
    """Reads the listing after each turn, so that it may be changed in place, or be a property."""

    __slots__ = ("_has_failed", "_told")

    def __init__(self) -> None:
        self._told, self._has_failed = _UNLISTED, False

    def check(self, core: RoomCore) -> None:
        """A listing that can't be sent is reported once, and hides the room."""
        text, error = attempt(_read, core)
        news = _UNLISTED if text is None else Listed(len(core.players), text)
        if news is not self._told and news != self._told:
            self._told = news
            core.output.append(news)
        had_failed, self._has_failed = self._has_failed, error is not None
        if error is not None and not had_failed:
            core.jobs.report(error)


def _read(core: RoomCore) -> bytes | None:
    return listing_json(core.room.listing)
