"""A job that steps a generator: each `yield` gives the seconds until the next step."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

from jobserver.timer.core import _checks
from jobserver.timer.core._driver import Run
from jobserver.timer.core._job import KeyedJob


class Script(KeyedJob):
    __slots__ = ()

    @property
    def fn(self) -> Any:
        return self._fn and self._fn.__wrapped__

    def cancel(self) -> bool:
        timer, generator = self._timer, self.fn
        if not super().cancel():
            return False
        self._close(generator, timer)
        return True

    def _close(self, generator: Any, timer: Any) -> None:
        if not generator.gi_running:  # else it is cancelling itself, and its step closes it
            try:
                generator.close()
            except BaseException as error:
                timer._driver.report(error, Run(self, generator, timer))

    def _stepper(self, generator: Generator[Any, Any, object]) -> Callable[[], None]:
        def step() -> None:
            try:
                wait = _next_wait(generator)
            except StopIteration:
                self.cancel()
                return
            if not self.active:
                generator.close()
            elif not self._is_waiting:  # else it has rescheduled itself
                self._move(wait)

        step.__wrapped__ = generator  # type: ignore[attr-defined]  # which is what logs name
        return step


def _next_wait(generator: Generator[Any, None, object]) -> float:
    value = next(generator)
    while True:
        try:
            return _checks.delay("what a script yields", value)
        except (TypeError, ValueError) as error:
            value = generator.throw(error)  # so that the traceback shows the bad yield
