"""The rate limit: how many lines and bytes a session may send.

The bucket holds `BURST_SECONDS` of each. Instead of a count of tokens, it keeps the time at which they were used up,
or will have been. So it needs no refilling, and works on any clock. A client has one on the real clock, which holds its
input back. Its room keeps a copy on the room's clock, so that `session.afford` gives the same answers in a replay.
"""

from __future__ import annotations

from functools import cache
from math import inf
from typing import Self

BURST_SECONDS = 5.0


@cache  # so that all sessions share one float
def _cost(rate: float) -> float:
    return 1 / (rate or inf)


class TokenBucket:
    __slots__ = ("_bytes_at", "_lines_at", "_per_byte", "_per_line")

    def __init__(self, per_line: float, per_byte: float, lines_at: float = -inf, bytes_at: float = -inf) -> None:
        """The costs are in seconds."""
        self._per_line, self._per_byte = per_line, per_byte
        self._lines_at, self._bytes_at = lines_at, bytes_at

    @classmethod
    def of_rates(cls, lines_per_second: float, bytes_per_second: float) -> Self:
        """A rate of 0 is no limit."""
        return cls(_cost(lines_per_second), _cost(bytes_per_second))

    @property
    def rate(self) -> float:
        """In lines a second."""
        return self._per_line and 1 / self._per_line

    def set_rate(self, lines_per_second: float) -> None:
        """The share of its burst that is used stays the same."""
        self._per_line = _cost(lines_per_second)

    @property
    def empty_at(self) -> tuple[float, float]:
        """When it had, or will again have, exactly no tokens: for lines, and for bytes."""
        return self._lines_at, self._bytes_at

    @empty_at.setter
    def empty_at(self, times: tuple[float, float]) -> None:
        self._lines_at, self._bytes_at = times

    @property
    def is_shorter_of_bytes(self) -> bool:
        return self._bytes_at > self._lines_at

    def balance(self, now: float) -> list[float]:
        """Plain values, for `from_balance` on another clock."""
        return [self._per_line, self._per_byte, self._lines_at - now, self._bytes_at - now]

    @classmethod
    def from_balance(cls, now: float, balance: list[float]) -> Self:
        per_line, per_byte, lines_in, bytes_in = balance
        return cls(per_line, per_byte, now + lines_in, now + bytes_in)

    def spend(self, now: float, lines: float, size: float) -> float:
        """Take tokens for input. Returns the seconds for which it must wait before it runs."""
        full = now - BURST_SECONDS
        # No max(): this runs for every line.
        self._lines_at = lines_at = (self._lines_at if self._lines_at > full else full) + lines * self._per_line
        self._bytes_at = bytes_at = (self._bytes_at if self._bytes_at > full else full) + size * self._per_byte
        if lines_at <= now and bytes_at <= now:
            return 0.0
        # What costs more than a full bucket waits only until the bucket is full.
        lines_at -= lines * max(self._per_line - BURST_SECONDS, 0.0)
        bytes_at -= max(size * self._per_byte - BURST_SECONDS, 0.0)
        return max(lines_at - now, bytes_at - now, 0.0)

    def refund_line(self) -> None:
        self._lines_at -= self._per_line

    def afford(self, now: float, size: int) -> bool:
        """Take the tokens for one line, unless it is over either rate already."""
        if self._lines_at + min(self._per_line, BURST_SECONDS) > now or self._bytes_at > now:
            return False
        self.spend(now, 1, size)
        return True
