"""Stops a replay whose times would have it run jobs for ever.

Time itself needs no limit, as an idle room passes a year in one step. What takes long is jobs, in three ways:

- A server flushes soon after a job is due, and each flush is in the file. So a job that runs long before the next input
  is *unrecorded*: the file's times are wrong, or the code has changed. A replay may run only so many.
- After a stall or a sleep, a repeat with `missed="burst"` runs all of its beats, as it did on the server. That goes on
  for as long as it takes, unless it is more than a server can have done.
- A forged save can have a repeat so fast that the clock hardly moves.

Times are microseconds on the room's clock.
"""

from __future__ import annotations

from math import inf

from jobserver.recording._describe import timestamp
from jobserver.recording._reader import Unreadable
from jobserver.rooms import STALL_MICROS, RoomRunner, records
from jobserver.saved import SavedRunner
from jobserver.timer import checks

MAX_UNRECORDED_JOBS = 500_000
MAX_JOBS = 1_000_000_000  # between two inputs
MAX_OVERDUE_YEARS = 20
JOBS_BETWEEN_ESTIMATES = 100_000
MAX_STANDSTILLS = 20  # estimates in a row, as a chain of jobs with no delay may outlast a few

_DAY = 86_400e6  # also the longest --flush-interval
_YEAR = 365.25 * _DAY


class JobLimit:
    def __init__(self, runner: RoomRunner, began: float, recorded_interval: float) -> None:
        self._core, self._clock, self._began = runner.core, runner.clock, began
        own_interval = checks.interval("flush_interval", runner.core.room.flush_interval)
        # A flush that is later than this is a stall, which has an entry of its own.
        self._longest_wait = min(max(own_interval, recorded_interval) * 1e6, _DAY) + STALL_MICROS
        self._is_saved, self._away_until = isinstance(runner, SavedRunner), -inf
        self._unrecorded = self._standstills = 0
        self._jobs_to_estimate = JOBS_BETWEEN_ESTIMATES
        self._last_estimate: tuple[float, int] | None = None  # the due time then, and how many jobs are to follow
        self._last_time = -inf  # the clock's, at the last estimate

    def note_input(self, record: records.Input) -> None:
        if self._is_saved and type(record) is records.Away:  # it catches up with no flushes, and limits that itself
            self._away_until = record.time
        self._jobs_to_estimate, self._last_estimate = JOBS_BETWEEN_ESTIMATES, None
        self._standstills = 0

    def note_job(self, next_input: float) -> None:
        """Raises `Unreadable`."""
        if self._away_until < self._clock.time < next_input - self._longest_wait:
            self._unrecorded += 1
            if self._unrecorded > MAX_UNRECORDED_JOBS:
                raise self._refusal(next_input, f"over {MAX_UNRECORDED_JOBS:,} jobs that the recorded room didn't run")
        self._jobs_to_estimate -= 1
        if not self._jobs_to_estimate:
            self._estimate(next_input)

    def _estimate(self, next_input: float) -> None:
        """Judges the jobs that are still to run by how far the last ones have come."""
        now, due = self._clock.time, self._core.next_due()
        is_behind = self._longest_wait < now - due < inf  # what is due at -inf is the timers' own work
        if is_behind and self._last_estimate is not None:
            last_due, jobs = self._last_estimate
            if now - due > MAX_OVERDUE_YEARS * _YEAR:
                raise self._refusal(next_input, f"over {MAX_OVERDUE_YEARS} years of a repeat's missed beats")
            if not _is_within_reach(now - due, due - last_due, jobs):
                raise self._refusal(next_input, f"over {MAX_JOBS:,} missed beats of a repeat")
        is_moving = is_behind or _is_within_reach(self._longest_wait, now - self._last_time, JOBS_BETWEEN_ESTIMATES)
        self._standstills, self._last_time = 0 if is_moving else self._standstills + 1, now
        if self._standstills > MAX_STANDSTILLS:
            raise self._refusal(next_input, f"over {MAX_JOBS:,} jobs in one flush")
        # More than are pending, so that a great many jobs which each run once are not taken for a repeat.
        self._jobs_to_estimate = JOBS_BETWEEN_ESTIMATES + self._clock.timer.pending
        self._last_estimate = (due, self._jobs_to_estimate) if is_behind else None

    def _refusal(self, next_input: float, what: str) -> Unreadable:
        return Unreadable(
            f"getting to {timestamp((next_input - self._began) / 1e6)} s of the recording takes {what}; "
            "its times are wrong, or it doesn't fit this code"
        )


def _is_within_reach(ahead: float, covered: float, jobs: int) -> bool:
    """Whether `MAX_JOBS` would cover the time ahead, if so many jobs have covered so much."""
    return ahead * jobs <= MAX_JOBS * covered
