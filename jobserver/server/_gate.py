"""Decides who may connect: by sessions in all, by address, and by the descriptors that are left."""

from __future__ import annotations

import ipaddress
import os
import sys
from collections import Counter

from jobserver._log import log
from jobserver.server._settings import Settings
from jobserver.wire import Problem

MAX_SPARE_DESCRIPTORS = 256

SERVER_FULL = Problem("server_full", "the server is full; try again later")
ADDRESS_FULL = Problem("server_full", "too many sessions come from your address; close one and try again")


class Gate:
    def __init__(self, settings: Settings) -> None:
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

    def admit(self, group: str | None) -> Problem | None:
        if self.sessions >= self.max_sessions or not self.has_socket_to_spare:
            return SERVER_FULL
        if group is not None:
            if 0 < self._max_per_address <= self._by_address[group]:
                return ADDRESS_FULL
            self._by_address[group] += 1
        self.sessions += 1
        return None

    def release(self, group: str | None) -> None:
        self.sessions -= 1
        if group is not None:
            self._by_address[group] -= 1
            if not self._by_address[group]:
                del self._by_address[group]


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
