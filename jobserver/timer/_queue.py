"""The slot queue: a heap of distinct ticks and, for each tick, a list of its jobs in order.

The heap compares plain ints and is touched once per slot, so most pushes are one append.

Invariants:
- A live job is in the slot that `job._slot` names. Any other entry for it is dead, and is skipped.
- A job may be due later than its slot (it was postponed), never earlier. It is filed anew when the slot
  comes up.
- Dead entries are swept once they outnumber live jobs eight to one, so a cancel is amortised O(1) and
  memory follows the live jobs.
- Jobs that wait for no time in particular are in the slot `inf`, which never comes up.
"""

from __future__ import annotations

from heapq import heapify, heappop, heappush
from math import inf
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobserver.timer._core import TimerCore
    from jobserver.timer._job import Job

DEAD_PER_LIVE = 8


class Slot(list["Job"]):
    """The jobs due after `opens` and no later than one tick on."""

    __slots__ = ("first", "opens", "tick", "timer")
    first: float  # when it comes up: its tick or, on a stepped clock, its earliest job's exact time
    opens: float
    tick: float
    timer: TimerCore


class SlotQueue:
    __slots__ = ("dead", "live", "running", "slots", "spare", "ticks")

    def __init__(self) -> None:
        self.slots: dict[float, Slot] = {}
        self.ticks: list[float] = []
        self.running: Slot | None = None
        self.live = 0
        self.dead = 0  # an upper bound: running a slot drops its dead entries uncounted
        self.spare = 0  # dead entries tolerated beyond the ratio

    def head(self) -> float:
        return self.ticks[0] if self.ticks else inf

    def open(self, tick: float, opens: float, timer: TimerCore) -> Slot:
        slot = self.slots[tick] = Slot()
        slot.tick = slot.first = tick
        slot.opens, slot.timer = opens, timer
        heappush(self.ticks, tick)
        return slot

    def take(self) -> Slot:
        """Detach the first slot, to run it."""
        slot = self.running = self.slots.pop(heappop(self.ticks))
        return slot

    def put_back(self, slot: Slot, left: int) -> None:
        """End a `take`. The last `left` entries did not run, and stay first in line."""
        self.running = None
        del slot[: len(slot) - left]
        if not left:
            return
        newer = self.slots.get(slot.tick)
        if newer is None:
            heappush(self.ticks, slot.tick)
        else:
            for job in newer:
                if job._slot is newer:
                    job._slot = slot
                    slot.append(job)
        self.slots[slot.tick] = slot

    def jobs(self) -> list[Job]:
        slots = [self.running or Slot(), *self.slots.values()]
        return [job for slot in slots for job in slot if job._slot is slot]

    def wasteful(self) -> bool:
        return self.dead > DEAD_PER_LIVE * self.live + self.spare

    def sweep(self) -> None:
        for slot in self.slots.values():
            # A dict, because a job that left a slot and came back is in it twice.
            slot[:] = {job: None for job in slot if job._slot is slot}
        self.slots = {tick: slot for tick, slot in self.slots.items() if slot}
        self.ticks = list(self.slots)
        heapify(self.ticks)
        self.dead = 0
