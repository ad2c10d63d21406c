"""Takes new schedules out of a tree that has yet to catch up, and starts them once it has."""

from __future__ import annotations

from typing import Any, NamedTuple

from jobserver.timer._calendar import from_utc, to_utc
from jobserver.timer._dated import Cron, Dated
from jobserver.timer._job import OwnedJob
from jobserver.timer.saved._image import TimerSnapshot, restore_job
from jobserver.timer.saved._timer import SavedTimer


class _Waiting(NamedTuple):
    timer: SavedTimer
    job: OwnedJob
    fields: dict[str, Any] | None  # None for a job that was only rescheduled
    delay: float


class DeferredJobs:
    def __init__(self, before: TimerSnapshot, after: TimerSnapshot) -> None:
        """Undoes what was scheduled between the two, so that the old schedules hold. A cancel or a pause stays."""
        self._jobs: list[_Waiting] = []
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
        return bool(self._jobs or self._scales)

    def start(self) -> None:
        """As if all of it were scheduled now."""
        for timer, scale in self._scales:
            timer._retime(False, scale)
        for timer, job, fields, delay in self._jobs:
            if fields is None:
                if job.active:
                    job._move(delay)
            elif not timer._closed:
                restore_job(timer, job, fields)
                if isinstance(job, Cron):
                    _skip_to_the_present(job)
                elif not isinstance(job, Dated):
                    job._move(delay)
        for cron in self._unsaved_crons:
            if cron.active:
                _skip_to_the_present(cron)

    def _take_jobs(self, before: TimerSnapshot, after: TimerSnapshot) -> None:
        old = dict(zip(before.jobs, before.image["jobs"], strict=True))
        keyed = {(id(before.timers[fields["timer"]]), fields["key"]): job for job, fields in old.items()}
        for job, fields in zip(after.jobs, after.image["jobs"], strict=True):
            timer = job._timer
            earlier = job if job in old else None if job._key is None else keyed.get((id(timer), job._key))
            if earlier and (earlier is job or isinstance(job, Dated)) and _next_run(old[earlier]) == _next_run(fields):
                continue
            self._jobs.append(_Waiting(timer, job, None if earlier is job else fields, max(job._wait(), 0.0)))
            job.cancel()
            if earlier is not None:
                restore_job(timer, earlier, old[earlier])


def _next_run(fields: dict[str, Any]) -> tuple[object, ...]:
    """When it is due, and by which rule."""
    return fields.get("when", fields["due"]), fields.get("spec"), fields.get("zone")


def _skip_to_the_present(job: Cron) -> None:
    job._latest = max(job._latest, job._timer._queue.base.utc())
    following = job._schedule.after(from_utc(job._latest))
    job.cancel() if following is None else job._set(to_utc(following))
