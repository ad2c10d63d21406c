"""Several nodes behave as one server."""

import json
import re
from contextlib import closing

import msgpack

from jobserver.wire import PACKET_FORMAT, Text, text_packet
from tests.support import Terminal, metric, run, wait_until


def test_racing_first_joins_on_three_nodes_give_one_room_and_one_order(cluster):
    nodes = [cluster.node(), cluster.node("--loop", "asyncio"), cluster.node("--cluster", cluster.url + "?protocol=3")]
    clients = [node.connect() for node in nodes for _ in range(2)]
    for round in range(10):
        for client in clients:
            client.send(f"/join race{round}")
        for client in clients:
            assert client.through("You joined", "! ")[-1] == f"* You joined race{round}."
        for client in clients:
            client.send(*map(str, range(5)))
        heard = [client.chat(30) for client in clients]
        assert heard == [heard[0]] * 6 and len(set(heard[0])) == 30
        assert sum(metric(node.metrics_port, "jobserver_rooms") for node in nodes) == 3 + 1


def test_names_ids_and_rooms_are_cluster_wide_and_lobbies_are_not(cluster):
    one, two = cluster.node(), cluster.node()
    ann, bob = one.connect("ann", "stage:Pit"), two.connect("bob")
    assert bob.ask("/name ANN", "name").startswith("! name_taken")
    assert ann.ask("/whoami", "#").split("#")[1] != bob.ask("/whoami", "#").split("#")[1]
    assert bob.ask("/rooms", "rooms") == "* 2 rooms: lobby (lobby), Pit (stage)"
    assert bob.ask("/join chat:pit", "!").startswith("! bad_room")
    assert one.connect().ask("/who", " in ").startswith("* 1 in lobby")
    ann.ask("/quit", "Bye")
    wait_until(lambda: "You are now" in bob.ask("/name ann", "name", "now"))
    assert bob.ask("/rooms", "room") == "* 1 room: lobby (lobby)"


def test_a_remote_members_lines_take_effect_in_order(cluster):
    one, two = cluster.node(), cluster.node()
    one.connect("ann", "r1")
    bob = two.connect("bob")
    bob.send(
        "/join r1", "a", "/whoami", "/name cy", "b", "/who", "/after 0 c", "/join r2", "d", "/join r1", "e", "/quit"
    )
    assert [line.split("#")[0] for line in bob.rest()] == [
        *("* You joined r1.", "<bob> a", "* You are bob", "* You are now cy.", "<cy> b", "* 2 in r1: ann"),
        *(
            "* Timer 1 is set, after 0 s.",
            "<cy> c",
            "* You joined r2.",
            "<cy> d",
            "* You joined r1.",
            "<cy> e",
            "* Bye.",
        ),
    ]


def test_game_code_works_unchanged_on_remote_members(cluster):
    one, two = cluster.node(), cluster.node()
    ann, keeper = one.connect("ann", "stage:a"), one.connect("keeper", "stage:b")
    bob = two.connect("bob", "a")
    bob.send("room.broadcast('1'); me.send('2'); room.broadcast('not bob', skip=me); room.broadcast('3')", "/help")
    assert bob.through("3") == ["1", "2", "3"]
    assert ann.through("3") == ["1", "not bob", "3"]
    bob.through("any Python")

    data = {"bag": [(1, b"x"), {2}], (0, 1): 2**80, "banned": "c"}
    bob.send(f"me.data.update({data})", "/join stage:c")
    assert (bob.line(), bob.ask("me.move('b')", "You joined")) == ("! refused: banned", "* You joined b.")
    assert bob.ask("me.send(str(me.data))", "bag") == str(data | {"last": "a"})
    assert ann.line() == "bob left: moved"

    keeper.send("room.broadcast('pending'); room.close('over')")
    assert bob.through("lobby") == ["pending", "* Room b closed: over", "* You joined lobby."]
    bob.ask("/join a", "You joined")
    two.connect("cy", "a")
    assert two.connect().ask("/join a", "!").startswith("! room_full")
    bob.send("me.send('pending'); me.kick('go')")
    assert bob.rest() == ["pending", "! kicked: go"]


def test_a_games_packets_cross_nodes(cluster):
    one, two = cluster.node(), cluster.node("--packet-port", 0)
    one.connect("ann", "stage:a")
    with closing(Terminal(two.packet_port, greeted=False)) as engine:
        engine.socket.sendall(text_packet("/join a") + bytes.fromhex("0600 0700 ff00"))
        expected = PACKET_FORMAT.encode(Text("* You joined a.")) + bytes.fromhex("0600 0800 ff00")
        assert engine.file.read(len(expected)) == expected


def test_a_flush_is_one_entry_per_node_and_local_members_cost_the_engine_nothing(cluster):
    one, two = cluster.node(lease=600), cluster.node(lease=600)

    def entries():
        return cluster.redis.info("commandstats").get("cmdstat_xadd", {"calls": 0})["calls"]

    at_start = entries()  # each node has tried the command, to see that it is allowed
    ann = one.connect("ann", "r1")
    ann.ask("local", "local")
    assert entries() == at_start
    remote = [two.connect(room="r1") for _ in range(30)]
    before = entries()
    ann.send(*map(str, range(20)))
    assert all(len(client.chat(20)) == 20 for client in remote)
    assert entries() - before < 8
    wait_until(lambda: not any(map(cluster.redis.xlen, cluster.redis.keys("*inbox*"))))


