"""Checks that each member of one room gets every line once, in order.

A room's lines are numbered as they are sent, its members taking turns. The room may put different senders'
lines in any order, but it must be one order for all, and keep each sender's own.

The members of a healthy room read the same bytes. So a read is parsed and checked once, as a `Batch`, and each
further member costs a comparison. A member that strays keeps its own list from then on, judged at the end.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

from jobserver.bot._dialects import Lines, Read

CACHED_READS = 8


@dataclass(slots=True)
class Batch:
    """The numbered lines in one read."""

    numbers: list[int]
    position: int = -1  # where it was last found to fit the agreed order
    arrivals: list[float] = field(default_factory=list)


@dataclass(slots=True)
class Reader:
    position: int = 0  # how much of the agreed order it has read
    strayed: list[int] | None = None  # all that it read after that


@dataclass
class Verdict:
    delivered: int = 0
    lost: int = 0
    repeated: int = 0
    out_of_order: int = 0


class Ledger:
    def __init__(self, members: int, latencies: Counter[int]) -> None:
        self.readers = [Reader() for _ in range(members)]
        self.sent_at: list[float] = []
        self.received = 0
        self._latencies = latencies  # deliveries, by whole milliseconds
        self._agreed: list[int] = []
        self._expected = list(range(members))  # each sender's next number

    def record(self, reader: Reader, batch: Batch, now: float) -> None:
        self.received += len(batch.numbers)
        batch.arrivals.append(now)
        if reader.strayed is not None:
            reader.strayed += batch.numbers
        elif reader.position == batch.position or self._fits(batch, reader.position):
            reader.position += len(batch.numbers)
        else:
            reader.strayed = list(batch.numbers)

    def count_latencies(self, batch: Batch) -> None:
        arrivals = Counter(round(arrival * 1000) for arrival in batch.arrivals)
        batch.arrivals.clear()
        sends = [round(self.sent_at[number] * 1000) for number in batch.numbers if number < len(self.sent_at)]
        latencies = self._latencies
        for arrival, members in arrivals.items():
            for sent in sends:
                latencies[arrival - sent] += members

    def judge(self, verdict: Verdict) -> None:
        sent = len(self.sent_at)
        for reader in self.readers:
            delivered = reader.position
            if reader.strayed is not None:
                read = self._agreed[: reader.position] + reader.strayed
                unique = [number for number in dict.fromkeys(read) if number < sent]
                delivered = len(unique)
                verdict.repeated += len(read) - delivered
                verdict.out_of_order += self._count_out_of_order(unique)
            verdict.delivered += delivered
            verdict.lost += sent - delivered

    def _fits(self, batch: Batch, position: int) -> bool:
        """Whether it matches the agreed order, which the first member to read that far extends."""
        known = self._agreed[position : position + len(batch.numbers)]
        if batch.numbers[: len(known)] != known:
            return False
        senders = len(self.readers)
        for number in batch.numbers[len(known) :]:
            if number != self._expected[number % senders] or number >= len(self.sent_at):
                return False
            self._expected[number % senders] += senders
            self._agreed.append(number)
        batch.position = position
        return True

    def _count_out_of_order(self, numbers: list[int]) -> int:
        place = {number: index for index, number in enumerate(self._agreed)}
        latest = [-1] * len(self.readers)
        furthest, wrong = -1, 0
        for number in numbers:
            sender = number % len(self.readers)
            wrong += number < latest[sender] or place.get(number, furthest) < furthest
            latest[sender] = max(latest[sender], number)
            furthest = max(furthest, place.get(number, -1))
        return wrong


class BotRoom:
    """A room that some of the bot's clients share. They mostly read the same bytes, so each read is parsed once.

    Its lines are `<name> <number>`. The name is random, so other bots' and people's lines don't match.
    """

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
