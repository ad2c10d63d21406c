"""Keeps a client from getting a higher rate by reconnecting.

What a session has used of its burst stays with its address when it goes, and a new session from there starts with that
much used. Each gets a small grant all the same, which is not counted, so any number of small sessions can share an
address. Input that closed connections have left behind runs no faster, for all of an address together, than a few
sessions could send it.
"""

from __future__ import annotations

from collections import OrderedDict
from copy import copy
from math import inf

from jobserver.rooms import BURST_SECONDS, TokenBucket

GRANT_SECONDS, MAX_GRANT_BYTES = 1.0, 1024
CLOSED_SESSIONS_AT_ONCE = 4
_UNUSED = (-inf, -inf)


class AddressRateLimit:
    """Times are by `monotonic`. Addresses go by `address_group`, so those that are not public count as one."""

    def __init__(self, lines_per_second: float, bytes_per_second: float) -> None:
        """The rates are a new session's, until its first room sets another."""
        self._rates = lines_per_second, bytes_per_second
        # Two lines more, so that a first line passes at any rate.
        lines = GRANT_SECONDS + 2 / (lines_per_second or inf)
        self._grant = lines, min(GRANT_SECONDS, MAX_GRANT_BYTES / (bytes_per_second or inf))
        self._empty_at: OrderedDict[str | None, tuple[float, float]] = OrderedDict()  # the longest unchanged first

    def new_bucket(self, group: str | None, now: float) -> TokenBucket:
        bucket = TokenBucket.of_rates(*self._rates)
        if _is_partly_used(empty_at := self._empty_at.get(group, _UNUSED), now):
            bucket.empty_at = min(empty_at[0], now - self._grant[0]), min(empty_at[1], now - self._grant[1])
        return bucket

    def leave(self, group: str | None, bucket: TokenBucket, now: float) -> None:
        """A session has gone, or may have. Saying so twice changes nothing."""
        lines, size = bucket.empty_at
        self._note(group, (lines - self._grant[0], size - self._grant[1]), now)

    def spend_after_close(
        self, group: str | None, closed_at: float, bucket: TokenBucket, now: float, lines: int, size: int
    ) -> float:
        """Like `TokenBucket.spend`. Beyond what it had left at the close, the address is charged too."""
        context = copy(bucket)
        if (since_close := bucket.spend(closed_at, lines, size)) <= 0.0:
            self.leave(group, bucket, now)
            return 0.0
        context.empty_at = self._empty_at.get(group, _UNUSED)
        wait = context.spend(now, lines / CLOSED_SESSIONS_AT_ONCE, size / CLOSED_SESSIONS_AT_ONCE)
        self._note(group, context.empty_at, now)
        return max(wait, closed_at + since_close - now)

    def _note(self, group: str | None, empty_at: tuple[float, float], now: float) -> None:
        if _is_partly_used(empty_at, now):
            before = self._empty_at.pop(group, _UNUSED)
            self._empty_at[group] = max(before[0], empty_at[0]), max(before[1], empty_at[1])
        while self._empty_at and not _is_partly_used(next(iter(self._empty_at.values())), now):
            self._empty_at.popitem(last=False)


def _is_partly_used(empty_at: tuple[float, float], now: float) -> bool:
    return max(empty_at) > now - BURST_SECONDS
