"""The limits on connections: sessions in all, sessions and input by address, and the descriptors that are left."""

from __future__ import annotations

import ipaddress
import os
import sys
from collections import Counter, OrderedDict
from collections.abc import Callable
from copy import copy
from math import inf

from jobserver._log import log
from jobserver.rooms import BURST_SECONDS, TokenBucket
from jobserver.server._settings import Settings
from jobserver.wire import Problem

MAX_SPARE_DESCRIPTORS = 256

SERVER_FULL = Problem("server_full", "the server is full; try again later")
ADDRESS_FULL = Problem("server_full", "too many sessions come from your address; close one and try again")

GRANT_SECONDS, MAX_GRANT_BYTES = 1.0, 1024
CLOSED_SESSIONS_AT_ONCE = 4
_UNUSED = (-inf, -inf)


class ConnectionLimits:
    def __init__(self, settings: Settings, relayed: Callable[[], int]) -> None:
        """`relayed` counts the sessions here whose connections are on other nodes."""
        self._relayed = relayed
        self._max_per_address = settings.max_per_address
        self._by_address: Counter[str] = Counter()
        self.sessions = 0
        self.sockets = 0  # the sessions', and those that are closing or being turned away

        # Half of the spare ones are the game's, for its files, and half for sockets that are not sessions.
        available = raise_descriptor_limit(settings.max_sessions + 2 * MAX_SPARE_DESCRIPTORS)
        spare = min(max(available // 4, 8), MAX_SPARE_DESCRIPTORS)
        self.max_sessions = max(min(settings.max_sessions, available - spare), 1)
        self._max_sockets = self.max_sessions + spare // 2
        if self.max_sessions < settings.max_sessions:
            log("info", "descriptors limit the sessions; see ulimit -n", max_sessions=self.max_sessions)

    @property
    def has_socket_to_spare(self) -> bool:
        return self.sockets < self._max_sockets

    @property
    def is_full(self) -> bool:
        return self.sessions + self._relayed() >= self.max_sessions

    def refusal(self, group: str | None) -> Problem | None:
        if self.is_full:
            return SERVER_FULL
        return ADDRESS_FULL if self.is_crowded(group) else None

    def is_crowded(self, group: str | None, times: int = 1) -> bool:
        return group is not None and 0 < self._max_per_address * times <= self._by_address[group]

    def count_address(self, group: str | None, change: int) -> None:
        if group is not None:
            self._by_address[group] += change
            if not self._by_address[group]:
                del self._by_address[group]


class Permit:
    """A session's place within the limits. Its latest connection holds it, even one that has dropped.

    So a session could block its own return. To prevent that, a connection that is over a limit may be let in on
    *standby*, where it can only take over a session, and with that the session's place.
    """

    __slots__ = ("_counted", "_is_session", "_limits", "group", "refusal")

    def __init__(self, limits: ConnectionLimits) -> None:
        self._limits = limits
        self.group: str | None = None  # of its address
        self._is_session = self._counted = False
        self.refusal: Problem | None = None

    def claim(self, group: str | None, *, standby: bool) -> None:
        """Again, if the address turns out to be another."""
        self.release()
        self.group, self.refusal = group, self._limits.refusal(group)
        self._counted = not self.refusal or (standby and not self._limits.is_crowded(group, times=2))
        self._limits.count_address(group, +self._counted)
        if not self.refusal:
            self.confirm()

    @property
    def on_standby(self) -> bool:
        return self.refusal is not None and self._counted

    @property
    def is_refused(self) -> bool:
        return self.refusal is not None and not self._counted

    def confirm(self) -> None:
        self._limits.sessions += not self._is_session
        self._is_session, self.refusal = True, None

    def release(self) -> None:
        self._limits.sessions -= self._is_session
        self._limits.count_address(self.group, -self._counted)
        self._is_session = self._counted = False


def address_group(host: str) -> str | None:
    """What a peer is counted under. None if it is exempt, as proxies and containers are."""
    address = ipaddress.ip_address(host)
    if isinstance(address, ipaddress.IPv6Address):
        address = address.ipv4_mapped or address
    if not address.is_global:
        return None
    # One IPv6 subscriber has a whole /64.
    return str(address if address.version == 4 else ipaddress.ip_network((address, 64), strict=False))


def raise_descriptor_limit(wanted: int) -> int:
    """Raise the soft limit towards `wanted` more descriptors. Returns how many more may be opened."""
    if sys.platform == "win32":
        return wanted
    import resource

    in_use = len(os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else 32
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return wanted
    target = wanted + in_use if hard == resource.RLIM_INFINITY else min(wanted + in_use, hard)
    while target > soft:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (target, hard))
            soft = target
        except (ValueError, OSError):  # macOS has a ceiling that it doesn't report
            target //= 2
    return soft - in_use


class AddressRateLimit:
    """Keeps a client from getting a higher rate by reconnecting.

    What a session has used of its burst stays with its address when it goes, and a new session from there starts with
    that much used. Each gets a small grant all the same, which is not counted, so any number of small sessions can
    share an address. Input that closed connections have left behind runs no faster, for all of an address together,
    than a few sessions could send it.

    Times are by `monotonic`. Addresses go by `address_group`, so those that are not public count as one.
    """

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
        shared = copy(bucket)
        if (since_close := bucket.spend(closed_at, lines, size)) <= 0.0:
            self.leave(group, bucket, now)
            return 0.0
        shared.empty_at = self._empty_at.get(group, _UNUSED)
        wait = shared.spend(now, lines / CLOSED_SESSIONS_AT_ONCE, size / CLOSED_SESSIONS_AT_ONCE)
        self._note(group, shared.empty_at, now)
        return max(wait, closed_at + since_close - now)

    def _note(self, group: str | None, empty_at: tuple[float, float], now: float) -> None:
        if _is_partly_used(empty_at, now):
            before = self._empty_at.pop(group, _UNUSED)
            self._empty_at[group] = max(before[0], empty_at[0]), max(before[1], empty_at[1])
        while self._empty_at and not _is_partly_used(next(iter(self._empty_at.values())), now):
            self._empty_at.popitem(last=False)


def _is_partly_used(empty_at: tuple[float, float], now: float) -> bool:
    return max(empty_at) > now - BURST_SECONDS
