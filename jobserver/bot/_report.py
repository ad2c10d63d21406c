"""What a run found, for people and for programs."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass

from jobserver.bot._ledger import Verdict

HISTOGRAM_ROWS, HISTOGRAM_WIDTH = 12, 40
FAULTS = ("no_action", "bad_arguments", "internal_error", "wrong_room", "unavailable")  # no refusal of the game's own
PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1.0}


@dataclass(frozen=True)
class Report:
    clients: int
    rooms: int
    seconds: float
    sent: int
    verdict: Verdict
    disconnected: int
    latencies: Counter[int]  # deliveries, by whole milliseconds
    resumed: int = 0
    refusals: Counter[str] | None = None  # by code, in a run that calls an action

    @property
    def ok(self) -> bool:
        if self.refusals and any(self.refusals[code] for code in FAULTS):
            return False
        return not (self.verdict.lost or self.verdict.repeated or self.verdict.out_of_order or self.disconnected)

    def percentile(self, share: float) -> int | None:
        left = self.latencies.total() * share
        for milliseconds in sorted(self.latencies):
            left -= self.latencies[milliseconds]
            if left <= 0:
                return milliseconds
        return None

    def as_dict(self) -> dict[str, object]:
        return {
            "ok": self.ok,
            "clients": self.clients,
            "rooms": self.rooms,
            "seconds": round(self.seconds, 3),
            "sent": self.sent,
            **asdict(self.verdict),
            "disconnected": self.disconnected,
            "resumed": self.resumed,
            **({} if self.refusals is None else {"refusals": dict(self.refusals)}),
            **{f"{name}_ms": self.percentile(share) for name, share in PERCENTILES.items()},
        }

    def as_text(self) -> str:
        counts = {"sent": self.sent, **asdict(self.verdict), "disconnected": self.disconnected}
        counts |= {"resumed": self.resumed} if self.resumed else {}
        lines = [f"{self.clients:,} clients in {self.rooms:,} room{'s' * (self.rooms != 1)}, {self.seconds:.1f} s", ""]
        lines += [f"{name.replace('_', ' '):<13}{count:>13,}" for name, count in counts.items()]
        lines += [f"! {code:<16}{count:>8,}" for code, count in (self.refusals or {}).items()]
        if self.latencies:
            figures = ", ".join(f"{name} {self.percentile(share)} ms" for name, share in PERCENTILES.items())
            lines += ["", f"From send to delivery: {figures}", *self._histogram()]
        success = (
            "every member got every line, once and in order" if self.refusals is None else "every call was answered"
        )
        outcome = f"OK: {success}." if self.ok else "FAILED: see the counts."
        return "\n".join([*lines, "", outcome])

    def _histogram(self) -> list[str]:
        steps = (step * 10**power for power in range(9) for step in (5, 10, 25))
        step = next(step for step in steps if max(self.latencies) < step * HISTOGRAM_ROWS)
        rows: Counter[int] = Counter()
        for milliseconds, count in self.latencies.items():
            rows[milliseconds // step] += count
        scale = HISTOGRAM_WIDTH / max(rows.values())
        return [
            f"{f'{row * step}-{row * step + step - 1}':>11} ms {'#' * round(rows[row] * scale):<40} {rows[row]:,}"
            for row in range(max(rows) + 1)
        ]
