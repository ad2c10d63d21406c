"""What a node says of itself in its key, by which one that doesn't fit a cluster is kept out."""

from __future__ import annotations

import asyncio
from time import monotonic
from typing import NamedTuple

from jobserver.cluster import _commands
from jobserver.cluster._redis import RedisClient
from jobserver.rooms import records
from jobserver.sessions import Hub

WAIT_SECONDS = 1.5  # the key of a node that has just shut down lasts another second
RETRY_SECONDS = 0.1


class NodeInfo(NamedTuple):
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
    give_up = monotonic() + WAIT_SECONDS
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
