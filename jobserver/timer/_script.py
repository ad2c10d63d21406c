"""A job that steps a generator: each `yield` gives the seconds until the next step."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from jobserver.timer import _checks
from jobserver.timer._job import JOB_ERRORS, KeyedJob

if TYPE_CHECKING:
    from jobserver.timer._core import TimerCore


class Script(KeyedJob):
    __slots__ = ()

    def cancel(self) -> bool:
        slot, generator = self._slot, self._fn
        if slot is None:
            return False
        super().cancel()
        if not generator.gi_running:  # else it is cancelling itself, and `_step` closes it
            try:
                generator.close()
            except JOB_ERRORS as error:
                slot.timer._report(error, self)
        return True

    def _run(self, timer: TimerCore) -> None:
        slot = self._slot
        try:
            timer._call(self, self._step, (timer, self._fn))
        finally:
            if self._slot is slot:
                self.cancel()

    def _step(self, timer: TimerCore, generator: Generator[Any, None, object]) -> None:
        slot = self._slot
        try:
            wait = _next_wait(generator)
        except StopIteration:
            self.cancel()
            return
        if self._slot is slot:
            timer._place(self, wait * timer._rate)
        elif self._slot is None:
            generator.close()


def _next_wait(generator: Generator[Any, None, object]) -> float:
    value = next(generator)
    while True:
        try:
            return _checks.delay("what a script yields", value)
        except (TypeError, ValueError) as error:
            value = generator.throw(error)  # so that the traceback shows the bad yield
