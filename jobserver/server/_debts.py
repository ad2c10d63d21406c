"""Keeps a client from renewing its burst by reconnecting.

What a session has used of its burst stays with its address when it goes, and is paid off at one session's rate. A new
session from there starts with that debt. Each gets a small *grant* whatever is owed, and what it spends of that leaves
no debt, so any number of small sessions can share an address.

The server may not learn for a flush or two that a socket has closed. So for its first second, a session that began in
debt is *on trial*: input beyond its means waits until the trial is over, and is dropped if the connection is gone.
"""

from __future__ import annotations

from collections import OrderedDict
from math import inf

from jobserver.rooms import BURST_SECONDS, Allowance

GRANT_SECONDS, MAX_GRANT_BYTES = 1.0, 1024
TRIAL_SECONDS = 1.0
TRIAL_NOTICE = "* Your input waits a moment, as much has just come from your address."

_NOTHING = (-inf, -inf)


class Debts:
    """Times are by `monotonic`. Addresses go by `address_group`, so those that are not public share one debt."""

    def __init__(self, lines_per_second: float, bytes_per_second: float) -> None:
        self._rates = lines_per_second, bytes_per_second
        # Two lines more, so that a first line passes at any rate.
        lines = GRANT_SECONDS + 2 / (lines_per_second or inf)
        self._grant = lines, min(GRANT_SECONDS, MAX_GRANT_BYTES / (bytes_per_second or inf))
        self._paid: OrderedDict[str | None, tuple[float, float]] = OrderedDict()  # the longest unchanged first

    def new_allowance(self, group: str | None, now: float) -> tuple[Allowance, float]:
        """And when its trial ends."""
        allowance, paid = Allowance.of_rates(*self._rates), self._paid.get(group, _NOTHING)
        if not _is_owed(paid, now):
            return allowance, -inf
        allowance.paid = min(paid[0], now - self._grant[0]), min(paid[1], now - self._grant[1])
        return allowance, now + TRIAL_SECONDS

    def leave(self, group: str | None, allowance: Allowance, now: float) -> None:
        """A session has gone, or may have. Saying so twice changes nothing."""
        lines, size = allowance.paid
        if _is_owed(left := (lines - self._grant[0], size - self._grant[1]), now):
            before = self._paid.pop(group, _NOTHING)
            self._paid[group] = max(before[0], left[0]), max(before[1], left[1])
        while self._paid and not _is_owed(next(iter(self._paid.values())), now):
            self._paid.popitem(last=False)


def _is_owed(paid: tuple[float, float], now: float) -> bool:
    return max(paid) > now - BURST_SECONDS
