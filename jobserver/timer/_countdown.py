"""A job's wait in real seconds, in a form that stays the same for as long as the job only waits."""

from __future__ import annotations

from math import inf

from jobserver.timer._dated import Dated
from jobserver.timer._timer import Timer
from jobserver.timer.core._job import Job


def countdown(job: Job, top: Timer) -> dict[str, float | None]:
    """The `duration`, and when it `ends` on the clock under `top`; or if it is paused, what is `remaining`.

    They are rounded to milliseconds, and None is for ever.
    """
    base, queue = top._queue.base, job._timer._queue
    speed, offset = queue.line()
    if isinstance(job, Dated):  # no pause or scale moves a date
        ends = base.time_of(job._when) if job._when < inf else inf  # type: ignore[arg-type]
        return {"ends": _seconds(ends), "duration": _seconds(job._whole_wait())}
    if not speed:
        speed = _scale_from_the_top(job._timer)
        return {"remaining": _seconds(job._wait() / speed), "duration": _seconds(job._whole_wait() / speed)}
    ends = (job._next_due() - offset) / speed
    if queue.base is not base:
        ends += base.present() - queue.base.now()  # type: ignore[attr-defined]
    return {"ends": _seconds(ends), "duration": _seconds(job._whole_wait() / speed)}


def _scale_from_the_top(timer: Timer | None) -> float:
    scale = 1.0
    while timer is not None:
        scale, timer = scale * timer._scale, timer._parent  # type: ignore[assignment]
    return scale


def _seconds(micros: float) -> float | None:
    return round(max(micros, 0.0) / 1e6, 3) if micros < inf else None
