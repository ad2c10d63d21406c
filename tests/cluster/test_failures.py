import re
import signal
import time

import pytest

from tests.internals import behind_with_other_nodes
from tests.support import both_loops, http_get, metric, serving, wait_until


def joins(client, room):
    return "You joined" in client.ask(f"/join {room}", "You joined " + room.rpartition(":")[2], "! ")


def health(node):
    return http_get(node.metrics_port, "/healthz")[0]


@both_loops
def test_engine_connections_killed_mid_chat_lose_and_repeat_nothing(cluster, loop):
    one, two = cluster.node("--loop", loop, lease=10), cluster.node("--loop", loop, lease=10)
    ann, bob = one.connect("ann", "r1"), two.connect("bob", "r1")
    for n in range(300):
        ann.send(str(n)), bob.send(str(n))
        time.sleep(0.003)
        if n % 20 == 7:
            cluster.redis.client_kill_filter(_type="normal", skipme=True)
    heard = ann.chat(600)
    assert bob.chat(600) == heard
    assert [line for line in heard if "bob" in line] == [f"<bob> {n}" for n in range(300)]
    assert "cluster engine failed" in two.log_text() and "hunter2" not in two.log_text()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_lost_owner_costs_its_rooms_and_nothing_else(cluster, number, tmp_path):
    one, two = cluster.node(), cluster.node()
    ann, bob = one.connect("ann", "stage:doomed"), two.connect("bob", "doomed")
    cy = two.connect("cy", "stage:safe")
    visitor = one.connect("visitor", "safe")
    ticks = tmp_path / "ticks"
    ann.ask(f"room.timer.every(0.01, lambda: open('{ticks}', 'a').write('x')); me.send('set')", "set")
    wait_until(ticks.exists)

    one.process.send_signal(number)
    assert [line.split(":")[0] for line in bob.through("lobby")] == ["! room_lost", "* You joined lobby."]
    assert cy.line() == "visitor left: dropped"
    assert joins(bob, "doomed")
    wait_until(lambda: "You are now" in bob.ask("/name ann", "name", "now"))

    if number == signal.SIGSTOP:
        before = ticks.read_text()
        one.process.send_signal(signal.SIGCONT)
        for client in (ann, visitor):
            assert any(line.startswith("! room_lost") for line in client.through("You joined lobby"))
        assert len(ticks.read_text()) - len(before) <= 3  # at most the flush that it froze in
        wait_until(lambda: "guest" in ann.ask("/whoami", "#"))
        wait_until(lambda: joins(ann, "doomed"))
        assert ann.ask("/who", " in ").startswith("* 2 in doomed")


def test_a_short_outage_loses_nothing(cluster):
    one, two = cluster.node(lease=10), cluster.node(lease=10)
    ann, bob, cy = one.connect("ann", "r1"), two.connect("bob", "r1"), two.connect()
    cluster.engine.send_signal(signal.SIGSTOP)
    ann.send("a"), bob.send("b"), cy.send("/name cy", "/join r2")
    time.sleep(3)  # long enough for the nodes to give up on their connections
    cluster.engine.send_signal(signal.SIGCONT)
    assert cy.through("You joined", "! ")[-2:] == ["* You are now cy.", "* You joined r2."]
    bob.send("end")
    assert ann.chat(3) == bob.chat(3) == ["<ann> a", "<bob> b", "<bob> end"]


def test_a_long_outage_stops_the_rooms_and_the_nodes_recover(cluster):
    one, two = cluster.node(), cluster.node()
    ann, bob = one.connect("ann", "r1"), two.connect("bob", "r1")
    cluster.kill_engine()
    for client, node in ((ann, one), (bob, two)):
        client.through("! room_lost")
        assert client.ask("/join r1", "! ").startswith("! unavailable")
        assert client.ask("the lobby still answers", "! ").startswith("! not_in_game")
        assert (health(node), metric(node.metrics_port, "jobserver_rooms")) == (503, 1)
    cluster.start_engine()
    wait_until(lambda: health(one) == health(two) == 200)
    wait_until(lambda: joins(ann, "r1"))
    assert joins(bob, "r1")
    bob.send("back")
    assert ann.chat(1) == ["<bob> back"]


