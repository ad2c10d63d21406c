"""Takes new schedules out of a tree that has yet to catch up, and starts them once it has."""

from __future__ import annotations

from typing import Any, NamedTuple

from jobserver.timer._dated import Cron, Dated
from jobserver.timer.core._job import Job
from jobserver.timer.saved._image import TimerSnapshot, restore_job, set_call
from jobserver.timer.saved._timer import SavedTimer

_CALL_FIELDS = "method", "args", "left", "condition", "missed"


class _Waiting(NamedTuple):
    timer: SavedTimer
    job: Job
    fields: dict[str, Any] | None  # None for a job that was only rescheduled
    delay: float


class DeferredJobs:
    def __init__(self, before: TimerSnapshot, after: TimerSnapshot) -> None:
        """Undoes what was scheduled between the two, so that the old schedules hold. A cancel or a pause stays."""
        self._jobs: list[_Waiting] = []
        self._calls: list[tuple[Job, dict[str, Any]]] = []  # of repeats that keep their beat
        self._scales: list[tuple[SavedTimer, float]] = []
        self._unsaved_crons = [
            job
            for job in after.timers[0]._jobs_below()
            if isinstance(job, Cron) and not isinstance(job._timer, SavedTimer)
        ]
        self._take_jobs(before, after)
        for timer, old in zip(before.timers, before.image["timers"], strict=True):
            if not timer._paused and (old["paused"] or old["scale"] != timer._scale):
                self._scales.append((timer, timer._scale))
                timer._retime(old["paused"], old["scale"])

    def __bool__(self) -> bool:
        """Whether it holds something that a save would lack."""
        return bool(self._jobs or self._calls or self._scales)

    def start(self) -> None:
        """As if all of it were scheduled now."""
        for timer, scale in self._scales:
            timer._retime(False, scale)
        for timer, job, fields, delay in self._jobs:
            if fields is None:
                if job.active:
                    job._move(delay)
            elif not timer._closed:
                restore_job(timer, job, {name: value for name, value in fields.items() if name != "began"})
                if isinstance(job, Cron):
                    _skip_to_the_present(job)
                elif not isinstance(job, Dated):
                    job._move(delay)
        for job, call in self._calls:
            if job.active:
                set_call(job, call)
        for cron in self._unsaved_crons:
            if cron.active:
                _skip_to_the_present(cron)

    def _take_jobs(self, before: TimerSnapshot, after: TimerSnapshot) -> None:
        old = dict(zip(before.jobs, before.image["jobs"], strict=True))
        keyed = {(id(before.timers[fields["timer"]]), fields["key"]): job for job, fields in old.items()}
        for job, fields in zip(after.jobs, after.image["jobs"], strict=True):
            timer = job._timer
            earlier = job if job in old else None if job.key is None else keyed.get((id(timer), job.key))
            if earlier is None or not _same_schedule(old[earlier], fields, job._wait() <= 0):
                self._jobs.append(_Waiting(timer, job, None if earlier is job else fields, max(job._wait(), 0.0)))
                job.cancel()
                if earlier is not None:
                    restore_job(timer, earlier, old[earlier])
            elif job._repeats and any(old[earlier].get(name) != fields.get(name) for name in _CALL_FIELDS):
                self._calls.append((job, fields))
                set_call(job, old[earlier])
            elif earlier is not job and "failure" in old[earlier]:  # it goes on waiting for its retry
                job.cancel()
                restore_job(timer, job, old[earlier] | {"method": fields["method"], "args": fields["args"]})


def _same_schedule(old: dict[str, Any], new: dict[str, Any], is_due: bool) -> bool:
    """Whether a job is due when it was, by the same rule. One that has failed was due in the past."""
    if any(old.get(name) != new.get(name) for name in ("kind", "interval", "spec", "zone")):
        return False
    due, was_due = new.get("when", new["due"]), old.get("when", old["due"])
    return bool(due == was_due or abs(due - was_due) < 2.0 or ("failure" in old and is_due))


def _skip_to_the_present(job: Cron) -> None:
    if not job._file_next_run():
        job.cancel()
