"""Saved rooms move to another node when theirs is gone."""

import signal

import pytest

from tests import bank
from tests.support import run, wait_until

MATCH = ("--room", "m=tests.store.stage:Match", "--log-level", "warning")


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
    home, _ = (cluster.node("--room", "s=tests.store.stage:Open", "--store", store.url, lease=2) for _ in range(2))
    home.connect("ann", "s:1").ask("timer.after(2, room.delete); me.send('ok')", "ok")
    home.process.kill()
    wait_until(lambda: not store.sql("SELECT 1 FROM jobserver_saves"))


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
