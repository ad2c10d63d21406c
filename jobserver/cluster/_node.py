"""One life of this process in the cluster: an id, the stream of that name, and the peers it talks to.

A process whose lease ran out may have been taken for dead, so it ends that life and starts another.
"""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable, Iterator
from time import monotonic
from typing import NamedTuple

from jobserver._tasks import keep_running
from jobserver.cluster import _commands
from jobserver.cluster._codec import unpack_entry
from jobserver.cluster._peer import Peer
from jobserver.cluster._redis import RedisClient
from jobserver.rooms import RoomRunner, records
from jobserver.sessions import Deferred, Hub

MISFIT_SECONDS = 1.5  # the key of a node that has just shut down lasts another second
RETRY_SECONDS = 0.1


class Node:
    def __init__(self, hub: Hub, redis: RedisClient, find_runner: Callable[[str], Deferred[RoomRunner | None]]) -> None:
        self.id = secrets.token_hex(8)
        self._hub, self._redis, self._find_runner = hub, redis, find_runner
        self.peers: dict[str, Peer] = {}
        self.reader: asyncio.Task[None] | None = None
        self._untrimmed: str | None = None

    def peer(self, peer_id: str) -> Peer:
        if peer_id not in self.peers:
            self.peers[peer_id] = Peer(self._hub, peer_id, self._find_runner, self._redis.wake)
        return self.peers[peer_id]

    def start_reading(self, on_failure: Callable[[], None]) -> None:
        """Read the stream from its start."""
        if self.reader is not None:
            self.reader.cancel()
        self._untrimmed = None
        self.reader = keep_running("reader", lambda: self._redis.read_forever(self.id, self._receive, on_failure))

    def post_entries(self, lease_ms: int) -> None:
        for peer in self.peers.values():
            for entry in peer.entries(self.id):
                self._redis.send(_commands.post(peer.id, entry))
                self._redis.send(_commands.keep_inbox(peer.id, lease_ms))  # it may have died

    def tidy(self) -> None:
        if self._untrimmed is not None:
            self._redis.send(_commands.trim(self.id, self._untrimmed))
            self._untrimmed = None
        for peer in self.peers.values():
            peer.tidy()

    def forget_peer(self, peer_id: str) -> None:
        if peer := self.peers.pop(peer_id, None):
            if peer.in_use:
                self._hub.log("warning", "node lost", node=peer_id)
            peer.close()

    def end(self) -> None:
        if self.reader is not None:
            self.reader.cancel()
        peers, self.peers, self.id = self.peers, {}, ""
        for peer in peers.values():
            peer.close()

    async def _receive(self, last_id: str, entries: list[bytes]) -> None:
        """In line with the rooms' work, so that reading can't starve that, and output that piles up is merged."""
        self._untrimmed = last_id
        done: Deferred[None] = Deferred()
        self._hub.scheduler.run(self._take(entries, done))
        await done.as_future()

    def _take(self, entries: list[bytes], done: Deferred[None]) -> Iterator[None]:
        for entry in entries:
            try:
                sender, number, items = unpack_entry(entry)
                if self.id:
                    yield from self.peer(sender).receive(number, items)
                if sender in self.peers and self.peers[sender].closed:
                    del self.peers[sender]
            except Exception as error:  # one bad entry must not cost the others
                self._hub.log("error", "unreadable entry from another node", exc_info=error)
        done.resolve(None)


class NodeInfo(NamedTuple):
    """What a node says of itself in its key, by which one that doesn't fit a cluster is kept out."""

    version: str
    holder: str = ""  # its number in the store, if it has one

    @classmethod
    def of(cls, hub: Hub) -> NodeInfo:
        return cls(f"{records.VERSION}", "" if hub.saved.holder is None else f"{hub.saved.holder}")

    @classmethod
    def parse(cls, stored: bytes) -> NodeInfo:
        return cls(*stored.decode(errors="replace").split(" ", 1))

    @property
    def speaks_our_version(self) -> bool:
        return self.version == f"{records.VERSION}"

    def __str__(self) -> str:
        return " ".join(self).rstrip()


async def refuse_misfits(redis: RedisClient, hub: Hub) -> None:
    """Call this once the node's own key is set, so that of two nodes that start together, neither misses the other."""
    give_up = monotonic() + MISFIT_SECONDS
    while complaint := await _complaint(await _all_infos(redis), hub):
        if monotonic() > give_up:
            raise ConnectionError(complaint)
        await asyncio.sleep(RETRY_SECONDS)


async def _complaint(nodes: set[NodeInfo], hub: Hub) -> str | None:
    if others := {node.version for node in nodes if not node.speaks_our_version}:
        return (
            f"the cluster has live nodes that speak version {', '.join(sorted(others))}, and this one speaks "
            f"{records.VERSION}; stop them all first, or give the new nodes another database of the engine"
        )
    for node in nodes:
        if node.holder and (fits := await hub.saved.fits_with(int(node.holder)).as_future()) is not True:
            return f"{fits or 'the cluster has live nodes on another store; give every node the same --store'}"
    return None


async def _all_infos(redis: RedisClient) -> set[NodeInfo]:
    found: set[bytes] = set()
    cursor = None
    while cursor != b"0":
        cursor, keys = await redis.send(_commands.find_nodes(cursor or b"0")).as_future()
        nodes = [key.decode().removeprefix(_commands.NODE) for key in keys]
        found.update(filter(None, await redis.send(_commands.node_infos(nodes)).as_future() if nodes else []))
    return set(map(NodeInfo.parse, found))
