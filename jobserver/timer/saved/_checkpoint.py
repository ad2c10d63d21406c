"""The last accepted contents of a tree of saved timers, which it can be put back to.

It is told of each job and timer that changes. So moving it on, or going back to it, costs as much as has changed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from jobserver.timer.core._job import Job
from jobserver.timer.saved import _image
from jobserver.timer.saved._timer import SavedTimer


class _KeptJob(NamedTuple):
    timer: SavedTimer
    order: int
    fields: dict[str, Any]
    size: int


class _KeptTimers(NamedTuple):
    family: list[SavedTimer]
    fields: list[dict[str, Any]]
    size: int


class TimerChanges(NamedTuple):
    timers: _KeptTimers
    jobs: dict[Job, _KeptJob]  # those that have changed, and not ended
    size: int  # of the whole tree


class TimerCheckpoint:
    def __init__(self, top: SavedTimer) -> None:
        self.size = 0
        self._top = top
        self._timers = _KeptTimers([], [], 0)
        self._jobs: dict[Job, _KeptJob] = {}
        self._changed_jobs: dict[Job, None] = {}
        self._timers_have_changed = True

    def note(self, changed: object) -> bool:
        """True if that job or timer is a saved one."""
        if isinstance(changed, SavedTimer):
            self._timers_have_changed = True
        elif isinstance(changed, Job) and (changed in self._jobs or isinstance(changed.timer, SavedTimer)):
            self._changed_jobs[changed] = None
        elif changed in self._changed_jobs:  # it has come and gone
            del self._changed_jobs[changed]
        else:
            return False
        return True

    def read(self, size_of: Callable[[object], int]) -> TimerChanges:
        timers, jobs = self._timers, {}
        if self._timers_have_changed:
            family = self._top._saved_family()
            timers = _KeptTimers(family, fields := _image.timers_fields(family), size_of(fields))
        size = self.size + timers.size - self._timers.size
        for job in self._changed_jobs:
            if job in self._jobs:
                size -= self._jobs[job].size
            if job.active:
                job_fields = _image.job_fields(job, timer=0)
                jobs[job] = _KeptJob(job.timer, job._order, job_fields, size_of(job_fields))
                size += jobs[job].size
        return TimerChanges(timers, jobs, size)

    def accept(self, changes: TimerChanges) -> None:
        """Nothing may have changed since they were read."""
        for job in self._changed_jobs:
            self._jobs.pop(job, None)
        self._jobs.update(changes.jobs)
        self._timers, self.size = changes.timers, changes.size
        self._changed_jobs, self._timers_have_changed = {}, False

    def put_back(self) -> None:
        """Make the tree as it was, out of the same timers and jobs, as a game may be holding them."""
        if self._timers_have_changed:
            self._put_timers_back()
        for job in list(self._changed_jobs):
            job.cancel()  # upon which `note` forgets those that are new
        for job in list(self._changed_jobs):
            kept = self._jobs[job]
            _image.restore_job(kept.timer, job, kept.fields, kept.order)
        self._changed_jobs, self._timers_have_changed = {}, False

    def _put_timers_back(self) -> None:
        family = self._timers.family
        known = set(family)
        for timer in self._top._saved_family():
            if timer not in known:
                timer.close()
        for timer in family:
            timer._named_children = {}
            if timer._closed:
                timer._closed, timer._unsaved = False, None
            if timer._parent is not None:
                timer._attach(timer._child_name)
        _image.restore_timers(self._top, self._timers.fields)
