"""How much a session may send: two token buckets, each kept as the time at which its debt is paid.

A client has one on the real clock, which holds its input back. Its room keeps a twin on the room's clock, which
answers `session.afford`. So that answer follows from the room's records alone.
"""

from __future__ import annotations

from functools import cache
from math import inf
from typing import Self

BURST_SECONDS = 5.0


@cache  # so that all sessions share one float
def _cost(rate: float) -> float:
    return 1 / (rate or inf)


class Allowance:
    __slots__ = ("_bytes_paid", "_lines_paid", "_next_line", "_per_byte", "_per_line")

    def __init__(self, per_line: float, per_byte: float, lines_paid: float = -inf, bytes_paid: float = -inf) -> None:
        """The costs are in seconds."""
        self._per_line, self._per_byte = per_line, per_byte
        self._next_line = min(per_line, BURST_SECONDS)
        self._lines_paid, self._bytes_paid = lines_paid, bytes_paid

    @classmethod
    def of_rates(cls, lines_per_second: float, bytes_per_second: float) -> Self:
        """A rate of 0 is no limit."""
        return cls(_cost(lines_per_second), _cost(bytes_per_second))

    @property
    def paid(self) -> tuple[float, float]:
        """For lines, and for bytes."""
        return self._lines_paid, self._bytes_paid

    @paid.setter
    def paid(self, paid: tuple[float, float]) -> None:
        self._lines_paid, self._bytes_paid = paid

    @property
    def is_shorter_of_bytes(self) -> bool:
        return self._bytes_paid > self._lines_paid + self._next_line

    def balance(self, now: float) -> list[float]:
        """Plain values, for `from_balance` on another clock."""
        return [self._per_line, self._per_byte, self._lines_paid - now, self._bytes_paid - now]

    @classmethod
    def from_balance(cls, now: float, balance: list[float]) -> Self:
        per_line, per_byte, lines_owed, bytes_owed = balance
        return cls(per_line, per_byte, now + lines_owed, now + bytes_owed)

    def spend(self, now: float, lines: int, size: int) -> float:
        """Charge what was read. Returns the seconds to wait before reading more, which may be negative."""
        full = now - BURST_SECONDS
        lines_paid, bytes_paid = self._lines_paid, self._bytes_paid
        # No max(): this runs for every line.
        self._lines_paid = lines_paid = (lines_paid if lines_paid > full else full) + lines * self._per_line
        self._bytes_paid = bytes_paid = (bytes_paid if bytes_paid > full else full) + size * self._per_byte
        lines_paid += self._next_line
        return (lines_paid if lines_paid > bytes_paid else bytes_paid) - now

    def afford(self, now: float, size: int) -> bool:
        """Charge one line, unless it would have to wait."""
        if self.spend(now, 0, 0) > 0.0:
            return False
        self.spend(now, 1, size)
        return True
