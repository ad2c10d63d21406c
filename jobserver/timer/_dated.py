"""Jobs that go by the date: `at` and `cron`. While one waits in the calendar, it is never due in its timer's queue."""

from __future__ import annotations

from collections.abc import Hashable
from math import inf

from jobserver.timer._calendar import Appointment, from_utc, to_utc
from jobserver.timer._cron import Schedule
from jobserver.timer.core import _job
from jobserver.timer.core._job import KeyedJob


class Dated(KeyedJob):
    __slots__ = ("_appointment", "_began_on", "_when")

    def __init__(self, key: Hashable, when: float, now: int) -> None:
        super().__init__(key)
        self._when, self._began_on = when, now  # the end and the start of its wait, in microseconds since 1970
        self._appointment: Appointment | None = None

    def cancel(self) -> bool:
        self._leave_calendar()
        return super().cancel()

    def _begin(self) -> Dated:
        if self.active:  # a script that it has replaced may have ended it in turn
            self._set(self._when)
        return self

    def _set(self, when: float) -> None:
        self._leave_calendar()
        self._when, has_passed = when, when <= self._utc()
        _job.file(self, 0.0 if has_passed else inf)
        if not has_passed:
            self._appointment = self._timer._calendar.add(self)

    def _leave_calendar(self) -> None:
        if (appointment := self._appointment) is not None:
            self._appointment = None
            self._timer._calendar.remove(appointment)

    def _fall_due(self) -> None:
        """Its date has come."""
        self._leave_calendar()
        self._timer._note_change(self)
        queue, base = self._timer._queue, self._timer._queue.base
        gain, offset = queue.line()
        order = self._order if gain else base.next_order()  # a pause makes its dates due together, and they keep turn
        queue.put(self, min(base.time_of(self._when), base.now()) * gain + offset, order, 0.0)

    def _move(self, delay: float) -> None:
        now = self._utc()
        self._began_on = min(self._began_on, now) if self._is_waiting else now
        self._set(now + round(delay) if delay < inf else inf)

    def _utc(self) -> int:
        return self._timer._queue.base.utc()  # type: ignore[no-any-return]

    def _wait(self) -> float:
        return self._when - self._utc()

    def _whole_wait(self) -> float:
        return self._when - self._began_on if self._is_waiting else 0.0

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

    def __init__(self, key: Hashable, schedule: Schedule, first: int, now: int) -> None:
        super().__init__(key, first, now)
        self._schedule = schedule
        self._latest = now  # the latest date that it has seen, so that a step back repeats nothing

    def _run_on_time(self) -> None:
        if not self._file_next_run():  # first, so the function sees it and may change it
            super()._run_on_time()
        elif not _job.is_held_back(self):
            _job.call(self)

    def _file_next_run(self) -> bool:
        """False if there is none."""
        self._latest = max(self._latest, self._utc())
        following = self._schedule.after(from_utc(self._latest))
        if following is not None:
            self._began_on = self._utc()
            self._set(to_utc(following))
        return following is not None
