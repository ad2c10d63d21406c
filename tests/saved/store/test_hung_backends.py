"""A PostgreSQL process that stops answering. A frozen one keeps its locks, and can't be made to end."""

import contextlib
import os
import queue
import signal

import psutil
import psycopg
import pytest

from jobserver.saved.store import Post, Request, StoreError, ThreadWorker, open_store
from tests.bank import FLAGS
from tests.stores import commit
from tests.support import TIMEOUT, ServerProcess, http_get, wait_until

OTHER_BACKENDS = (
    "SELECT pid FROM pg_stat_activity "
    "WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()"
)


class Freezer:
    def __init__(self):
        self.frozen = []

    def freeze(self, pid):
        os.kill(pid, signal.SIGSTOP)
        self.frozen.append(pid)
        wait_until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)

    def freeze_before(self, store, start, times=1):
        """Its backend, before a statement that begins so, in a transaction that posts."""
        database, run, posting = store._database, store._database.run, []

        def run_or_freeze(statement, *parameters):
            if statement.startswith("BEGIN"):
                posting.clear()
            if statement.startswith("INSERT INTO jobserver_posts"):
                posting.append(True)
            if posting and statement.startswith(start) and len(self.frozen) < times:
                self.freeze(run("SELECT pg_backend_pid()").rows[0][0])
            return run(statement, *parameters)

        database.run = store._run = store.posts._run = run_or_freeze

    def thaw(self):
        for pid in self.frozen:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


class Writer:
    """A store's thread, and the results that it has given."""

    def __init__(self, store):
        self.worker, self._results, self.taken = ThreadWorker(store), queue.Queue(), {}
        self.worker.on_results = lambda done: [self._results.put(each) for each in done if not callable(each[0].work)]
        self.worker.on_taken = self.taken.update

    def submit(self, *commits):
        for each in commits:
            self.worker.submit(Request(each))

    def results(self, count):
        done = [self._results.get(timeout=TIMEOUT) for _ in range(count)]
        return {request.work.room: result for request, result in done}

    def close(self):
        self.worker.close()
        wait_until(lambda: self.worker.closed)


@pytest.fixture
def freezer(postgres):
    freezer = Freezer()
    yield freezer
    freezer.thaw()


@pytest.fixture
def short_deadline(monkeypatch):
    monkeypatch.setattr("jobserver.saved.store._postgres.DEADLINE_SECONDS", 1)


def test_a_room_outlasts_a_frozen_backend_and_the_log_names_it(postgres, freezer):
    with ServerProcess(*FLAGS, "--store", f"{postgres.url}?application_name=game") as server:
        ann = server.connect(room="bank:0")
        with postgres.locked():  # so that the backend holds no room's lock
            ((pid,),) = wait_until(lambda: postgres.sql(f"{OTHER_BACKENDS} AND application_name = 'game'"))
            freezer.freeze(pid)
        assert ann.ask("7", "done", "! ") == "done 7"
        assert f"backend process {pid} has not answered" in server.log_text()
        wait_until(lambda: http_get(server.metrics_port, "/healthz")[0] == 200)


@pytest.mark.usefixtures("short_deadline")
@pytest.mark.parametrize(("moment", "times"), [("INSERT INTO jobserver_posts", 1), ("COMMIT", 1), ("COMMIT", 2)])
def test_a_frozen_transaction_holds_up_only_its_own_rooms_which_commit_once(postgres, freezer, logs, moment, times):
    store = open_store(postgres.url)
    store.write([commit("v:old", None, 1), commit("v:free", None, 1)])
    freezer.freeze_before(store, moment, times)
    with contextlib.closing(Writer(store)) as writer:
        stuck = [commit("v:old", 1, 2, posts=[Post("v:0", b"old")]), commit("v:new", None, 2)]
        writer.submit(*stuck)
        writer.worker.start()
        wait_until(lambda: freezer.frozen)
        if times == 2:  # the next connection freezes too
            stuck.append(commit("v:next", None, 2, posts=[Post("v:0", b"next")]))
            writer.submit(stuck[-1])
            wait_until(lambda: len(freezer.frozen) == 2)

        for revision in (1, 2):
            writer.submit(commit("v:free", revision, revision + 1), commit(f"v:new{revision}", None, 1))
            assert writer.results(2) == {"v:free": None, f"v:new{revision}": None}
        wait_until(lambda: writer.worker.trouble() is None and any("locked" in entry["event"] for entry in logs))

        freezer.thaw()
        assert writer.results(len(stuck)) == {each.room: None for each in stuck}
    assert sorted(postgres.sql("SELECT post FROM jobserver_posts")) == [(b"next",), (b"old",)][-times:]
    assert postgres.sql("SELECT count(*) FROM jobserver_saves WHERE revision = 2") == [(len(stuck),)]
    assert writer.taken == {}


def test_rows_that_another_connection_has_locked_hold_up_only_their_own_rooms(postgres):
    store = open_store(postgres.url)
    store.write([commit(room, None, 1, wake_date=0) for room in ("v:locked", "v:gone", "v:free")])
    with contextlib.closing(Writer(store)) as writer:
        with psycopg.connect(postgres.url) as other:
            other.execute("SELECT 1 FROM jobserver_saves WHERE room <> 'v:free' FOR UPDATE")
            other.execute("SELECT 1 FROM jobserver_holders FOR UPDATE")
            writer.worker.let_go("v:gone", [1])
            writer.submit(commit("v:locked", 1, 2), commit("v:free", 1, 2))
            writer.worker.start()
            assert writer.results(1) == {"v:free": None}
            assert writer.worker.trouble() is None
        assert writer.results(1) == {"v:locked": None}
        wait_until(lambda: postgres.sql("SELECT holder IS NULL FROM jobserver_saves WHERE room = 'v:gone'")[0][0])


@pytest.mark.usefixtures("short_deadline")
def test_a_statement_that_is_given_up_leaves_no_backend_waiting(postgres):
    with contextlib.closing(open_store(postgres.url)) as store, psycopg.connect(postgres.url) as other:
        other.execute("LOCK TABLE jobserver_posts")
        with pytest.raises(StoreError, match="has not answered"):
            store.posts.waiting("v:1")
        wait_until(lambda: postgres.sql(OTHER_BACKENDS) == [(other.info.backend_pid,)])
