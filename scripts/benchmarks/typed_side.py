"""The typed twin of `saves_side.Saved`, and a server that posts to all its rooms when a player says so."""

from __future__ import annotations

import asyncio
import sys
from dataclasses import dataclass, field

from jobserver import SavedRoom, Server, Session
from jobserver.cli._loop import run
from scripts.benchmarks.saves_side import Saved


@dataclass
class Save:
    changes: int = 0
    resets: int = 0
    items: dict[str, int] = field(default_factory=lambda: {f"item-{n:02}": 1000 + n for n in range(88)})


class Typed(SavedRoom[Save]):
    open_on_join = True

    def on_message(self, session: Session, text: str) -> None:
        self.state.changes += 1
        self.broadcast(text, sender=session)


async def serve_and_grant(store: str) -> None:
    """The grant is the loop of docs/saves.md."""
    asked = asyncio.Event()

    class Asking(Saved):
        def on_message(self, session: Session, text: str) -> None:
            asked.set() if text == "grant" else super().on_message(session, text)

    async with Server({"saved": Asking}, port=0, store=store, log_level="warning") as server:
        print(f":{server.port}", flush=True)
        await asked.wait()
        async for room in server.saved_rooms("saved"):
            await server.post(room, "reset", request_id="grant")
        await server.serve_forever()


if __name__ == "__main__":
    run(lambda: serve_and_grant(sys.argv[1]))
