"""Decides who may connect: by sessions in all, by address, and by the descriptors that are left."""

from __future__ import annotations

import ipaddress
import os
import sys
from collections import Counter
from collections.abc import Callable

from jobserver._log import log
from jobserver.server._settings import Settings
from jobserver.wire import Problem

MAX_SPARE_DESCRIPTORS = 256

SERVER_FULL = Problem("server_full", "the server is full; try again later")
ADDRESS_FULL = Problem("server_full", "too many sessions come from your address; close one and try again")


class ConnectionLimits:
    def __init__(self, settings: Settings, relayed: Callable[[], int] = lambda: 0) -> None:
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
