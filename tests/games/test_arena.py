import pytest

from jobserver.games import Arena
from jobserver.testing import Sim


@pytest.fixture
def sim():
    with Sim(Arena) as sim:
        yield sim


@pytest.fixture
def players(sim):
    players = sim.connect("ann"), sim.connect("Bob")
    sim.advance(5)
    assert "Fight!" in players[0].read()[-1]
    return players


def play(sim, client, line, seconds):
    client.send(line)
    sim.advance(seconds)
    return "\n".join(client.read())


def test_nobody_fights_before_the_countdown_ends(sim):
    assert "Wait for the match" in play(sim, sim.connect("ann"), "hit", 1)


def test_the_first_player_hears_the_whole_countdown_and_can_ask_for_help(sim):
    told = play(sim, sim.connect("ann"), "help", 1)
    assert "starts in 5" in told and told.count("hit [NAME]") == 2


def test_a_hit_has_a_cooldown(sim, players):
    assert "ann hits Bob for 5 (25 left)" in play(sim, players[0], "HIT bob", 1)
    assert "ready in 0.5 s" in play(sim, players[0], "hit bob", 0.5)
    assert "(20 left)" in play(sim, players[0], "hit bob", 0.25)


def test_rage_doubles_hits_and_is_refreshed_not_stacked(sim, players):
    play(sim, players[0], "rage", 4)
    assert "fades" not in play(sim, players[0], "rage", 4)
    told = play(sim, players[0], "hit", 4)
    assert "Ogre for 10" in told and told.count("fades") == 1


def test_poison_ticks_five_times(sim, players):
    assert play(sim, players[0], "poison", 7).count("poison burns Ogre") == 5


def test_poison_does_not_outlive_its_victim(sim, players):
    for fighter in sim.rooms["r1"].players.values():
        fighter.health = 2
    told = play(sim, players[0], "poison bob", 9)
    assert told.count("poison burns Bob") == 1
    assert "Bob is down" in told and "Bob is back" in told


def test_nothing_happens_during_a_pause(sim, players):
    play(sim, players[0], "poison bob\npause", 0.25)
    assert play(sim, players[0], "hit", 600) == "* The match is paused. Type resume to go on."
    assert "poison burns Bob for 2 (28 left)" in play(sim, players[0], "resume", 1)


def test_a_player_alone_has_the_ogre_and_the_match_ends_with_scores(sim):
    ann = sim.connect("ann")
    told = "".join(play(sim, ann, "hit", 2) for _ in range(48))
    assert "Ogre is down" in told and "Ogre bites ann" in told
    assert "Time! Scores: ann" in told
    assert "Fight!" in play(sim, ann, "look", 10)


def test_a_player_who_leaves_takes_no_more_damage(sim, players):
    play(sim, players[0], "poison bob", 0.25)
    players[1].close()
    assert "burns" not in play(sim, players[0], "look", 5)


def test_a_wait_that_is_nearly_over_is_not_told_as_none(sim, players):
    play(sim, players[0], "hit bob", 1.48)
    assert "hit is ready in 0.1 s" in play(sim, players[0], "hit bob", 0.5)
    sim.advance(sim.rooms["r1"].match.remaining("end") - 0.3)
    assert "the match has 1 s left" in play(sim, players[0], "look", 0.3)
    assert "the match has not started" in play(sim, players[0], "look", 0.5)
