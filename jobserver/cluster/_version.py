"""Keeps a node out of a cluster whose nodes could not read its entries. Each node's key holds its version."""

from __future__ import annotations

import asyncio
from time import monotonic

from jobserver.cluster import _commands
from jobserver.cluster._codec import VERSION
from jobserver.cluster._engine import Engine

PATIENCE_SECONDS = 1.5  # the key of a node that has just shut down lasts another second
RETRY_SECONDS = 0.1


def is_ours(stored: bytes | None) -> bool:
    return stored == b"%d" % VERSION


async def refuse_other_versions(engine: Engine) -> None:
    """Call this once the node's own key is set, so that of two nodes that start together, neither misses the other."""
    give_up = monotonic() + PATIENCE_SECONDS
    while others := await _other_versions(engine):
        if monotonic() > give_up:
            raise ConnectionError(
                f"the cluster has live nodes that speak version {', '.join(sorted(others))}, and this one speaks "
                f"{VERSION}; stop them all first, or give the new nodes another database of the engine"
            )
        await asyncio.sleep(RETRY_SECONDS)


async def _other_versions(engine: Engine) -> set[str]:
    found: set[str] = set()
    cursor = None
    while cursor != b"0":
        cursor, keys = await engine.send(_commands.find_nodes(cursor or b"0")).as_future()
        nodes = [key.decode().removeprefix(_commands.NODE) for key in keys]
        stored = await engine.send(_commands.versions(nodes)).as_future() if nodes else []
        found.update(version.decode(errors="replace") for version in stored if version and not is_ours(version))
    return found
