"""A timer that takes only jobs which can be written down."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from datetime import datetime, timezone
from typing import Any, Protocol
from zoneinfo import ZoneInfo

from jobserver.timer import _checks
from jobserver.timer._calendar import Calendar
from jobserver.timer._checks import Seconds
from jobserver.timer._dated import Cron, Dated
from jobserver.timer._driver import Driver
from jobserver.timer._job import Job, OwnedJob
from jobserver.timer._node import J
from jobserver.timer._queue import Queue
from jobserver.timer._repeat import Missed, Repeat
from jobserver.timer._timer import Timer

KINDS: dict[type, str] = {OwnedJob: "after", Repeat: "every", Dated: "at", Cron: "cron"}


class Owner(Protocol):
    """Whose methods the jobs are."""

    ready: bool  # false while it is being made, which happens again at each load

    def name_of(self, fn: object) -> str | None: ...
    def method(self, name: str) -> Callable[..., object] | None: ...
    def check_fit(self, name: str, count: int) -> None: ...
    def copy(self, name: str, value: object) -> Any: ...


class SavedTimer(Timer):
    """Its named children are saved too. Its unnamed ones are ordinary timers, below one that can hold them all."""

    def __init__(self, driver: Driver, queue: Queue, calendar: Calendar, owner: Owner, held: bool) -> None:
        super().__init__(driver, queue, calendar)
        self._owner, self._held = owner, held
        self._unsaved: Timer | None = None

    def after(
        self, delay: Seconds, fn: Callable[..., object] | None = None, *args: Any, key: Hashable | None = None
    ) -> Job:
        return super().after(delay, fn, *self._vetted(fn, args, key), key=key)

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
        self._check_method("condition", condition, 0)
        copies = self._vetted(fn, args, key)
        return super().every(
            interval, fn, *copies, first=first, times=times, condition=condition, missed=missed, key=key
        )

    def at(
        self, when: datetime, fn: Callable[..., object] | None = None, *args: Any, key: Hashable | None = None
    ) -> Job:
        return super().at(when, fn, *self._vetted(fn, args, key), key=key)

    def cron(
        self,
        spec: str,
        fn: Callable[..., object],
        *args: Any,
        tz: str | ZoneInfo | timezone,
        key: Hashable | None = None,
    ) -> Job:
        if isinstance(tz, ZoneInfo) and tz.key is None:
            raise _unsaveable("tz has no name")
        return super().cron(spec, fn, *self._vetted(fn, args, key), tz=tz, key=key)

    def push(self, fn: Callable[..., object], *args: Any, after: Seconds = 0.0) -> None:
        super().push(fn, *self._vetted(fn, args, None), after=after)

    def child(self, name: str | None = None) -> Timer:
        self._check_open()
        if name is None:
            if self._unsaved is None:
                self._unsaved = super().child()
                self._hold(self._held)
            return self._unsaved.child()
        if isinstance(name, str) and name not in self._named_children:
            SavedTimer(self._driver, self._queue, self._calendar, self._owner, self._held)._attach(self, name)
        return super().child(name)

    def _start(self, job: J, fn: Any, args: tuple[Any, ...], key: Hashable | None, delay: float) -> J:
        if type(job) not in KINDS:
            raise _unsaveable("A script or a FrameLoop was started")
        return super()._start(job, fn, args, key, delay)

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

    def _vetted(self, fn: object, args: tuple[Any, ...], key: Hashable | None) -> list[Any]:
        """Gives copies of the arguments."""
        if not self._owner.ready:
            raise TypeError(
                "__init__ runs at every load, so it can't schedule a saved job; do that in on_create, "
                "or use an unnamed self.timer.child(), which is not saved"
            )
        self._check_method("fn", fn, len(args))
        try:
            self._owner.copy("key", key)
            return [self._owner.copy(f"args[{at}]", arg) for at, arg in enumerate(args)]
        except TypeError as error:
            raise _unsaveable(f"{error}") from None

    def _check_method(self, role: str, fn: object, count: int) -> None:
        if fn is None:
            return
        if (name := self._owner.name_of(fn)) is None:
            _checks.function(role, fn)
            what = getattr(fn, "__qualname__", type(fn).__name__)
            raise _unsaveable(f"{role} is {what}, not a method of this room, as in after(60, self.finish, 'farm')")
        self._owner.check_fit(name, count)


def _unsaveable(why: str) -> TypeError:
    return TypeError(f"{why}. This timer's jobs are saved; for one that need not be, use an unnamed self.timer.child()")
