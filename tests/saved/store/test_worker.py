"""The store's thread, on real databases."""

import queue

import pytest

from jobserver.saved.store import Conflict, Post, Request, StoreError, ThreadWorker, open_store
from tests.stores import commit
from tests.support import TIMEOUT, wait_until


@pytest.fixture
def opened(store):
    stores = []
    yield lambda: stores.append(open_store(store.url)) or stores[-1]
    for each in stores:
        each.close()


def work(store, *works):
    """All in one round."""
    worker, results = ThreadWorker(store), queue.Queue()
    worker.on_results = lambda done: [results.put(each) for each in done]
    requests = [Request(each) for each in works]
    for request in requests:
        worker.submit(request)
    worker.start()
    answers = dict(results.get(timeout=TIMEOUT) for _ in requests)
    worker.close()
    wait_until(lambda: worker.closed)
    return [answers[request] for request in requests]


def test_a_conflict_fails_only_its_own_room_and_takes_its_posts_with_it(opened):
    opened().write([commit(f"v:{n}", None, 1) for n in range(20)])
    group = [commit(f"v:{n}", 9 if n == 7 else 1, 2, posts=[Post("v:0", b"%d" % n)]) for n in range(20)]
    others = [commit("v:new", None, 2, taken=[10**9]), commit("v:gone", 1, 2, save=None)]
    results = work(opened(), *group, *others)
    assert [at for at, result in enumerate(results) if isinstance(result, Conflict)] == [7, 20, 21]
    first, seventh, new = opened().load(["v:0", "v:7", "v:new"])
    assert [int(post.body) for post in first.posts] == [n for n in range(20) if n != 7]
    assert (first.revision, seventh.revision, new.revision) == (2, 1, None)


@pytest.mark.parametrize("arrives", [True, False])
def test_a_commit_that_gets_no_answer_happens_once(opened, arrives):
    store = opened()
    database, run = store._database, store._database.run

    def cut_off_at_the_commit(statement, *parameters):
        if statement != "COMMIT":
            return run(statement, *parameters)
        del database.run
        if arrives:
            run(statement)
        raise StoreError("the connection broke")

    database.run = cut_off_at_the_commit
    assert work(store, commit("v:1", None, 5, posts=[Post("v:2", b"gold")])) == [None]
    sender, receiver = opened().load(["v:1", "v:2"])
    assert (sender.revision, len(receiver.posts)) == (5, 1)


def test_rooms_are_due_for_others_only_once_their_holder_is_silent(opened):
    holder, other = opened(), opened()
    holder.write([commit("v:1", None, 1, wake_date=5, posts=[Post("v:1", b"")])])

    def to_wake():
        return other.due(["v"], 10, None, 9).rooms + other.posts.addressed(["v"], None, 9).rooms

    for _ in range(5):
        holder.beat()
        other.beat()
    assert (to_wake(), other.load(["v:1"])[0].held_by_another) == ([], True)
    for _ in range(3):
        other.beat()
    assert to_wake() == ["v:1", "v:1"]
    other.write([commit("v:1", 1, 2)])
    assert (holder.beat(), holder.beat()) == ({"v:1": 1}, {})


def test_a_room_that_is_let_go_is_due_for_others_unless_it_was_loaded_again(opened):
    holder, other = opened(), opened()
    holder.write([commit(room, None, 1, wake_date=5) for room in ("v:1", "v:2")])
    holder.write([commit("v:2", 1, 2, wake_date=5)])
    for room in ("v:1", "v:2"):
        holder.let_go(room, [1, 7])
    assert (holder.beat(), other.due(["v"], 10, None, 9).rooms) == ({}, ["v:1"])


def test_the_save_of_a_room_that_is_let_go_is_amended_once_and_for_every_load(opened):
    holder, other = opened(), opened()
    holder.write([commit(room, None, 1) for room in ("v:1", "v:2")])
    (before,) = holder.load(["v:1"])
    for room in ("v:1", "v:2"):
        holder.let_go(room, [1], lambda save: save + b"!")
    holder.write([commit("v:2", 1, 2)])
    (meanwhile,) = holder.load(["v:1"])
    assert (meanwhile.save, meanwhile.holders_clock) == (before.save + b"!", None)
    holder.beat(), holder.beat()
    assert [found.save.count(b"!") for found in other.load(["v:1", "v:2"])] == [1, 0]


def test_commits_are_synced(sqlite, postgres):
    postgres.sql(f"ALTER DATABASE {postgres.url.rpartition('/')[2]} SET synchronous_commit = off")
    for store, question, answer in ((sqlite, "PRAGMA synchronous", 2), (postgres, "SHOW synchronous_commit", "on")):
        database = open_store(store.url)._database
        with database.transaction():
            assert database.run(question).rows == [(answer,)]
        database.close()
