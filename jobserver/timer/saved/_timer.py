"""A timer that takes only jobs which can be written down."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from datetime import datetime, timezone
from operator import attrgetter
from typing import Any, NamedTuple, Protocol
from zoneinfo import ZoneInfo

from jobserver.timer._calendar import Calendar
from jobserver.timer._cron import zone_named
from jobserver.timer._dated import Cron, Dated
from jobserver.timer._timer import Timer
from jobserver.timer.core import _checks, _owner
from jobserver.timer.core._checks import Seconds
from jobserver.timer.core._driver import Driver
from jobserver.timer.core._job import Job, KeyedJob
from jobserver.timer.core._queue import Queue
from jobserver.timer.core._repeat import Missed, Repeat

KINDS: dict[type[Job], str] = {Job: "after", KeyedJob: "after", Repeat: "every", Dated: "at", Cron: "cron"}


class Owner(Protocol):
    """Whose methods the jobs are."""

    ready: bool  # false while it is being made, which happens again at each load
    reuses_repeats: bool  # a new repeat with no key is the pending one that it equals

    def name_of(self, fn: object) -> str | None: ...
    def method(self, name: str) -> Callable[..., object] | None: ...
    def check_stored(self, name: str, stored: list[Any]) -> None: ...
    def store_arguments(self, name: str, args: tuple[Any, ...]) -> list[Any]: ...
    def job_arguments(self, name: str, stored: list[Any]) -> list[Any]: ...
    def store_key(self, key: Hashable) -> Hashable: ...


class Arguments:
    """A saved job's. Each use gets new copies, so no run can change what the next one is given."""

    __slots__ = ("_method", "_owner", "stored")

    def __init__(self, owner: Owner, method: str, stored: list[Any]) -> None:
        self._owner, self._method, self.stored = owner, method, stored

    def __iter__(self) -> Iterator[Any]:
        return iter(self._owner.job_arguments(self._method, self.stored) if self.stored else ())


class Failure(NamedTuple):
    order: int  # the job's, so that the failure is forgotten if the job is rescheduled
    details: Any


