"""Werewolf's tests: `pytest` in this folder."""

import pytest
from werewolf import KINDS

from jobserver import CallError
from jobserver.testing import Sim

NAMES = ["ann", "bob", "하늘", "dee", "eve"]


@pytest.fixture
def sim():
    with Sim(KINDS) as sim:
        yield sim


def log_in(sim, name, room="r1"):
    return sim.connect(name, room, user_id=f"account-{name}")


def say(sim, client, line):
    """Gives all that the client has been told since it last looked."""
    client.send(line)
    sim.advance(1)
    return "\n".join(client.read())


@pytest.fixture
def table(sim):
    """Five players whom quick match has brought together, by name: the wolf first, and then the seer."""
    clients = {name: log_in(sim, name, "lobby") for name in NAMES}
    for client in clients.values():
        client.send("/match")
    sim.advance(1)
    roles = {name: client.view["me"]["role"] for name, client in clients.items()}
    assert sorted(roles.values()) == ["seer", "villager", "villager", "villager", "wolf"]
    return dict(sorted(clients.items(), key=lambda each: ["wolf", "seer", "villager"].index(roles[each[0]])))


def test_the_night_is_secret_and_the_village_can_win(sim, table):
    wolf, seer, prey, *others = table
    view, _ = table[prey].view, table[prey].read()
    assert table[seer].call("see", name=wolf) == f"{wolf} is a wolf."
    with pytest.raises(CallError, match="chosen"):
        table[seer].call("see", name=prey)
    table[wolf].call("kill", name=prey)
    assert (table[prey].view, table[prey].read()) == (view, [])
    sim.advance(40)
    assert (table[prey].view["me"]["alive"], prey in table[wolf].view["alive"]) == (False, False)
    for name in (seer, *others):
        table[name].call("vote", name=wolf)
    assert "The village wins" in say(sim, table[wolf], f"/vote {seer}")
    room = table[wolf].room
    sim.advance(21)
    with pytest.raises(CallError, match="no_room"):
        sim.call_room(room, "anything", create=False)


def test_a_game_carries_on_through_a_deploy(sim, table):
    wolf, seer, prey, *_ = table
    table[seer].call("see", name=wolf), table[wolf].call("kill", name=prey)
    sim.restart(down=600)
    back = {name: log_in(sim, name) for name in table}
    sim.advance(1)
    view = back[seer].view
    assert (view["phase"], view["me"]["visions"]) == ("night", [f"{wolf} is a wolf."])
    sim.advance(view["clock"].remaining + 0.25)
    assert f"* {prey} is found dead." in back[wolf].read()


def test_namesakes_keep_their_names_whoever_is_back_first(sim):
    for number in range(3):
        client = sim.connect("sam", "werewolf:t", user_id=f"{number}")
    client.call("start")
    sim.restart()
    assert "<sam_3> me again" in say(sim, sim.connect("sam", user_id="2"), "me again")


def test_a_player_in_a_tunnel_misses_nothing(sim, table):
    wolf, _, prey, *_ = table
    sim.advance(20)
    table[prey].disconnect()
    table[wolf].call("kill", name=prey)
    assert prey not in table[wolf].view["present"]
    sim.advance(20)
    table[prey].reconnect()
    sim.advance(0.25)
    assert f"* {prey} is found dead." in table[prey].read()
    assert table[prey].view["phase"] == "day"


def test_an_invite_code_lets_friends_in_and_quick_match_brings_no_strangers(sim):
    host, *friends, stranger = (log_in(sim, name, "lobby") for name in NAMES[:4])
    code = host.call("host").split()[-1]
    assert "no_room" in say(sim, stranger, "/join 0123456789")
    assert code not in say(sim, stranger, "/rooms\n/match")
    assert "not_now" in say(sim, host, "/start")
    for friend in friends:
        say(sim, friend, f"/join {code}")
    assert "It is day" in say(sim, host, "/start")
    assert "has begun" in say(sim, stranger, f"/join {code}")


def test_a_quick_match_is_listed_and_its_spectators_learn_no_roles(sim, table):
    wolf, seer, prey, *_ = table
    log_in(sim, "host", "lobby").call("host")
    assert sim.list_rooms() == [{"name": table[wolf].room, "players": 5, "listing": {"phase": "night"}}]
    spectator = sim.connect("wes", table[wolf].room, user_id="wes", watch=True)
    table[seer].call("see", name=wolf), table[wolf].call("kill", name=prey)
    assert ("me" in spectator.view, spectator.read(), table[prey].view["watching"]) == (False, [], ["wes"])
