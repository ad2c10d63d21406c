"""The event loop's side of the store: it hands requests to the worker, and gives their answers in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from jobserver.rooms import attempt
from jobserver.saved.store import Check, Commit, Request, Results, Store, StoreError, Worker
from jobserver.sessions import Deferred, Hub
from jobserver.timer import SteadyTime
from jobserver.wire import Problem

COMMIT_PATIENCE, READ_PATIENCE = 10, 5  # seconds

NO_STORE = Problem("unavailable", "the store can't be reached; try again shortly")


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
        patience = COMMIT_PATIENCE if isinstance(work, Commit | Check) else READ_PATIENCE
        self._asked[request] = self._steady.now() + patience * 1e6, answer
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
