"""The event loop's side of the store: it hands requests to the worker, and gives their answers in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from jobserver.rooms import attempt
from jobserver.saved.store import Check, Commit, Request, Results, Store, StoreError, Worker
from jobserver.sessions import Deferred, Hub, sleep, start
from jobserver.timer import SteadyTime
from jobserver.wire import Problem

COMMIT_TIMEOUT, READ_TIMEOUT = 10, 5  # seconds

NO_STORE = Problem("unavailable", "the store can't be reached; try again shortly")

POLL_SECONDS = 0.1
MAX_POLLS = 60  # a silent one is taken for dead in half that time, unless its row is locked


class StoreClient:
    def __init__(self, hub: Hub, worker: Worker, steady: SteadyTime, on_taken: Callable[[str, int], None]) -> None:
        self._hub, self._worker, self._steady, self._on_taken = hub, worker, steady, on_taken
        self._asked: dict[Request, tuple[float, Deferred[Any]]] = {}  # with the time to give up
        self._news: deque[Callable[[], object]] = deque()
        self._telling = self._closing = False
        worker.on_results = partial(self._from_worker, self._take_results)
        worker.on_taken = partial(self._from_worker, self._take_losses)

    def ask(self, work: Commit | Check | str | Callable[[Store], object]) -> Deferred[Any]:
        """The answer is the result, or else a `Refused` or a `StoreError`."""
        if self._closing:
            return Deferred.resolved(StoreError("the server is shutting down"))
        request = Request(work)
        answer: Deferred[Any] = Deferred()
        timeout = COMMIT_TIMEOUT if isinstance(work, Commit | Check) else READ_TIMEOUT
        self._asked[request] = self._steady.now() + timeout * 1e6, answer
        self._worker.submit(request)
        return answer

    def close(self) -> None:
        """What has been asked is still answered."""
        self._closing = True
        self._worker.close()

    def give_up_on_the_late(self) -> None:
        """By steady time, so that a process which was frozen first hears what the store has to say."""
        now = self._steady.now()
        late = [request for request, (limit, _) in self._asked.items() if limit < now and request.wanted]
        for request in late:
            request.wanted = False
        self._take_results([(request, StoreError(self._cause_of_delay(request))) for request in late])

    def _cause_of_delay(self, request: Request) -> str:
        if trouble := self._worker.trouble():
            return trouble
        return "its save is locked by an open transaction" if request.set_aside else "the store is too far behind"

    def _from_worker(self, take: Callable[[Any], None], news: object) -> None:
        with suppress(RuntimeError):  # the loop has ended
            self._hub.on_own_thread(partial(take, news))

    def _take_results(self, results: Results) -> None:
        for request, result in results:
            if asked := self._asked.pop(request, None):
                self._news.append(partial(asked[1].resolve, result))
        self._tell_soon()

    def _take_losses(self, revisions: dict[str, int]) -> None:
        self._news += [partial(self._on_taken, *each) for each in revisions.items()]
        self._tell_soon()

    def _tell_soon(self) -> None:
        if self._news and not self._telling:
            self._telling = True
            self._hub.scheduler.run(self._tell(), has_jobs=False)

    def _tell(self) -> Iterator[None]:
        try:
            while self._news:
                if (error := attempt(self._news.popleft())[1]) is not None:
                    self._hub.report_fault(error)
                yield
        finally:
            self._telling = False


class Liveness:
    """Finds out whether another process lives. Without a cluster, only its count of transactions can tell."""

    def __init__(self, hub: Hub, store_client: StoreClient) -> None:
        self._hub, self._store_client = hub, store_client
        self._asked: dict[int, Deferred[None]] = {}  # the rooms of one holder share a wait

    def settle(self, holder: int) -> Deferred[None]:
        """Wait until it has shown that it lives, or the store has it for dead."""
        if holder not in self._asked or self._asked[holder].done:
            self._asked = {other: answer for other, answer in self._asked.items() if not answer.done}
            self._asked[holder] = start(self._watch(holder), self._hub.report_fault)
        return self._asked[holder]

    async def _watch(self, holder: int) -> None:
        first = None
        for _ in range(MAX_POLLS):
            beat = await self._store_client.ask(lambda store: store.holders.count_of(holder))
            if not isinstance(beat, int) or first not in (None, beat) or self._hub.stopping:
                return
            first = beat
            await sleep(self._hub.timer, POLL_SECONDS)
