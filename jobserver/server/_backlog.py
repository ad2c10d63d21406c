"""Watches the output that clients have not read. Only connections that are behind appear here.

Output that is kept for a resume gets only what is left of the total, so it is the first to go.
"""

from __future__ import annotations

import asyncio

from jobserver.clients import Tapes
from jobserver.server._outflow import Outflow


class Backlogs:
    def __init__(self, max_each: int, max_total: int, tapes: Tapes) -> None:
        self.max_each = max_each
        self._max_total, self._tapes, tapes.budget = max_total, tapes, max_total
        self._sizes: dict[Outflow, int] = {}
        self._trimming = False
        self.total = 0  # an upper bound, as sockets drain unseen

    def update(self, connection: Outflow) -> None:
        size = connection.unsent()
        self._add(size - self._sizes.get(connection, 0))
        self._sizes[connection] = size
        if self.total > self._max_total and not self._trimming:
            self._trimming = True
            asyncio.get_running_loop().call_soon(self._trim)  # not from inside a transport's write

    def forget(self, connection: Outflow) -> None:
        self._add(-self._sizes.pop(connection, 0))

    def _add(self, size: int) -> None:
        self.total += size
        self._tapes.budget = self._max_total - self.total
        self._tapes.fit()

    def _trim(self) -> None:
        for connection in list(self._sizes):
            self.update(connection)
        largest_last = sorted(self._sizes, key=self._sizes.__getitem__)
        while self.total > self._max_total:
            largest_last.pop().abort("total_backlog")
        self._trimming = False
