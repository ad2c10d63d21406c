"""Wakes the sleeping rooms that have a job due, or a post.

Only so many are awake for that at a time. Far fewer are *starting*, which is from their load to their first commit:
that takes CPU and the store's thread, and players' flushes and commits wait behind it.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from math import inf
from typing import Any

from jobserver.saved._store_client import StoreClient
from jobserver.saved.store import Page, Store
from jobserver.sessions import Deferred, Hub, start
from jobserver.timer import LAST_DATE, from_utc, to_utc

PAGE = 128
MAX_WOKEN = 512
MAX_STARTING = 12
GRID_MICROS = 250_000  # rooms that are due close together are woken together
POST_MICROS = 50_000
FIRST_PAUSE_MICROS, LONGEST_PAUSE_MICROS = 10**6, 60 * 10**6


class WakePoller:
    def __init__(
        self, hub: Hub, store: StoreClient, kinds: Sequence[str], wake: Callable[[str, bool, bool], None]
    ) -> None:
        """`wake(room, has_post, may_load)` is to add the room to `woken` if it loads it."""
        self._hub, self._store, self._kinds, self._wake = hub, store, kinds, wake
        self._timer = hub.timer.child()
        self._polled = hub.is_real  # `look` is then called regularly, so it need not ask when the next job is due
        self.woken: set[str] = set()  # on their way into memory or in it, and wanted by no join or call
        self._starting: set[str] = set()
        self._space: Deferred[None] = Deferred()
        self._pauses: dict[str, tuple[int, int]] = {}  # for the rooms that have failed: how long, and until when
        self._booked = LAST_DATE
        # Posts have some space of their own, so that they don't wait for a crowd of jobs.
        self._due = Sweep(partial(self._sweep, self._next_due, False, MAX_WOKEN), hub.report_fault)
        self._posts = Sweep(partial(self._sweep, self._next_addressed, True, MAX_WOKEN + PAGE), hub.report_fault)
        ours = partial(self._next_addressed, only_ours=True)
        self._posts_for_the_awake = Sweep(partial(self._sweep, ours, True, inf), hub.report_fault)
        self._tidying = Sweep(self._tidy, hub.report_fault)

    def look(self) -> None:
        if self._posts.running:  # it may have a long way to go
            self._posts_for_the_awake.start()
        self._tidying.start()
        self._due.start()
        self._posts.start()

    def stop(self) -> None:
        self._timer.clear()

    def book(self, date: int) -> None:
        """Look then, if not before."""
        self._book((max(date - 1, self._now()) // GRID_MICROS + 1) * GRID_MICROS)

    def book_for_posts(self) -> None:
        self._book(self._now() + POST_MICROS)

    async def wait_to_start(self) -> None:
        """Until few enough rooms are starting."""
        while len(self._starting) >= MAX_STARTING:
            await self._space

    def note_starting(self, room: str) -> None:
        self._starting.add(room)

    def note_started(self, room: str) -> None:
        if room in self._starting:
            self._starting.remove(room)
            self._go_on()

    def forget_slow_starts(self) -> None:
        """So that rooms with a long way to catch up, or with a locked row, hold up no others."""
        self._starting.clear()
        self._go_on()

    def release(self, room: str) -> None:
        self.woken.discard(room)
        self._starting.discard(room)
        self._go_on()

    def _go_on(self) -> None:
        if len(self._starting) <= MAX_STARTING // 2:
            space, self._space = self._space, Deferred()
            space.resolve(None)

    def put_off(self, room: str, *, longer: bool) -> None:
        """It could not be woken, or could not commit."""
        pause = FIRST_PAUSE_MICROS
        if longer and room in self._pauses:
            pause = min(self._pauses[room][0] * 2, LONGEST_PAUSE_MICROS)
        self._pauses[room] = pause, self._now() + pause
        self.book(self._now() + pause)

    def reset_pause(self, room: str) -> None:
        self._pauses.pop(room, None)

    def _now(self) -> int:
        return to_utc(self._timer.utcnow)

    def _book(self, date: int) -> None:
        if date < self._booked and not self._hub.stopping:
            self._booked = date
            self._timer.at(from_utc(date), self._ring, key="look")

    def _ring(self) -> None:
        self._booked, now = LAST_DATE, self._now()
        # One that is long over belongs to a room that needs no waking any more.
        self._pauses = {room: each for room, each in self._pauses.items() if each[1] > now - LONGEST_PAUSE_MICROS}
        self.look()

    async def _tidy(self) -> None:
        """It is asked for ahead of the other sweeps, which so find the posts that it has released."""
        next_retry = await self._store.ask(partial(Store.tidy, now=self._now()))
        if isinstance(next_retry, int) and not self._polled:
            self.book(next_retry)

    def _next_due(self, cursor: Any) -> Deferred[Any]:
        return self._store.ask(
            partial(
                Store.due, kinds=self._kinds, now=self._now(), cursor=cursor, most=PAGE, look_ahead=not self._polled
            )
        )

    def _next_addressed(self, cursor: Any, only_ours: bool = False) -> Deferred[Any]:
        return self._store.ask(lambda store: store.posts.addressed(self._kinds, cursor, PAGE, only_ours=only_ours))

    async def _sweep(self, next_page: Callable[[Any], Deferred[Any]], posts: bool, most_woken: float) -> None:
        cursor = None
        while not self._hub.stopping:
            if len(self.woken) + PAGE > most_woken:
                await self._space
                continue
            page = await next_page(cursor)
            if not isinstance(page, Page):
                return
            for room in page.rooms:
                if most_woken < inf:
                    await self.wait_to_start()
                if self._hub.stopping:
                    return
                now = self._now()
                pause, until = self._pauses.get(room, (0, now))
                if paused := now < until <= now + pause:  # any later, and the system clock has stepped back
                    self.book(until)
                self._wake(room, posts, not paused and most_woken < inf)
            if page.next_date is not None:
                self.book(page.next_date)
            if (cursor := page.cursor) is None:
                return


class Sweep:
    """Runs once at a time. Being started meanwhile makes it run once more."""

    def __init__(self, run: Callable[[], Awaitable[None]], on_error: Callable[[BaseException], None]) -> None:
        self._run, self._on_error = run, on_error
        self.running = self._again = False

    def start(self) -> None:
        self._again = True
        if not self.running:
            self.running = True
            start(self._repeat(), self._on_error)

    async def _repeat(self) -> None:
        try:
            while self._again:
                self._again = False
                await self._run()
        finally:
            self.running = False