class SavedTimer(Timer):
    """Its named children are saved too. Its unnamed ones are ordinary timers, below one that can hold them all."""

    def __init__(
        self, driver: Driver, queue: Queue, calendar: Calendar, owner: Owner, parent: SavedTimer | None = None
    ) -> None:
        super().__init__(driver, queue, calendar, parent)
        self._owner, self._wakes = owner, True
        self._held: bool = parent is not None and parent._held
        self._unsaved: Timer | None = None
        self._failures: dict[Job, Failure] = {}  # of the jobs that wait to be tried again

    @property
    def wakes(self) -> bool:
        return self._wakes

    @wakes.setter
    def wakes(self, wakes: bool) -> None:
        if not isinstance(wakes, bool):
            raise TypeError(f"wakes must be True or False, not {wakes!r}")
        self._wakes = wakes
        self._note_change(self)

    def after(
        self, delay: Seconds, fn: Callable[..., object] | None = None, *args: Any, key: Hashable | None = None
    ) -> Job:
        arguments = self._vetted(fn, args)
        return self._given(super().after(delay, fn, key=self._vetted_key(key)), arguments)

    def every(
        self,
        interval: Seconds,
        fn: Callable[..., object],
        *args: Any,
        first: Seconds | None = None,
        times: int | None = None,
        condition: Callable[[], object] | None = None,
        missed: Missed = "skip",
        key: Hashable | None = None,
    ) -> Job:
        self._vetted(condition, (), "condition")
        arguments, key = self._vetted(fn, args), self._vetted_key(key)
        job = super().every(interval, fn, first=first, times=times, condition=condition, missed=missed, key=key)
        return self._or_its_equal(self._given(job, arguments))

    def at(
        self, when: datetime, fn: Callable[..., object] | None = None, *args: Any, key: Hashable | None = None
    ) -> Job:
        arguments = self._vetted(fn, args)
        return self._given(super().at(when, fn, key=self._vetted_key(key)), arguments)

    def cron(
        self,
        spec: str,
        fn: Callable[..., object],
        *args: Any,
        tz: str | ZoneInfo | timezone,
        key: Hashable | None = None,
    ) -> Job:
        if isinstance(tz, ZoneInfo) and (tz.key is None or zone_named(tz.key) is None):
            raise _unsaveable(f"tz can't be found again by its key, {tz.key!r}; give a name such as 'Asia/Seoul'")
        arguments = self._vetted(fn, args)
        return self._or_its_equal(self._given(super().cron(spec, fn, tz=tz, key=self._vetted_key(key)), arguments))

    def push(self, fn: Callable[..., object], *args: Any, after: Seconds = 0.0) -> None:
        super().push(fn, *self._vetted(fn, args), after=after)

    def job(self, key: Hashable) -> Job | None:
        with suppress(TypeError):  # then no job has it
            key = self._owner.store_key(key)
        return super().job(key)

    def child(self, name: str | None = None) -> Timer:
        _owner.check_open(self)
        if name is None:
            if self._unsaved is None:
                self._unsaved = super().child()
                self._hold(self._held)
            return self._unsaved.child()
        if isinstance(name, str) and name not in self._named_children:
            SavedTimer(self._driver, self._queue, self._calendar, self._owner, self)._attach(name)
            self._note_change(self)
        return super().child(name)

    def close(self) -> None:
        self._note_change(self)
        super().close()

    def _check_unsaved(self) -> None:
        raise _unsaveable("A script or a FrameLoop was started")

    def _given(self, job: Job, arguments: Arguments) -> Job:
        job._args = arguments
        self._note_change(job)
        return job

    def _or_its_equal(self, repeat: Job) -> Job:
        if repeat.key is None and self._owner.reuses_repeats:
            for pending in sorted(self._own_jobs(), key=attrgetter("_order")):
                if pending is not repeat and pending.key is None and _schedule_of(pending) == _schedule_of(repeat):
                    repeat.cancel()
                    return pending  # type: ignore[no-any-return]
        return repeat

    def _failure_of(self, job: Job) -> Any:
        failure = self._failures.get(job)
        return failure.details if failure and job.active and failure.order == job._order else None

    def _hold(self, held: bool) -> None:
        self._held = held
        if self._unsaved is not None:
            self._unsaved._retime(held, 1.0)

    def _saved_family(self) -> list[SavedTimer]:
        """Parents first."""
        family = [self]
        for timer in family:
            family += timer._named_children.values()
        return family

    def _vetted(self, fn: object, args: tuple[Any, ...], role: str = "fn") -> Arguments:
        if not self._owner.ready:
            raise TypeError(
                "__init__ runs at every load, so it can't schedule a saved job; do that in on_create, "
                "or use an unnamed self.timer.child(), which is not saved"
            )
        if fn is None and not args:
            return Arguments(self._owner, "", [])
        if (name := self._owner.name_of(fn)) is None:
            _checks.function(role, fn)
            what = getattr(fn, "__qualname__", type(fn).__name__)
            raise _unsaveable(f"{role} is {what}, not a method of this room, as in after(60, self.finish, 'farm')")
        try:
            return Arguments(self._owner, name, self._owner.store_arguments(name, args))
        except TypeError as error:
            raise _unsaveable(f"{error}") from None

    def _vetted_key(self, key: Hashable | None) -> Hashable | None:
        try:
            return self._owner.store_key(key)
        except TypeError as error:
            raise _unsaveable(f"{error}") from None


def _schedule_of(job: Job) -> tuple[object, ...]:
    """All that two calls of `every` or `cron` must agree in to mean the same job."""
    if isinstance(job, Repeat):
        return job._fn, job._args.stored, job._interval, job._condition, job._missed, job._left is None
    return job._fn, job._args.stored, job._schedule if isinstance(job, Cron) else None


def _unsaveable(why: str) -> TypeError:
    return TypeError(f"{why}. This timer's jobs are saved; for one that need not be, use an unnamed self.timer.child()")
