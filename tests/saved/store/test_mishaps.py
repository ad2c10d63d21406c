"""Real servers under load, on both stores. Whatever happens, the books add up."""

import contextlib
import random
import signal
import time

import pytest

from tests.bank import FLAGS, Players
from tests.support import ServerProcess, http_get, wait_until


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda store: stack.enter_context(ServerProcess(*FLAGS, "--store", store.url))


def health(server):
    return http_get(server.metrics_port, "/healthz")


def test_killed_again_and_again(store, serve):
    dice = random.Random(1)
    with Players(server := serve(store)) as players:
        for _ in range(5):  # each start waits three seconds to know that the last process is dead
            players.wait_for_progress()
            time.sleep(dice.random() / 10)  # so that the kills land in different places
            server.process.kill()
            players.servers[0] = server = serve(store)
    players.audit(server)


def outlast(mishap, store, serve):
    with Players(server := serve(store)) as players:
        players.wait_for_progress()
        with mishap(server):
            assert "store" in wait_until(lambda: (answer := health(server))[0] == 503 and answer[1])
        players.wait_for_progress()
        wait_until(lambda: health(server)[0] == 200)
        assert "store failed; trying again" in server.log_text() and "hunter2" not in server.log_text()
        server.process.kill()
    players.audit(serve(store))


def test_a_full_disk(store, serve):
    outlast(store.full, store, serve)


def test_a_locked_store(store, serve):
    outlast(lambda server: store.locked(), store, serve)


def test_a_restart_of_postgresql(postgres, serve):
    outlast(lambda server: postgres.down(), postgres, serve)


def test_killed_while_the_store_is_locked(store, serve):
    with Players(server := serve(store)) as players:
        players.wait_for_progress()
        with store.locked():
            wait_until(lambda: health(server)[0] == 503)
            server.process.kill()
            server.process.wait()
    players.audit(serve(store))


def test_a_frozen_owner_that_wakes(store, serve):
    one, two = serve(store), serve(store)
    with Players(one) as players:
        players.wait_for_progress()
        watcher = one.connect(room="bank:0")
        store.freeze(one)
        players.servers[0] = two
        players.wait_for_progress()
        one.process.send_signal(signal.SIGCONT)
        assert watcher.through("! ")[-1].startswith("! room_lost")
        players.wait_for_progress()
    two.process.terminate()
    two.process.wait()
    players.audit(one)


def test_two_servers_that_are_no_cluster(store, serve):
    one, two = serve(store), serve(store)
    with Players(one, two) as players:
        players.wait_for_progress(200)
    assert "another process has taken a saved room over" in one.log_text() + two.log_text()
    two.process.terminate()
    two.process.wait()
    players.audit(one)


def test_after_ten_seconds_without_a_commit_the_room_stops_and_its_last_save_stands(sqlite, serve):
    server = serve(sqlite)
    ann = server.connect(room="bank:0")
    ann.ask("7", "rang 7")
    with sqlite.locked():
        began = time.monotonic()
        ann.send("14")
        assert (ann.line()[:11], ann.line()) == ("! room_lost", "* You joined lobby.")
        assert time.monotonic() - began > 9
    assert "database is locked" in next(entry["cause"] for entry in server.logs() if "can't be saved" in entry["event"])
    ann.ask("/join bank:0", "You joined")
    assert '"orders": [7]' in ann.ask("audit", "{")