def test_an_engine_that_comes_back_empty_is_told_what_is_live_and_gives_no_lease_for_a_while(cluster):
    one, two = cluster.node(lease=6), cluster.node(lease=6)
    ann, bob = one.connect("ann", "r1"), two.connect("bob", "r1")
    lease, last_id = cluster.redis.get("jobserver:room:r1"), int(cluster.redis.get("jobserver:last-id"))
    wait_until(lambda: not any(map(cluster.redis.xlen, cluster.redis.keys("*inbox*"))))
    cluster.kill_engine()
    cluster.start_engine()
    wait_until(lambda: cluster.redis.exists("jobserver:room:r1", "jobserver:name:ann", "jobserver:name:bob") == 3)
    assert cluster.redis.get("jobserver:room:r1") == lease
    cy = two.connect()
    assert cy.ask("/join new", "You joined", "! ").startswith("! unavailable")
    assert cy.ask("/name ann", "name").startswith("! name_taken")
    bob.send("still here")
    assert ann.chat(1) == bob.chat(1) == ["<bob> still here"]
    assert int(cluster.node(lease=6).connect().ask("/whoami", "#").split("#")[1][:-1]) > last_id
    wait_until(lambda: joins(cy, "new"))


def test_a_node_that_shuts_down_hands_back_what_it_holds_and_every_key_expires(cluster):
    one, two = cluster.node(), cluster.node()
    ann, bob = one.connect("ann", "r1"), two.connect("bob", "r1")
    cy = two.connect("cy", "r2")
    visitor = one.connect("visitor", "r2")
    visitor.ask("last words\n/ping", "pong")
    one.process.terminate()
    assert visitor.rest()[-2:] == ["<visitor> last words", "* Server is shutting down."]
    assert ann.rest()[-1] == "* Server is shutting down."
    assert cy.chat(1) == ["<visitor> last words"]
    assert bob.through("lobby")[-2:] == ["* Room r1 closed: its server is shutting down.", "* You joined lobby."]
    assert one.process.wait(20) == 0
    assert joins(bob, "r1")
    assert bob.ask("/name ann", "name", "now") == "* You are now ann."
    two.process.kill()
    assert cluster.redis.keys()
    wait_until(lambda: not cluster.redis.keys())


def test_a_client_stuck_on_a_dead_node_does_not_cost_the_rest_of_a_shutdown(cluster, tmp_path):
    one, other, dead = (cluster.node(lease=600) for _ in range(3))
    ann = one.connect("ann", "stage:mine")
    other.connect("bob", "mine"), dead.connect("cy", "theirs")
    stuck = one.connect("stuck", "theirs")
    save = f"__import__('asyncio').to_thread(open, '{tmp_path}/saved', 'w')"
    ann.ask(f"room.on_close = lambda room=room: room.spawn({save}); me.send('set')", "set")
    dead.process.kill()
    one.process.terminate()
    assert stuck.rest() == ["* Server is shutting down."]
    assert one.process.wait(20) == 0
    assert (tmp_path / "saved").exists() and "timed out" not in one.log_text()


def test_entries_lost_with_the_engine_are_noticed_and_a_waiting_join_is_answered(cluster):
    owner, other = cluster.node(lease=20), cluster.node(lease=20)
    owner.connect("ann", "r1")
    bob, cy = other.connect("bob", "r1"), other.connect("cy")
    inbox = "jobserver:inbox:" + cluster.redis.get("jobserver:room:r1").decode().split()[0]
    owner.process.send_signal(signal.SIGSTOP)
    time.sleep(1.2)  # its last blocking read runs out
    bob.send("lost"), cy.send("/join r1")
    wait_until(
        lambda: re.search(rb"Admit.*\xa2cy.*nothing", b"".join(f[b"m"] for _, f in cluster.redis.xrange(inbox)), re.S)
    )
    cluster.kill_engine()
    cluster.start_engine()
    owner.process.send_signal(signal.SIGCONT)
    bob.through("! room_lost")
    assert cy.through("You joined", "! ")[-1] == "* You joined r1."


async def test_a_node_that_is_behind_with_other_nodes_traffic_is_unhealthy_until_it_catches_up(cluster, monkeypatch):
    async with serving(cluster=cluster.url, lease=600, metrics_port=0) as one, serving(cluster=cluster.url) as two:
        await one.connect("ann", "r1")
        bob = await two.connect("bob", "r1")
        with behind_with_other_nodes(monkeypatch):
            bob.send("late")
            await one.until_health("other nodes' traffic has been waiting")
        assert await bob.chat(1) == ["<bob> late"]
        await one.until_health("ok")


def test_a_node_that_cannot_read_is_unhealthy_and_gives_up_its_rooms(cluster):
    node = cluster.node()
    ann = node.connect("ann", "r1")
    cluster.redis.execute_command("ACL", "SETUSER", "default", "-xread")
    ann.through("! room_lost")
    assert health(node) == 503
    cluster.redis.execute_command("ACL", "SETUSER", "default", "+xread")
    wait_until(lambda: joins(ann, "r1"))
