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
    told = {name: say(sim, client, "look") for name, client in clients.items()}
    assert [sum(f"the {role}." in text for text in told.values()) for role in ("wolf", "seer")] == [1, 1]
    return dict(sorted(clients.items(), key=lambda each: ("wolf" not in told[each[0]], "seer" not in told[each[0]])))


def test_the_night_is_secret_and_the_village_can_win(sim, table):
    wolf, seer, prey, *others = table
    assert f"{wolf} is a wolf" in say(sim, table[seer], f"see {wolf}")
    assert "chosen" in say(sim, table[seer], f"see {prey}")
    say(sim, table[wolf], f"kill {prey}")
    assert table[prey].read() == []
    sim.advance(40)
    assert f"{prey} is found dead" in say(sim, table[prey], f"vote {wolf}")
    for name in (seer, *others):
        say(sim, table[name], f"vote {wolf}")
    assert "The village wins" in say(sim, table[wolf], f"vote {seer}")
    (room,) = set(sim.rooms) - {"lobby"}
    sim.advance(21)
    with pytest.raises(CallError, match="no_room"):
        sim.call_room(room, "anything", create=False)


def test_a_game_carries_on_through_a_deploy(sim, table):
    wolf, seer, prey, *_ = table
    say(sim, table[seer], f"see {wolf}"), say(sim, table[wolf], f"kill {prey}")
    sim.restart(down=600)
    back = {name: log_in(sim, name) for name in table}
    told = say(sim, back[seer], "look")
    assert "was restored" in told and "It is night" in told and f"{wolf} is a wolf" in told
    sim.advance(35)
    assert f"* {prey} is found dead." in back[wolf].read()


def test_namesakes_keep_their_names_whoever_is_back_first(sim):
    for number in range(3):
        client = sim.connect("sam", "werewolf:t", user_id=f"{number}")
    say(sim, client, "start")
    sim.restart()
    assert "<sam_3> me again" in say(sim, sim.connect("sam", user_id="2"), "me again")


def test_a_player_in_a_tunnel_misses_nothing(sim, table):
    wolf, _, prey, *_ = table
    sim.advance(20)
    table[prey].disconnect()
    say(sim, table[wolf], f"kill {prey}")
    sim.advance(20)
    table[prey].reconnect()
    assert f"* {prey} is found dead." in table[prey].read()


def test_an_invite_code_lets_friends_in_and_quick_match_brings_no_strangers(sim):
    host, *friends, stranger = (log_in(sim, name, "lobby") for name in NAMES[:4])
    code = say(sim, host, "host").split()[-1]
    assert "no_room" in say(sim, stranger, "/join 0123456789")
    assert code not in say(sim, stranger, "/rooms\n/match")
    assert "too_few" in say(sim, host, "start")
    for friend in friends:
        say(sim, friend, f"/join {code}")
    assert "It is day" in say(sim, host, "start")
    assert "has begun" in say(sim, stranger, f"/join {code}")
