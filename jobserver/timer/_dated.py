"""Jobs that go by the date: `at` and `cron`. They wait in the calendar, and only run from their timer's queue."""

from __future__ import annotations

from math import inf

from jobserver.timer._calendar import from_utc, to_utc
from jobserver.timer._cron import Schedule
from jobserver.timer._job import OwnedJob
from jobserver.timer._queue import QUEUE, next_order


class Dated(OwnedJob):
    __slots__ = ("_when",)

    def __init__(self, when: float) -> None:
        self._when = when  # microseconds since 1970

    def _begin(self) -> Dated:
        if self.active:  # a script that it has replaced may have ended it in turn
            self._set(self._when)
        return self

    def _set(self, when: float) -> None:
        timer = self._timer
        self._when, self._order = when, next_order()
        if when <= timer._queue.base.utc():
            timer._queue.place(self, 0.0, self)
            return
        if self._entry is not None:
            self._entry[QUEUE].unfile(self)
        timer._calendar.file(self)

    def _move(self, delay: float) -> None:
        self._set(self._timer._queue.base.utc() + round(delay) if delay < inf else inf)

    def _wait(self) -> float:
        return self._when - self._timer._queue.base.utc()  # type: ignore[no-any-return]

    def _next_due(self) -> float:
        gain, offset = self._timer._queue.line()
        return self._timer._queue.base.time_of(self._when) * gain + offset  # type: ignore[no-any-return]

    def _run(self) -> None:
        if self._wait() > 0:  # the system clock has stepped back
            self._set(self._when)
        else:
            self._run_on_time()

    def _run_on_time(self) -> None:
        super()._run()


class Cron(Dated):
    __slots__ = ("_latest", "_schedule")
    _repeats = True

    def __init__(self, schedule: Schedule, first: int, now: int) -> None:
        super().__init__(first)
        self._schedule = schedule
        self._latest = now  # the latest date that it has seen, so that a step back repeats nothing

    def _run_on_time(self) -> None:
        # The next run is filed first, so the function sees it and may change it.
        self._latest = max(self._latest, self._timer._queue.base.utc())
        following = self._schedule.after(from_utc(self._latest))
        if following is not None:
            self._set(to_utc(following))
        super()._run_on_time()
