"""A room that some of the bot's clients share. They mostly read the same bytes, so each read is parsed once."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from time import monotonic

from jobserver.bot._dialects import Lines, Read
from jobserver.bot._ledger import Batch, Ledger

CACHED_READS = 8


class BotRoom:
    """Its lines are `<name> <number>`. The name is random, so other bots' and people's lines don't match."""

    def __init__(self, name: str, members: int, latencies: Counter[int], dialect: Lines) -> None:
        self.name, self.dialect = name, dialect
        self.ledger = Ledger(members, latencies)
        self.speakers: list[Callable[[str], None]] = []
        self._own_line = re.compile(rf"^(?:<[^>\n]*> )?{name} (\d{{1,12}})\r?$", re.MULTILINE | re.ASCII)
        self._reads: list[tuple[bytes, Read, Batch]] = []  # the newest first

    def speak(self) -> None:
        """The next member sends the next line."""
        sent_at = self.ledger.sent_at
        number = len(sent_at)
        sent_at.append(monotonic())
        self.speakers[number % len(self.speakers)](f"{self.name} {number}")

    def parse(self, data: bytes) -> tuple[Read, Batch]:
        for known, read, batch in self._reads:
            if known == data:
                return read, batch
        read = self.dialect.split(data)
        return read, self.batch_of(read, data)

    def batch_of(self, read: Read, data: bytes = b"") -> Batch:
        """The bot's lines among those messages."""
        batch = Batch(list(map(int, self._own_line.findall("\n".join(read.messages)))))
        self._reads.insert(0, (data, read, batch))
        if len(self._reads) > CACHED_READS:
            self.ledger.count_latencies(self._reads.pop()[2])
        return batch

    def finish(self) -> None:
        for _, _, batch in self._reads:
            self.ledger.count_latencies(batch)
