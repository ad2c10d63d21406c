"""Keeps this process's keys alive, finds dead peers, and knows by its own clock when its leases are over.

With a lease of L, it beats at least every L/6 and trusts a beat for 0.9 L from when it was sent, which is before
Redis began to count. So an outage of L/2 costs nothing, and rooms stop before anyone else can have them.
"""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any

from jobserver._log import log
from jobserver.cluster import _commands
from jobserver.cluster._node import NodeInfo

if TYPE_CHECKING:
    from jobserver.cluster._directory import ClusterDirectory

TRUSTED_SHARE = 0.9
KEYS_PER_COMMAND = 500
SHORTEST_PAUSE = 0.02


def period(lease: float) -> float:
    return min(lease / 6, 1.0)


class Heartbeat:
    def __init__(self, directory: ClusterDirectory, lease: float) -> None:
        self._directory, self._redis, self._lease = directory, directory.redis, lease
        self.lease_ms = int(lease * 1000)
        self.period = period(lease)
        self.generation = ""
        self.last_id = 0  # the highest session id known to have been handed out, by any node
        self.valid_until = inf  # inf while there is nothing to lose
        self.found_engine_empty = False
        self._heard = self._claims_renewed = -inf
        self._due = asyncio.Event()

    @property
    def healthy(self) -> bool:
        heard = min(self._heard, self._redis.read_at + self.period)
        return self.valid_until < inf and monotonic() - heard < self._lease / 2 + self.period

    def beat_soon(self) -> None:
        self._due.set()

    async def beat_forever(self) -> None:
        while True:
            started = monotonic()
            await self.beat()
            await asyncio.sleep(SHORTEST_PAUSE)
            with suppress(TimeoutError):
                async with asyncio.timeout(started + self.period - monotonic()):
                    await self._due.wait()
            self._due.clear()

    async def beat(self) -> None:
        directory, redis = self._directory, self._redis
        directory.check_leases()
        node, sent = directory.node, monotonic()
        fresh = secrets.token_hex(8)
        info = f"{NodeInfo.of(directory.hub)}"
        reply = redis.send(_commands.heartbeat(node.id, info, self.lease_ms, self.generation, fresh, self.last_id))
        last = reply
        for public in (True, False):
            last = self._hold(_commands.ROOM, directory.held_rooms(public=public), directory.lose_room, public) or last
        if sent - self._claims_renewed >= self._lease / 6 - SHORTEST_PAUSE:
            self._renew_claims()
        peers = list(node.peers)
        if peers:
            last = redis.send(_commands.node_infos(peers))
        node.tidy()
        # A batch is answered whole, so the rooms' renewals have been dealt with when this returns.
        await last.as_future()
        directory.check_leases()
        if node is not directory.node or reply.value is None:
            return

        generation, was_empty, was_alive, last_id, quiet = reply.value
        self.last_id = max(self.last_id, last_id)
        self.found_engine_empty = bool(was_empty)
        deaf = monotonic() - redis.read_at > self._lease
        if generation.decode() != self.generation:
            if self.generation:
                log("warning", "the engine has lost its data; registering anew")
                self._renew_claims()
                directory.shared_listings.write_again()
                for peer in list(node.peers.values()):
                    peer.tidy(confirm_again=True)
            self.generation = generation.decode()
            node.start_reading(self.beat_soon)
        elif (deaf or not was_alive) and self.valid_until < inf:
            # It can't serve its peers, or its key was deleted or evicted and they may have taken it for dead.
            directory.lose_everything()
            return
        self._heard = monotonic()
        if self._heard < sent + self._lease * TRUSTED_SHARE and not deaf:
            self.valid_until = sent + self._lease * TRUSTED_SHARE
            directory.hub.timer.after(self.valid_until - self._heard, directory.check_leases, key=self)
        if peers and not quiet:  # after a loss of data, a missing key is no sign of death
            for peer_id, stored in zip(peers, last.value, strict=True):
                if stored is None or not NodeInfo.parse(stored).speaks_our_version:  # which would never answer
                    node.forget_peer(peer_id)

    def _renew_claims(self) -> None:
        self._claims_renewed = monotonic()
        self._hold(_commands.NAME, self._directory.held_names(), self._directory.lose_name)
        self._hold(_commands.USER, self._directory.held_users(), self._directory.lose_user)
        self._directory.shared_listings.keep()
        for pool, vacancies in self._directory.vacancies.items():
            offers = iter(vacancies.taken.items())
            while batch := list(islice(offers, KEYS_PER_COMMAND)):
                self._redis.send(_commands.offer_matches(pool, batch, self.lease_ms))

    def _hold(
        self, prefix: str, values: Mapping[str, str], on_lost: Callable[[str, str], None], public: bool = False
    ) -> Any:
        """Renew in batches, and return the last batch's answer. A key that has vanished is taken again."""
        items, answer = iter(values.items()), None
        while batch := list(islice(items, KEYS_PER_COMMAND)):

            def report(lost: list[int] | None, batch: list[tuple[str, str]] = batch) -> None:
                for position in lost or ():
                    on_lost(*batch[position])

            answer = self._redis.send(_commands.hold(prefix, dict(batch), self.lease_ms, public=public))
            answer.then(report)
        return answer
