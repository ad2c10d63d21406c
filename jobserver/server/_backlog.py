"""Watches the output that clients have not read. Only connections that are behind appear here."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobserver.server._connection import Connection


class Backlogs:
    def __init__(self, max_total: int) -> None:
        self._max_total = max_total
        self._sizes: dict[Connection, int] = {}
        self._trimming = False
        self.total = 0  # an upper bound, as sockets drain unseen

    def update(self, connection: Connection) -> None:
        size = connection.unsent()
        self.total += size - self._sizes.get(connection, 0)
        self._sizes[connection] = size
        if self.total > self._max_total and not self._trimming:
            self._trimming = True
            asyncio.get_running_loop().call_soon(self._trim)  # not from inside a transport's write

    def forget(self, connection: Connection) -> None:
        self.total -= self._sizes.pop(connection, 0)

    def _trim(self) -> None:
        for connection in list(self._sizes):
            self.update(connection)
        largest_last = sorted(self._sizes, key=self._sizes.__getitem__)
        while self.total > self._max_total:
            largest_last.pop().abort("total_backlog")
        self._trimming = False
