"""Keeps a node out of a cluster that it doesn't fit.

Each node's key holds its *badge*: the version of its entries and, if it has a store, its number there.
"""

from __future__ import annotations

import asyncio
from time import monotonic

from jobserver.clients import Hub
from jobserver.cluster import _commands
from jobserver.cluster._codec import VERSION
from jobserver.cluster._engine import Engine

PATIENCE_SECONDS = 1.5  # the key of a node that has just shut down lasts another second
RETRY_SECONDS = 0.1


def badge_of(hub: Hub) -> str:
    return f"{VERSION}" if hub.saved is None else f"{VERSION} {hub.saved.holder}"


def speaks_our_version(badge: bytes | None) -> bool:
    return badge is not None and badge.partition(b" ")[0] == b"%d" % VERSION


async def refuse_misfits(engine: Engine, hub: Hub) -> None:
    """Call this once the node's own key is set, so that of two nodes that start together, neither misses the other."""
    give_up = monotonic() + PATIENCE_SECONDS
    while complaint := await _complaint(await _all_badges(engine), hub):
        if monotonic() > give_up:
            raise ConnectionError(complaint)
        await asyncio.sleep(RETRY_SECONDS)


async def _complaint(badges: set[bytes], hub: Hub) -> str | None:
    if others := {badge.partition(b" ")[0] for badge in badges if not speaks_our_version(badge)}:
        return (
            f"the cluster has live nodes that speak version {b', '.join(sorted(others)).decode(errors='replace')}, and "
            f"this one speaks {VERSION}; stop them all first, or give the new nodes another database of the engine"
        )
    for holder in filter(None, (badge.partition(b" ")[2] for badge in badges)):
        if hub.saved is not None and (known := await hub.saved.knows(int(holder)).as_future()) is not True:
            return f"{known or 'the cluster has live nodes on another store; give every node the same --store'}"
    return None


async def _all_badges(engine: Engine) -> set[bytes]:
    found: set[bytes] = set()
    cursor = None
    while cursor != b"0":
        cursor, keys = await engine.send(_commands.find_nodes(cursor or b"0")).as_future()
        nodes = [key.decode().removeprefix(_commands.NODE) for key in keys]
        found.update(filter(None, await engine.send(_commands.badges(nodes)).as_future() if nodes else []))
    return found
