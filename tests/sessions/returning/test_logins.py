import signal

import pytest

from tests.framed import WebClient
from tests.sessions.returning.stage import FLAGS, value
from tests.support import ServerProcess, metric, wait_until


def log_in(client, user="7"):
    client.send(f"/login {user}:secret")
    return client.through("* You joined", "restored", "! ")[-2:]


def test_a_session_follows_its_user_from_node_to_node_and_port_to_port(start, kind):
    one, two, three = start()
    old = one.open(kind)
    assert log_in(old) == ["* Logged in as user7.", "* You joined lobby."]
    old.ask("/join r1", "You joined"), old.get_token()
    session_id = value(old, "me.id")

    telnet = two.connect()
    assert log_in(telnet) == ["* Logged in as user7.", "* You joined r1."]
    assert old.rest()[-1].startswith("! replaced:")
    assert three.open(kind).resume(old).startswith("! resume_failed:")
    telnet.socket.sendall("/encoding cp949\r\n하늘\r\n".encode("cp949"))
    telnet.socket.shutdown(1)
    assert telnet.file.read().decode("cp949").splitlines()[1:] == ["echo 하늘", "again 1"]

    last = three.open(kind)
    log_in(last)
    assert value(last, "(me.id, me.user_id, room.events[1:])") == (session_id, "7", ["lost", "fresh"] * 2)
    last.ask("/quit", "Bye")
    wait_until(
        lambda: [metric(node.metrics_port, "jobserver_sessions") for node in (one, two, three)] in ([0, 0, 1], [1] * 3)
    )


def test_a_token_that_was_asked_for_before_the_login_stays_good_for_the_session_that_it_takes(start, kind):
    one, two, three = start("--require-login")
    first = one.connect()
    assert b"Log in with /login" in first.greeting
    log_in(first), first.ask("/join r1", "You joined")
    second = two.open(kind).get_token()
    assert log_in(second) == ["* Logged in as user7.", "* You joined r1."]
    second.ask("hi", "echo hi")
    second.reset()
    third = three.open(kind)
    assert (third.resume(second), third.message()) == ("* Resumed 2", "again 1")
    assert value(third, "room.events[1:]") == ["lost", "fresh", "lost", "restored"]
    third.get_token().ask("hi", "again")
    assert one.open(kind).resume(second).startswith("! resume_failed")
    assert one.open(kind).resume(third) == "* Resumed 1"


def test_of_logins_at_once_on_all_nodes_one_session_is_left(start):
    nodes = start()
    for user in range(5):
        clients = [node.connect() for node in nodes * 2]
        for client in clients:
            client.send(f"/login {user}:secret")
        assert {client.through("Logged in", "! ")[-1] for client in clients} == {f"* Logged in as user{user}."}
        answers = [client.ask("/whoami", "* You are ", "! ")[:10] for client in clients]
        assert sorted(answers) == ["! replaced"] * 5 + ["* You are "]


def test_no_credential_reaches_the_log():
    with ServerProcess(*FLAGS, "--log-level", "debug") as server:
        client = server.connect()
        assert client.ask("/login boom:hunter2", "! ").startswith("! unavailable:")
        for _ in range(4):
            assert client.ask("/LOGIN 7:hunter2", "! ").startswith("! login_failed:")
        assert client.rest() == []
        server.connect().send("/login slow:hunter2")
        server.connect().ask("/ping", "pong")
        server.process.terminate()
        assert server.process.wait() == 0
        assert "hunter2" not in server.log_text()
        (failure,) = [entry for entry in server.logs() if entry["level"] != "info"]
        assert (failure["cause"], "stage.py" in failure["traceback"]) == ("KeyError", True)


def saved(store):
    return *FLAGS, "--room", "kept=tests.sessions.returning.stage:Kept", "--store", store.url


def take_a_seat(client):
    log_in(client), client.ask("/join kept:9", "You joined")
    client.ask("do me.data['role'] = 'wolf'; me.send('dealt')", "dealt")


def is_put_back(client):
    return log_in(client)[-1] == "* Room 9 was restored." and value(client, "me.data") == {"role": "wolf"}


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_user_is_put_back_after_a_restart(store, stop):
    with ServerProcess(*saved(store)) as old:
        take_a_seat(old.connect())
        old.process.send_signal(stop)
        old.process.wait()
    with ServerProcess(*saved(store)) as new:
        assert is_put_back(new.open(WebClient))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("room_goes_too", [False, True])