def test_a_repeated_entry_is_dropped_and_a_gap_is_reported(cluster):
    one = cluster.node(lease=600)
    ann = one.connect("ann", "r1")
    node, epoch, *_ = cluster.redis.get("jobserver:room:r1").decode().split()
    version = int(cluster.redis.get(f"jobserver:node:{node}"))
    cluster.redis.set("jobserver:node:fake", version, ex=60)

    def post(entry):
        cluster.redis.xadd(f"jobserver:inbox:{node}", {"m": entry})

    def post_records(number, *records, epoch=epoch):
        post(msgpack.packb([version, "fake", number, [[f"{epoch} r1", True, *record] for record in records]]))

    def admit(question, seat, name):
        return ["Admit", question, seat, 90 + seat, name, {}, None, "::1", True, False]

    def enter(question, seat, name):
        return ["Enter", question, seat, name, {}, "", None, "::1", True]

    post(b"not msgpack")
    post_records(1, admit(1, 9, "ghost"), enter(2, 9, "ghost"), epoch="old")
    post_records(2, admit(3, 1, "bob"))
    wait_until(lambda: cluster.redis.xlen("jobserver:inbox:fake"))
    ann.ask("sync", "sync")
    post_records(3, enter(4, 1, "bob"))
    for number, text in ((4, "once"), (4, "once"), (5, "next")):
        post_records(number, ["Line", 1, text])
    assert ann.through("next") == ["* bob joined.", "<bob> once", "<bob> next"]
    post_records(7, ["Line", 1, "after the gap"])
    assert ann.line() == "* bob left."
    assert [entry["missing"] for entry in one.logs() if "gap" in entry["event"]] == [1]


def test_a_node_refuses_to_start_among_nodes_of_another_version(cluster):
    cluster.redis.mset({f"other:{n}": 0 for n in range(30_000)} | {"jobserver:node:old": 1})
    refused = run("serve", "--port", 0, "--log-level", "warning", "--cluster", cluster.url)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert re.search(r"speak version 1, and this one speaks \d+; stop them all first", refused.stderr)
    cluster.redis.pexpire("jobserver:node:old", 1000)  # as after a shutdown
    cluster.node().connect("ann", "r1")


def test_a_join_to_the_room_of_a_node_of_another_version_is_answered(cluster):
    node = cluster.node(lease=3)
    cluster.redis.mset({"jobserver:node:old": 1, "jobserver:room:r1": "old 1 chat r1"})
    assert node.connect().ask("/join r1", "You joined", "! ").startswith("! unavailable")


def test_an_enum_in_a_sessions_data_stays_one_on_another_node(cluster):
    one, two = cluster.node(), cluster.node()
    one.connect("ann", "stage:a")
    bob = two.connect("bob", "stage:b")
    bob.send("from http import HTTPStatus, HTTPMethod; me.data['keep'] = [HTTPStatus.OK, HTTPMethod.GET]", "/join a")
    assert bob.ask("me.send(repr(me.data['keep']))", "[") == "[<HTTPStatus.OK: 200>, <HTTPMethod.GET>]"


def test_nodes_share_a_port_and_the_bot_loses_nothing(cluster):
    one = cluster.node("--reuse-port")
    two = cluster.node("--reuse-port", "--port", one.port)
    result = run("bot", "--port", one.port, "--clients", 60, "--rooms", 3, "--rate", 5, "--duration", 1, "--json")
    assert (result.returncode, json.loads(result.stdout)["delivered"]) == (0, 6000)
    assert all(metric(node.metrics_port, "jobserver_lines_in_total") for node in (one, two))


def test_an_engine_that_cannot_be_used_at_start_gets_one_line_without_the_password(cluster):
    wrong = run("serve", "--port", 0, "--log-level", "warning", "--cluster", cluster.url.replace("hunter2", "hunter3"))
    cluster.kill_engine()
    absent = run("serve", "--port", 0, "--log-level", "warning", "--cluster", cluster.url)
    for result, cause in ((wrong, "password"), (absent, str(cluster.port))):
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert cause in result.stderr and "hunter" not in result.stderr


def test_output_larger_than_the_engine_takes_in_one_command_still_crosses(cluster):
    cluster.redis.config_set("proto-max-bulk-len", "1mb")
    one, two = cluster.node(), cluster.node("--max-backlog", 10**8)
    ann, bob = one.connect("ann", "stage:r1"), two.connect("bob", "r1")
    ann.send("[room.broadcast('x' * size, skip=me) for size in (3_000_000, *[1000] * 2000)]; room.broadcast('end')")
    assert list(map(len, bob.through("end", "! "))) == [3_000_000, *[1000] * 2000, 3]
