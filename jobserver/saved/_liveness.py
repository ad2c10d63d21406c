"""Finds out whether another process on the store lives. Without a cluster, only its count of transactions can tell."""

from __future__ import annotations

from jobserver.saved._store_client import StoreClient
from jobserver.sessions import Deferred, Hub, sleep, start

POLL_SECONDS = 0.1
MAX_POLLS = 60  # a silent one is taken for dead in half that time, unless its row is locked


class Liveness:
    def __init__(self, hub: Hub, store_client: StoreClient) -> None:
        self._hub, self._store_client = hub, store_client
        self._asked: dict[int, Deferred[None]] = {}  # the rooms of one holder share a wait

    def settle(self, holder: int) -> Deferred[None]:
        """Wait until it has shown that it lives, or the store has it for dead."""
        if holder not in self._asked or self._asked[holder].done:
            self._asked = {other: answer for other, answer in self._asked.items() if not answer.done}
            self._asked[holder] = start(self._watch(holder), self._hub.report_fault)
        return self._asked[holder]

    async def _watch(self, holder: int) -> None:
        first = None
        for _ in range(MAX_POLLS):
            beat = await self._store_client.ask(lambda store: store.holders.count_of(holder))
            if not isinstance(beat, int) or first not in (None, beat) or self._hub.stopping:
                return
            first = beat
            await sleep(self._hub.timer, POLL_SECONDS)
