"""What a whole tree of timers shares besides its clock: its thread, and what becomes of results and errors."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from math import inf
from threading import get_ident
from typing import Any, NamedTuple

from jobserver.timer.core import _checks

SLICE_SECONDS = 0.01  # how long work may keep the event loop waiting

FATAL = (KeyboardInterrupt, SystemExit)  # the only errors that a job may end a flush with


class Run(NamedTuple):
    """One run of a job. The job itself may have ended meanwhile, and let go of its function and its timer."""

    job: Any
    fn: Any
    timer: Any

    def names(self) -> dict[str, object]:
        """The log fields that tell this job from others of the same function."""
        fields = {"key": self.job.key, "timer": self.timer._path()}
        return {name: value for name, value in fields.items() if value is not None}


class Driver:
    def __init__(self, on_error: Callable[[BaseException, Run], object], runs_tasks: bool = False) -> None:
        self.runs_tasks = runs_tasks
        self.thread = get_ident()
        self.inbox: deque[Callable[[], object]] = deque()
        self._on_error = on_error

    def on_own_thread(self) -> bool:
        return get_ident() == self.thread

    def check_thread(self) -> None:
        if not self.on_own_thread():
            raise RuntimeError(
                "this timer belongs to another thread; keep the timer, and call timer.push(fn, *args) from here"
            )

    def takes_push_directly(self) -> bool:
        return self.on_own_thread()

    def hand_over(self, action: Callable[[], object]) -> None:
        """From any thread: have the timer's own thread do this."""
        self.inbox.append(action)

    def collect(self, most: float = inf) -> None:
        if self.inbox and self.on_own_thread():
            for _ in range(int(min(len(self.inbox), most))):
                self.inbox.popleft()()

    def adopt(self, result: object, run: Run) -> None:
        """Deal with what a job returned."""
        _checks.plain_result("fn", result)

    def holds_back(self, job: Any) -> bool:
        """Whether an unfinished async run is in the way of a job that is due."""
        return False

    def note_frame_loop(self, frames: Any) -> None:
        """One has been started on a timer of this tree."""

    def report(self, error: BaseException, run: Run) -> None:
        if isinstance(error, FATAL):
            raise error
        run.timer._errors += 1
        self._on_error(error, run)
