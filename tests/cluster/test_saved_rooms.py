"""Saved rooms move to another node when theirs is gone."""

import signal
import time

import pytest

from tests import bank
from tests.support import run, wait_until

MATCH = ("--room", "m=tests.saved.store.stage:Match", "--log-level", "warning")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_members_on_other_nodes_play_on(cluster, store, ending):
    home, *others = (cluster.node(*MATCH, "--store", store.url, lease=2) for _ in range(3))
    home.connect("ann", "m:1")
    members = [node.connect(name, "m:1") for node, name in zip(others, ("bob", "cat"), strict=True)]
    for member in members:
        member.ask("me.data['seat'] = me.name; timer.after(1000, key='turn'); me.send('ok')", "ok")
    home.process.send_signal(ending)
    for member, name in zip(members, ("bob", "cat"), strict=True):
        assert (member.line(), member.line()) == ("* Room 1 was restored.", f"joined with {{'seat': '{name}'}}")
    question = "me.send(str((room.state, sorted(each.name for each in room.sessions), timer.remaining('turn') > 900)))"
    assert members[0].ask(question, "notes") == "({'notes': []}, ['bob', 'cat'], True)"


def test_a_frozen_node_commits_nothing_on_waking_and_its_clients_are_put_back(cluster, store):
    home, other = (cluster.node(*MATCH, "--store", store.url, lease=2) for _ in range(2))
    ann, bob = home.connect("ann", "m:1"), other.connect("bob", "m:1")
    ann.ask("me.data['n'] = 1; room.broadcast('ok')", "ok")
    store.freeze(home)
    bob.through("was restored")
    bob.ask("room.note('new'); me.send('noted')", "noted")
    home.process.send_signal(signal.SIGCONT)
    assert (ann.line(), ann.line()) == ("* Room 1 was restored.", "joined with {'n': 1}")
    assert ann.ask("me.send(str([room.notes()[0][0], *room.state]))", "[") == "['new', 'notes']"


def test_a_dead_nodes_timers_run_on_another(cluster, store):
    home, _ = (
        cluster.node("--room", "s=tests.saved.store.stage:Open", "--store", store.url, lease=2) for _ in range(2)
    )
    home.connect("ann", "s:1").ask("timer.after(2, room.delete); me.send('ok')", "ok")
    home.process.kill()
    wait_until(lambda: not store.sql("SELECT 1 FROM jobserver_saves"))


def test_a_room_that_is_woken_for_a_job_waits_for_its_members_before_it_closes(cluster, sqlite):
    flags = ("--room", "f=tests.saved.store.stage:Fleeting", "--store", sqlite.url)
    home, edge, _ = (cluster.node(*flags, lease=10) for _ in range(3))
    home.connect("ann", "f:1").ask("timer.every(0.1, room.notes); me.send('ok')", "ok")
    bob = edge.connect("bob", "f:1")
    sqlite.freeze(edge)  # so that the third node has the room first
    home.process.terminate()
    home.process.wait()
    last_commit = sqlite.sql("SELECT revision FROM jobserver_saves")
    wait_until(lambda: sqlite.sql("SELECT revision FROM jobserver_saves") != last_commit)
    edge.process.send_signal(signal.SIGCONT)
    assert bob.line() == "* Room 1 was restored."


def test_a_node_that_has_lost_its_lease_but_not_the_store_frees_its_rooms(cluster, store):
    node = cluster.node("--room", "s=tests.saved.store.stage:Open", "--store", store.url, lease=2)
    node.connect("ann", "s:1")
    cluster.kill_engine()
    wait_until(lambda: store.sql("SELECT holder FROM jobserver_saves") == [(None,)])


def test_the_books_add_up_while_nodes_are_killed(cluster, store):
    nodes = [cluster.node(*bank.FLAGS, "--store", store.url, lease=2) for _ in range(2)]
    with bank.Players(*nodes) as players:
        for victim in (0, 1):
            players.wait_for_progress(50)
            players.servers[victim].process.kill()
            players.servers[victim] = cluster.node(*bank.FLAGS, "--store", store.url, lease=2)
        players.wait_for_progress(50)
    players.audit(players.servers[0])


def test_a_node_with_another_store_refuses_to_start(cluster, tmp_path):
    cluster.node(*MATCH, "--store", tmp_path / "one.db")
    refused = run("serve", "--port", 0, *MATCH, "--cluster", cluster.url, "--store", tmp_path / "two.db")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "live nodes on another store; give every node the same --store" in refused.stderr


def test_input_follows_a_room_whose_node_is_stopped(cluster, sqlite):
    home, *others = (cluster.node(*MATCH, "--store", sqlite.url, lease=10) for _ in range(3))
    home.connect("ann", "m:1")
    members = [node.connect(room="m:1") for node in others]
    sent = 0
    while home.process.poll() is None:
        for number, member in enumerate(members):
            member.send(f"room.state.setdefault({number}, []).append({sent})")
        sent += 1
        if sent == 50:
            home.process.terminate()
        time.sleep(0.001)
    for number, member in enumerate(members):
        member.send(f"me.send('heard ' + str(room.state[{number}]))")
        assert member.through("heard", "! ")[-3:] == [
            "* Room 1 was restored.",
            "joined with {}",
            f"heard {[*range(sent)]}",
        ]
