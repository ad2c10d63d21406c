"""What rooms cost: in all for each kind, and lately for each room. The loop writes, and another thread reads."""

from __future__ import annotations


class KindUsage:
    """The meter that all rooms of a kind share."""

    watched = False

    def __init__(self) -> None:
        self.cpu, self.flushes = 0.0, 0

    def worked(self, cpu: float) -> None:
        self.cpu += cpu

    def flushed(self, lateness: float) -> None:
        self.flushes += 1

    def ran(self, fn: object, cpu: float, seconds: float) -> None:
        """Only a room's own meter tells functions apart."""
