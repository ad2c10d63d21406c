"""Writing to your own database. In this folder: `jobserver serve --room mine=sqlite_save:Mine`, `/join m1`, `dig`.

This suits totals that are only added to, where a crash may cost the last few. Don't load them back in `on_join`: a
player who reconnects quickly is read before the write has landed. For that, use a `SavedRoom`, as village.py does.
"""

import asyncio
import sqlite3
from contextlib import closing

from jobserver import Room, Session

DATABASE = "gold.db"


def deposit(name: str, gold: int) -> int:
    """Blocking, so it runs in a thread. It adds, so saves may land in any order."""
    with closing(sqlite3.connect(DATABASE)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS bank (name TEXT PRIMARY KEY, gold INTEGER)")
        database.execute(
            "INSERT INTO bank VALUES (?, ?) ON CONFLICT DO UPDATE SET gold = gold + excluded.gold", (name, gold)
        )
        return int(database.execute("SELECT gold FROM bank WHERE name = ?", (name,)).fetchone()[0])


class Mine(Room):
    help = "dig, save"

    def on_message(self, session: Session, text: str) -> None:
        if text == "dig":
            session.data["gold"] = session.data.get("gold", 0) + 1
            session.send(f"* You carry {session.data['gold']} gold.")
        elif text == "save":
            self.save(session)

    def on_leave(self, session: Session, reason: str) -> None:
        self.save(session)  # it finishes even if the room closes, and a shutdown waits for it

    def save(self, session: Session) -> None:
        gold = session.data.pop("gold", 0)

        def saved(task: asyncio.Task[int]) -> None:  # back in the room, as one of its jobs
            if task.exception():
                session.data["gold"] = session.data.get("gold", 0) + gold
                session.send("* The bank is closed; you keep your gold.")
            session.send(f"* The bank holds {task.result()} gold.")  # `result` raises, so a failure is logged

        self.spawn(asyncio.to_thread(deposit, session.name, gold), then=saved)