def test_a_user_whose_node_has_gone_is_put_back_from_another(cluster, sqlite, stop, room_goes_too):
    one, two = [cluster.bare_node(*saved(sqlite), lease=2) for _ in range(2)]
    (one if room_goes_too else two).connect(room="kept:9")
    ann = one.open(WebClient)
    take_a_seat(ann), ann.get_token()
    one.process.send_signal(stop)
    one.process.wait()
    back = two.open(WebClient)
    assert back.resume(ann).startswith("! resume_failed:")
    assert is_put_back(back)
    assert value(back, "me.name") == "user7"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_session_outlives_the_node_that_only_carried_its_connection(cluster, kind, stop):
    one, two = [cluster.bare_node(*FLAGS, lease=2) for _ in range(2)]
    first, second = one.open(kind), two.open(kind)
    first.ask("/join r1", "You joined"), first.get_token()
    second.resume(first), second.ask("hi", "again")
    two.process.send_signal(stop)
    assert second.rest() == []
    bob = one.connect(room="r1")
    wait_until(lambda: value(bob, "[s.connected for s in room.sessions]") == [False, True])
    assert one.open(kind).resume(second) == "* Resumed 1"


def test_a_shutdown_tells_a_telnet_player_whom_it_only_carried_and_ends_a_dropped_session_at_once(cluster):
    one, two = [cluster.bare_node(*FLAGS) for _ in range(2)]
    log_in(one.connect()), log_in(carried := two.connect())
    bob = one.connect(room="r1")
    dropped = two.open(WebClient)
    dropped.ask("/join r1", "You joined"), dropped.get_token().reset()
    wait_until(lambda: "lost" in value(bob, "room.events"))
    two.process.terminate()
    assert (carried.rest()[-1], two.process.wait()) == ("* Server is shutting down.", 0)
    assert value(bob, "room.events[-2:]") == ["lost", "closed"]
    assert {entry["level"] for entry in two.logs()} == {"info"}


def test_a_connection_is_closed_when_its_sessions_node_dies(cluster):
    one, two = [cluster.bare_node(*FLAGS, lease=2) for _ in range(2)]
    log_in(one.connect()), log_in(carried := two.connect())
    one.process.kill()
    assert carried.rest() == []
    assert log_in(two.connect()) == ["* Logged in as user7.", "* You joined lobby."]


def test_a_node_that_was_frozen_gives_up_a_user_who_has_logged_in_elsewhere(cluster):
    one, two = [cluster.bare_node(*FLAGS, lease=2) for _ in range(2)]
    old, stayer = one.connect(), one.connect()
    log_in(old), log_in(stayer, "8")
    one.process.send_signal(signal.SIGSTOP)
    assert log_in(two.connect())[-1] == "* You joined lobby."
    one.process.send_signal(signal.SIGCONT)
    assert old.rest()[-1].startswith("! replaced:")
    assert stayer.ask("/whoami", "You are", "! ").startswith("* You are user8")


def test_a_connection_that_is_carried_to_another_node_has_the_same_rules_for_its_input(cluster):
    flags = (
        "--room",
        "echo=tests.sessions.returning.stage:Echo",
        "--authenticate",
        "tests.sessions.returning.stage:authenticate",
    )
    one, two = (cluster.bare_node(*flags, "--flush-interval", 0.02, lease=10) for _ in range(2))
    first, script, watcher = one.connect(), two.connect(), one.connect(room="r1")
    log_in(first), first.ask("/join r1", "You joined"), log_in(script)

    script.send("/join no good", "secret", "/ping")
    assert [line[:8] for line in script.through("pong")] == ["! bad_ro", "! wrong_", "* pong"]
    script.send(*range(500))  # a burst at this room's rate, and 20 s at the lobby's
    assert not [line for line in script.through("again 500") if line[0] == "!"]
    script.send(*range(500, 900))
    script.through("! too_fast")
    script.close()
    wait_until(lambda: value(watcher, "room.events[-1]") == "lost" and value(watcher, "len(room.heard)") > 500)
    assert value(watcher, "room.heard") == [str(number) for number in range(900)]
