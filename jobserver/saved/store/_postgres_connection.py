"""A connection to PostgreSQL that doesn't wait for ever.

The server's own timeouts don't fire in a process that is frozen, and TCP's don't while its kernel still answers.
"""

from __future__ import annotations

import selectors
from contextlib import suppress
from time import monotonic
from typing import Any

import psycopg

CANCEL_SECONDS = 0.5

# The default one makes four system calls for a wait, and each gives the interpreter's lock to a busy event loop.
_Selector = getattr(selectors, "PollSelector", selectors.DefaultSelector)


class TimedConnection(psycopg.Connection[Any]):
    patience: float  # the seconds that a statement may take. If one takes longer, close the connection.

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        """psycopg runs each statement through this. It is a generator, which yields the events that it waits for."""
        deadline = monotonic() + self.patience
        try:
            events = next(gen)
            while True:
                events = gen.send(self._wait_for(events, deadline))
        except StopIteration as end:
            return end.value

    def _wait_for(self, events: int, deadline: float) -> int:
        with _Selector() as selector:
            selector.register(self.fileno(), events)
            if ready := selector.select(deadline - monotonic()):
                return ready[0][1]
        self._cancel_statement()
        raise psycopg.OperationalError(
            f"backend process {self.info.backend_pid} has not answered in {self.patience:.0f} s"
        )

    def _cancel_statement(self) -> None:
        """A backend that waits for a lock doesn't notice a closed socket, so each retry would leave one behind."""
        if psycopg.capabilities.has_cancel_safe():  # before libpq 17, cancelling may itself hang
            with suppress(psycopg.Error):
                self.cancel_safe(timeout=CANCEL_SECONDS)
