"""Who is using a store. Each process is a *holder*, with a row whose `beat` counts its transactions.

That serves twice. A holder whose count stands still is taken for dead, so that others wake its rooms; no clocks are
compared for that. And after a commit that got no answer, the count tells whether it happened.
"""

from __future__ import annotations

import secrets

from jobserver.store._database import Database

SILENT_BEATS = 3  # of our own, so that a store which was out of everyone's reach buries nobody


class Holders:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.me = secrets.randbits(62)
        self._beat = 0
        self._others: dict[int, tuple[int, int]] = {}  # each one's beat, and how often we have seen that again

    def beat(self) -> int:
        """The first thing in each transaction. Gives the new count."""
        self._beat += 1
        self._database.run(
            "INSERT INTO jobserver_holders VALUES (?, ?, TRUE) "
            "ON CONFLICT (id) DO UPDATE SET beat = excluded.beat, alive = TRUE",
            [self.me, self._beat],
        )
        return self._beat

    def last_committed(self) -> int | None:
        """In a transaction. It locks our row first, which waits for an earlier one that is still ending."""
        self._database.run("UPDATE jobserver_holders SET alive = TRUE WHERE id = ?", [self.me])
        rows = self._database.run("SELECT beat FROM jobserver_holders WHERE id = ?", [self.me]).rows
        return rows[0][0] if rows else None

    def bury_the_silent(self) -> None:
        before, self._others = self._others, {}
        others = self._database.run("SELECT id, beat FROM jobserver_holders WHERE alive AND id <> ?", [self.me])
        for holder, beat in others.rows:
            last_beat, silence = before.get(holder, (None, 0))
            self._others[holder] = beat, (silence := silence + 1 if beat == last_beat else 0)
            if silence >= SILENT_BEATS:
                self._database.run(
                    "UPDATE jobserver_holders SET alive = FALSE WHERE id IN "
                    f"(SELECT id FROM jobserver_holders WHERE id = ? AND beat = ? {self._database.skip_locked})",
                    [holder, beat],
                )

    def knows(self, holder: int) -> bool:
        return bool(self._database.run("SELECT 1 FROM jobserver_holders WHERE id = ?", [holder]).rows)

    def retire(self) -> None:
        """Our rooms are free at once."""
        self._database.run("DELETE FROM jobserver_holders WHERE id = ?", [self.me])
