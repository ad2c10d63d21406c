"""A tree of saved timers as plain values: its *image*. The keys here are a stored format, which docs/saves.md gives.

Nothing in an image counts down, so it changes only when a job or a timer does. Times are microseconds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import timezone
from math import ceil, inf
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

from jobserver.timer._cron import Schedule
from jobserver.timer._dated import Cron, Dated
from jobserver.timer._job import OwnedJob, cooldown
from jobserver.timer._queue import QUEUE
from jobserver.timer._repeat import Repeat
from jobserver.timer.saved._timer import KINDS, SavedTimer

Image: TypeAlias = dict[str, Any]

LAST_DATE = 253_402_300_800 * 10**6  # the end of the year 9999


# Writing


def image_of(top: SavedTimer, start: int) -> Image:
    family = top._saved_family()
    numbers = {id(timer): number for number, timer in enumerate(family)}
    jobs = sorted((job for timer in family for job in timer._own_jobs()), key=lambda job: job._order)
    return {
        "start": start,
        "timers": [_timer_fields(timer, numbers.get(id(timer._parent))) for timer in family],
        "jobs": [_job_fields(job, numbers[id(job._timer)], top._owner.name_of) for job in jobs],
    }


def _timer_fields(timer: SavedTimer, parent: int | None) -> dict[str, Any]:
    branch = timer._own_branch()
    return {
        "parent": parent,
        "name": timer._child_name,
        "born": timer._born,
        "paused": timer._paused,
        "scale": timer._scale,
        "offset": None if branch is None else branch._offset,
    }


def _job_fields(job: OwnedJob, timer: int, name_of: Callable[[object], str | None]) -> dict[str, Any]:
    fields = {
        "timer": timer,
        "kind": KINDS[type(job)],
        "method": None if job._fn is cooldown else name_of(job._fn),
        "args": list(job._args),
        "key": job._key,
        "due": None if job._entry[QUEUE] is job._timer._calendar else job._due,
    }
    if isinstance(job, Repeat):
        fields |= {"origin": job._origin, "interval": job._interval, "left": job._left, "missed": job._missed}
        fields["condition"] = job._condition and name_of(job._condition)
    if isinstance(job, Dated):
        fields["when"] = job._when
    if isinstance(job, Cron):
        zone = job._schedule.zone
        fields |= {"spec": " ".join(job._schedule.fields), "latest": job._latest}
        fields["zone"] = zone.key if isinstance(zone, ZoneInfo) else zone.utcoffset(None)
    return fields


# Reading


def restore_timers(top: SavedTimer, image: Image) -> list[SavedTimer]:
    """It may be done twice."""
    family: list[Any] = []
    for fields in image["timers"]:
        timer: Any = top if fields["parent"] is None else family[fields["parent"]].child(fields["name"])
        timer._born = fields["born"]
        timer._retime(fields["paused"], fields["scale"])
        if fields["offset"] is not None:
            timer._set_speed(0.0 if timer._paused else timer._scale)
            timer._queue._offset, timer._queue._since = fields["offset"], -inf
            timer._queue.arm()
        family.append(timer)
    return family


def restore_jobs(family: list[SavedTimer], image: Image) -> None:
    """In their order, which settles ties. A method that the owner lacks is left as its name."""
    owner = family[0]._owner

    def find(name: str | None) -> Any:
        return name and (owner.method(name) or name)

    for fields in image["jobs"]:
        timer, job = family[fields["timer"]], _new_job(fields, find)
        timer._start(job, find(fields["method"]) or cooldown, tuple(fields["args"]), fields["key"], inf)
        if fields["due"] is None:
            job._entry[QUEUE].unfile(job)
            timer._calendar.file(job)
        else:
            job._move_to(fields["due"])


def _new_job(fields: dict[str, Any], find: Callable[[str | None], Any]) -> OwnedJob:
    match fields["kind"]:
        case "after":
            return OwnedJob()
        case "every":
            repeat = Repeat(fields["interval"])
            repeat._configure(fields["left"], find(fields["condition"]), fields["missed"])
            repeat._origin = fields["origin"]
            return repeat
        case "at":
            return Dated(fields["when"])
        case "cron":
            zone = fields["zone"]
            schedule = Schedule(tuple(fields["spec"].split()), (ZoneInfo if isinstance(zone, str) else timezone)(zone))
            return Cron(schedule, fields["when"], fields["latest"])
    raise ValueError(f"the save has a job of the unknown kind {fields['kind']!r}")


def check_jobs(top: SavedTimer) -> None:
    """Raises if a job could only fail, as its method is gone or takes other arguments now."""
    jobs = [job for timer in top._saved_family() for job in timer._own_jobs()]
    calls = [(job._fn, len(job._args)) for job in jobs]
    calls += [(job._condition, 0) for job in jobs if isinstance(job, Repeat)]
    if missing := sorted({fn for fn, _ in calls if isinstance(fn, str)}):
        raise AttributeError(f"there is no method {', '.join(missing)}")
    for fn, count in calls:
        if fn is not cooldown and (name := top._owner.name_of(fn)) is not None:
            top._owner.check_fit(name, count)


def run_dates(image: Image) -> Iterator[tuple[dict[str, Any], int | None]]:
    """Each job, and the date of its next run if the clock goes on. None for one that is paused, or never due."""
    lines: list[tuple[float, float]] = []  # as from `Queue.line`
    for fields in image["timers"]:
        gain, offset = (1.0, 0.0) if fields["parent"] is None else lines[fields["parent"]]
        speed = 0.0 if fields["paused"] else fields["scale"]
        lines.append((gain * speed, offset * speed + (fields["offset"] or 0.0)))
    for job in image["jobs"]:
        gain, offset = lines[job["timer"]]
        if not gain:
            date = inf
        elif "when" in job:
            date = job["when"]
        else:
            date = image["start"] + ceil(min((job["due"] - offset) / gain, LAST_DATE))
        yield job, int(date) if date < LAST_DATE else None
