"""The cluster's list of the rooms that have a listing.

Each entry names its room's lease, and counts only while Redis has that lease. So a listing is written once and not
renewed, and it goes with its node. Whoever reads an entry that no longer counts removes it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jobserver.cluster import _commands
from jobserver.cluster._commands import Command
from jobserver.cluster._lease import Lease
from jobserver.cluster._peer import UNAVAILABLE
from jobserver.sessions import Deferred, Listings, names
from jobserver.wire import Problem


class ClusterListings:
    def __init__(
        self, send: Callable[[Command], object], ask: Callable[[Command], Deferred[Any]], lease_ms: int
    ) -> None:
        self._send, self._ask = send, ask
        self._life_ms = 2 * lease_ms  # of the list, which must outlast any outage that its rooms survive
        self._own: dict[str, tuple[str, bytes]] = {}  # the lease and the entry, by target

    def put(self, target: str, lease: Lease, entry: bytes) -> None:
        self._own[target] = str(lease), entry
        self._send(_commands.set_listing(target, str(lease), entry, self._life_ms))

    def remove(self, target: str) -> None:
        if own := self._own.pop(target, None):
            self._send(_commands.set_listing(target, own[0], None, self._life_ms))

    def keep(self) -> None:
        if self._own:
            self._send(_commands.keep_listings(self._life_ms))

    def write_again(self) -> None:
        """Redis has lost its data."""
        for target, (lease, entry) in self._own.items():
            self._send(_commands.set_listing(target, lease, entry, self._life_ms))

    async def read(self, prefix: str, start: str, most: int) -> Listings | Problem:
        if (stored := await self._ask(_commands.read_listings(prefix, start, most + 1))) is None:
            return UNAVAILABLE
        parts = [each.split(b"\0", 2) for each in stored]
        keys = [names.room_key(Lease.parse(lease).name) or "" for _, lease, _ in parts]
        if (leases := await self._ask(_commands.locate_rooms(*keys)) if keys else []) is None:
            return UNAVAILABLE
        counts = [lease == present for (_, lease, _), present in zip(parts, leases, strict=True)]
        if not all(counts):
            self._send(_commands.drop_listings([each for each, kept in zip(stored, counts, strict=True) if not kept]))
        next_target = parts[most][0].decode() if len(parts) > most else None
        entries = {target.decode(): entry for (target, _, entry), kept in zip(parts, counts, strict=True) if kept}
        entries.pop(next_target, None)
        return Listings(entries, next_target)
