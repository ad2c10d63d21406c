"""Wakes the sleeping rooms that have a job due, or a post. Only so many are awake for that at a time."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from jobserver.clients._answer import Answer, start
from jobserver.clients._hub import Hub
from jobserver.clients.saved._desk import Desk
from jobserver.store import Page, Store
from jobserver.timer import from_utc, to_utc

PAGE = 128
MAX_WOKEN = 512
GRID_MICROS = 250_000  # rooms that are due close together are woken together
POST_MICROS = 50_000
FIRST_PAUSE_MICROS, LONGEST_PAUSE_MICROS = 10**6, 60 * 10**6


class Waker:
    def __init__(self, hub: Hub, desk: Desk, kinds: Sequence[str], wake: Callable[[str, bool], None]) -> None:
        """`wake(room, has_post)` is to add the room to `woken` if it loads it."""
        self._hub, self._desk, self._kinds, self._wake = hub, desk, kinds, wake
        self._timer = hub.timer.child()
        self.woken: set[str] = set()  # on their way into memory or in it, and wanted by no join or call
        self._space: Answer[None] = Answer()
        self._pauses: dict[str, tuple[int, int]] = {}  # for the rooms that have failed: how long, and until when
        self._booked: int | None = None
        self._sweeps = [_Sweep(partial(self._sweep, posts), hub.report_fault) for posts in (False, True)]

    def look(self) -> None:
        for sweep in self._sweeps:
            sweep.start()

    def stop(self) -> None:
        self._timer.clear()

    def book(self, date: int) -> None:
        """Look then, if not before."""
        self._book((max(date - 1, self._now()) // GRID_MICROS + 1) * GRID_MICROS)

    def book_for_posts(self) -> None:
        self._book(self._now() + POST_MICROS)

    def release(self, room: str) -> None:
        self.woken.discard(room)
        if len(self.woken) <= MAX_WOKEN - PAGE:
            space, self._space = self._space, Answer()
            space.give(None)

    def put_off(self, room: str, *, longer: bool) -> None:
        """It could not be woken, or could not commit."""
        pause = FIRST_PAUSE_MICROS
        if longer and room in self._pauses:
            pause = min(self._pauses[room][0] * 2, LONGEST_PAUSE_MICROS)
        self._pauses[room] = pause, self._now() + pause
        self.book(self._now() + pause)

    def forgive(self, room: str) -> None:
        self._pauses.pop(room, None)

    def _now(self) -> int:
        return to_utc(self._timer.utcnow)

    def _book(self, date: int) -> None:
        if (self._booked is None or date < self._booked) and not self._hub.stopping:
            self._booked = date
            self._timer.at(from_utc(date), self._ring, key="look")

    def _ring(self) -> None:
        self._booked, now = None, self._now()
        # One that is long over belongs to a room that needs no waking any more.
        self._pauses = {room: each for room, each in self._pauses.items() if each[1] > now - LONGEST_PAUSE_MICROS}
        self.look()

    async def _sweep(self, posts: bool) -> None:
        cursor = None
        while not self._hub.stopping:
            if len(self.woken) > MAX_WOKEN - PAGE:
                await self._space
                continue
            query = partial(Store.addressed) if posts else partial(Store.due, now=self._now())
            page = await self._desk.ask(partial(query, kinds=self._kinds, cursor=cursor, most=PAGE))
            if not isinstance(page, Page) or self._hub.stopping:
                return
            now = self._now()
            for room in page.rooms:
                pause, until = self._pauses.get(room, (0, now))
                if now < until <= now + pause:  # any later, and the system clock has stepped back
                    self.book(until)
                else:
                    self._wake(room, posts)
            if page.next_date is not None:
                self.book(page.next_date)
            if (cursor := page.cursor) is None:
                return


class _Sweep:
    """Runs once at a time. Being started meanwhile makes it run once more."""

    def __init__(self, run: Callable[[], Awaitable[None]], on_error: Callable[[BaseException], None]) -> None:
        self._run, self._on_error = run, on_error
        self._running = self._again = False

    def start(self) -> None:
        self._again = True
        if not self._running:
            self._running = True
            start(self._repeat(), self._on_error)

    async def _repeat(self) -> None:
        try:
            while self._again:
                self._again = False
                await self._run()
        finally:
            self._running = False
