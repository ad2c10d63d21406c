"""How much a session may send: two token buckets, each kept as the time at which its debt is paid."""

from __future__ import annotations

from math import inf
from time import monotonic

BURST_SECONDS = 5.0


class Allowance:
    __slots__ = ("_bytes_paid", "_lines_paid", "_next_line", "_per_byte", "_per_line")

    def __init__(self, lines_per_second: float, bytes_per_second: float) -> None:
        """A rate of 0 is no limit."""
        self._per_line = 1 / (lines_per_second or inf)
        self._next_line = min(self._per_line, BURST_SECONDS)
        self._per_byte = 1 / (bytes_per_second or inf)
        self._lines_paid = self._bytes_paid = -inf

    def spend(self, lines: int, size: int) -> float:
        """Charge what was read. Returns the seconds to wait before reading more, which may be negative."""
        now = monotonic()
        full = now - BURST_SECONDS
        lines_paid, bytes_paid = self._lines_paid, self._bytes_paid
        # No max(): this runs for every line.
        self._lines_paid = lines_paid = (lines_paid if lines_paid > full else full) + lines * self._per_line
        self._bytes_paid = bytes_paid = (bytes_paid if bytes_paid > full else full) + size * self._per_byte
        lines_paid += self._next_line
        return (lines_paid if lines_paid > bytes_paid else bytes_paid) - now

    def afford(self, size: int) -> bool:
        """Charge one line, unless it would have to wait."""
        if self.spend(0, 0) > 0.0:
            return False
        self.spend(1, size)
        return True
