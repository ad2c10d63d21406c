"""One life of this process in the cluster: an id, the stream of that name, and the peers it talks to.

A process whose lease ran out may have been taken for dead, so it ends that life and starts another.
"""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable

from jobserver.cluster import _commands
from jobserver.cluster._codec import unpack_entry
from jobserver.cluster._engine import Engine
from jobserver.cluster._peer import Peer
from jobserver.rooms._allowance import Allowance
from jobserver.rooms._answer import Answer
from jobserver.rooms._host import RoomHost
from jobserver.rooms._hub import Hub


class Node:
    def __init__(
        self,
        hub: Hub,
        engine: Engine,
        find_host: Callable[[str, str], Answer[RoomHost | None]],
        new_allowance: Callable[[], Allowance],
    ) -> None:
        self.id = secrets.token_hex(8)
        self.hub, self.engine, self.find_host, self.new_allowance = hub, engine, find_host, new_allowance
        self.peers: dict[str, Peer] = {}
        self.reader: asyncio.Task[None] | None = None
        self._untrimmed: str | None = None

    def peer(self, peer_id: str) -> Peer:
        if peer_id not in self.peers:
            self.peers[peer_id] = Peer(self, peer_id)
        return self.peers[peer_id]

    def start_reading(self, on_failure: Callable[[], None]) -> None:
        """Read the stream from its start."""
        if self.reader is not None:
            self.reader.cancel()
        self._untrimmed = None
        self.reader = asyncio.create_task(self.engine.read_forever(self.id, self._receive, on_failure))

    def post_calls(self, lease_ms: int) -> None:
        for peer in self.peers.values():
            for entry in peer.entries():
                self.engine.send(_commands.post(peer.id, entry))
                self.engine.send(_commands.keep_inbox(peer.id, lease_ms))  # it may have died

    def tidy(self) -> None:
        if self._untrimmed is not None:
            self.engine.send(_commands.trim(self.id, self._untrimmed))
            self._untrimmed = None
        for peer in self.peers.values():
            peer.confirm()

    def bury(self, peer_id: str) -> None:
        if peer := self.peers.pop(peer_id, None):
            if peer.visits.seats or peer.guests.by_number:
                self.hub.log("warning", "node lost", node=peer_id)
            peer.close()

    def end(self) -> None:
        if self.reader is not None:
            self.reader.cancel()
        peers, self.peers = self.peers, {}
        for peer in peers.values():
            peer.close()
        self.id = ""

    def _receive(self, entry_id: str, entry: bytes) -> None:
        self._untrimmed = entry_id
        self.hub.directory.check_leases()
        if not self.id:
            return
        try:
            sender, number, calls = unpack_entry(entry)
            self.peer(sender).receive(number, calls)
        except Exception as error:  # one bad entry must not end the reader
            self.hub.log("error", "unreadable entry from another node", exc_info=error)
        self.hub.deliver()
