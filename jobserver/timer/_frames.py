"""A fixed-rate update and render loop on any timer."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from math import floor, inf
from typing import Any

from jobserver.timer._timer import Timer
from jobserver.timer.core import _checks, _job, _owner
from jobserver.timer.core._checks import Seconds
from jobserver.timer.core._heap import whole
from jobserver.timer.core._job import Job

MAX_FPS = 1 / _checks.MIN_INTERVAL
MAX_SKIPPED_RENDERS = 5


@dataclass(frozen=True, slots=True)
class FrameStats:
    updates: int
    renders: int
    skipped_renders: int
    dropped_frames: int


class FrameLoop:
    """Calls `update(dt)`, then `render()`, on a fixed grid of the timer's time. It starts at once.

    A frame that begins one frame late only updates. One that is two frames late is dropped, and its time goes
    into the next `dt`. After five updates without a render, the next one renders however late it is.
    """

    def __init__(
        self,
        timer: Timer,
        fps: float = 30,
        update: Callable[[float], object] | None = None,
        render: Callable[[], object] | None = None,
    ) -> None:
        if not isinstance(timer, Timer):
            raise TypeError(f"timer must be a Timer, not {type(timer).__name__}")
        _owner.check_usable(timer)
        timer._check_unsaved()
        for name, fn in (("update", update), ("render", render)):
            if fn is not None:
                _checks.function(name, fn)
        self._timer, self._update, self._render = timer, update, render
        self._fps = _checked_fps(fps)
        self._frame = 0  # the last frame run, counted from the origin
        self._lag = 0.0
        self._updates = self._renders = self._skipped = self._dropped = self._unrendered = 0
        self._recent: deque[float] = deque()  # when the last second's updates began
        self._waiting: dict[int, dict[_FrameCount, None]] = {}  # by the update they follow
        self._job = _Frame(self)
        _job.start(timer, self._job, update or render, (), self._period)
        self._started = self._origin = self._job._due - self._period
        timer._driver.note_frame_loop(self)

    @property
    def fps(self) -> float:
        """Frames a second. A change counts from the last frame."""
        return self._fps

    @fps.setter
    def fps(self, fps: float) -> None:
        last_frame = self._origin + self._frame * self._period
        self._fps = _checked_fps(fps)
        self._origin, self._frame = last_frame, 0
        if self._job.active:
            self._job._wait_from(last_frame, last_frame + self._period)

    @property
    def frame_time(self) -> float:
        """Seconds per frame."""
        return 1 / self._fps

    @property
    def lag(self) -> float:
        """How late the last frame began, in seconds."""
        return whole(self._lag) / 1e6

    @property
    def measured_fps(self) -> float:
        """Updates a second, over the last second of the timer's time."""
        now = self._timer._queue.now()
        self._forget_old_updates(now)
        window = whole(min(max(now - self._started, 0.0), 1e6)) / 1e6
        return len(self._recent) / window if window else 0.0

    def after_frames(self, n: int, fn: Callable[..., object], *args: Any) -> Job:
        """Call `fn(*args)` after the nth update from now. Dropped frames don't count."""
        _owner.check_usable(self._timer)
        _checks.count("n", n)
        _checks.function("fn", fn, self._timer._driver.runs_tasks)
        if not self._job.active:
            raise RuntimeError("this FrameLoop has stopped; make a new one")
        return _job.start(self._timer, _FrameCount(self, self._updates + n), fn, args, inf)

    def stats(self) -> FrameStats:
        return FrameStats(self._updates, self._renders, self._skipped, self._dropped)

    def stop(self) -> None:
        """End the loop, and cancel the jobs that wait for later frames."""
        self._job.cancel()
        for job in [job for jobs in self._waiting.values() for job in jobs]:
            job.cancel()

    @property
    def _period(self) -> float:
        return 1e6 / self._fps

    def _forget_old_updates(self, now: float) -> None:
        while self._recent and self._recent[0] <= now - 1e6 + 0.5:
            self._recent.popleft()

    def _run_frame(self) -> None:
        timer, job, period = self._timer, self._job, self._period
        now = timer._queue.now()
        frames_late = floor((now + 0.5 - job._due) / period)
        dropped = max(frames_late - 1, 0)
        self._dropped += dropped
        self._frame += dropped + 1
        due = self._origin + self._frame * period
        self._lag = max(now - due, 0.0)
        self._updates += 1
        self._recent.append(now)
        self._forget_old_updates(now)

        # What follows this frame is filed first, so an update that raises loses none of it.
        for waiter in self._waiting.pop(self._updates, ()):
            _job.file_at(waiter, due)
        job._wait_from(due, self._origin + (self._frame + 1) * period)

        if self._update is not None:
            job._call(self._update, (dropped + 1) / self._fps)
        if self._render is None or not job.active:
            return
        if frames_late >= 1 and self._unrendered < MAX_SKIPPED_RENDERS:
            self._skipped += 1
            self._unrendered += 1
        else:
            self._renders += 1
            self._unrendered = 0
            timer._queue.base.go_on_with(self._render)
            job._call(self._render)


class _Frame(Job):
    """The loop's place in the queue. Its function is the one that a log entry should name."""

    __slots__ = ("_frames",)

    def __init__(self, frames: FrameLoop) -> None:
        self._frames = frames

    def _wait_from(self, began: float, due: float) -> None:
        self._began = began
        _job.file_at(self, due)

    def _run(self) -> None:
        self._frames._run_frame()

    def _call(self, fn: Callable[..., object], *args: Any) -> None:
        named, self._fn, self._args = self._fn, fn, args
        try:
            _job.call(self)
        finally:
            if self.active:
                self._fn, self._args = named, ()


class _FrameCount(Job):
    """Waits for an update, not for a time. Rescheduling makes it an ordinary job."""

    __slots__ = ("_frames", "_update")

    def __init__(self, frames: FrameLoop, update: int) -> None:
        self._frames: FrameLoop | None = frames
        self._update = update
        frames._waiting.setdefault(update, {})[self] = None

    def _next_due(self) -> float:
        frames = self._frames
        if frames is None or self._update <= frames._updates:
            return self._due
        return frames._job._due + (self._update - frames._updates - 1) * frames._period

    def cancel(self) -> bool:
        self._stop_counting()
        return super().cancel()

    def reschedule(self, delay: Seconds) -> None:
        super().reschedule(delay)
        self._stop_counting()

    def _stop_counting(self) -> None:
        frames, self._frames = self._frames, None
        if frames is not None and (waiters := frames._waiting.get(self._update)):
            del waiters[self]
            if not waiters:
                del frames._waiting[self._update]


def _checked_fps(fps: float) -> float:
    if not 0 < _checks.number("fps", fps) <= MAX_FPS:
        raise ValueError(f"fps must be above 0 and at most {MAX_FPS:.0f}, not {fps}")
    return fps
