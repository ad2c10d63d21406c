"""Running totals, as plain ints: they cost next to nothing, and metrics read them when asked."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(slots=True)
class Tally:
    lines_in: int = 0
    lines_out: int = 0
    job_errors: int = 0
