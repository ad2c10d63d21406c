"""A room's clock that goes on from where a save left it. Times are microseconds since its first start."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime

from jobserver.timer._clock import Source, SteppedClock
from jobserver.timer._queue import TICK, whole
from jobserver.timer._timer import Timer
from jobserver.timer.saved import _image
from jobserver.timer.saved._image import Image
from jobserver.timer.saved._timer import Owner, SavedTimer


class SteadyTime:
    """A timer's time without its stalls. A stall is a gap between two readings, so it must be read regularly."""

    def __init__(self, source: Timer, longest_gap: float, counted: float = 0.0) -> None:
        """So much of each stall is `counted` all the same."""
        self.base, self._queue, self._longest_gap = source._queue.base, source._queue, longest_gap
        self._seen, self._stalled, self._counted = self._queue.now(), 0.0, counted

    def now(self) -> float:
        before, self._seen = self._seen, self._queue.now()
        if self._seen - before > self._longest_gap:
            self._stalled += self._seen - before - self._counted
        return self._seen - self._stalled


class SavedClock(SteppedClock):
    """To load one: `resume`, make its owner, `restore`, and `follow`. Its present then includes the time away.

    If it is given a `steady` time before `follow`, it stands still instead, while away and in stalls.
    """

    timer: SavedTimer

    def __init__(
        self,
        owner: Owner,
        start: datetime | None,
        on_sooner: Callable[[], object],
        on_change: Callable[[], object],
        on_error: Callable[[BaseException, object, dict[str, object]], object],
        on_long_job: Callable[[object, float], object],
    ) -> None:
        super().__init__(start, on_sooner, on_change, on_error, on_long_job)
        self.timer = SavedTimer(self._driver, self._queue, self._calendar, owner, held=False)
        self.steady: SteadyTime | None = None

    def resume(self, time: float, image: Image) -> None:
        """The timers come before the owner, as it may make children of them."""
        self._queue.time, self._queue.start = time, image["start"]
        self.wake()
        self.hold_unsaved(True)
        _image.restore_timers(self.timer, image)
        self.rest()

    def restore(self, image: Image) -> None:
        """The timers once more, as the owner may have paused or scaled them, and now their jobs."""
        _image.restore_jobs(_image.restore_timers(self.timer, image), image)

    def check_jobs(self) -> None:
        _image.check_jobs(self.timer)

    def image(self) -> Image:
        return _image.image_of(self.timer, self.start)

    def wake_date(self, image: Image) -> int | None:
        """When the first job that does something will be due, if the clock is put away now."""
        dates = [
            date
            for job, date in _image.run_dates(image)
            if date is not None and job["method"] and ("when" in job or self.steady is None)
        ]
        return min(dates, default=None)

    def hold_unsaved(self, held: bool) -> None:
        for timer in self.timer._saved_family():
            timer._hold(held)

    @property
    def date(self) -> int:
        """The date at `time`."""
        return self.start + int(whole(self.time))

    @property
    def runs(self) -> int:
        return self._driver.fired

    def step_date_towards(self, start: int) -> None:
        """Like `set_date`, but no further than the next `at` or `cron` job. Time stands still."""
        if (first := self._calendar.first()) is not None:
            start = min(start, max(self.start + first[TICK] - self.date, self.start))
        self.set_date(start)

    def _trail(self, source: Source) -> None:
        self._queue.source = source = self.steady or source
        began = source.now() - self.time  # as if it had not been away; a date in the past can't take it back further
        self._queue.began = began if self.steady else min(began, source.base.time_of(self.start))
