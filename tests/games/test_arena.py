import re

import pytest

from jobserver import CallError, User
from jobserver.games import Arena
from jobserver.testing import Sim


@pytest.fixture
def sim():
    with Sim({"arena": Arena}) as sim:
        yield sim


@pytest.fixture
def players(sim):
    players = sim.connect("ann"), sim.connect("Bob")
    sim.advance(5)
    assert [player.read()[-1] for player in players] == ["* Fight!"] * 2
    return players


def play(sim, client, line, seconds=0.25):
    client.send(line)
    sim.advance(seconds)
    return "\n".join(client.read())


def card(client, name):
    [found] = [fighter for fighter in client.view["fighters"] if fighter["name"] == name]
    return found


def health(client, name):
    return card(client, name)["health"]["value"]


def quick_match(sim, name):
    client = sim.connect(name, "lobby")
    client.send("/match")
    sim.advance(0.5)
    return client


def run_until(sim, client, seconds_left):
    sim.advance(client.view["time_left"].remaining - seconds_left)


# The fight


def test_nobody_fights_before_the_countdown_ends(sim):
    ann = sim.connect("ann")
    with pytest.raises(CallError, match="has not started"):
        ann.call("hit")
    assert (ann.view["status"], ann.view["time_left"].remaining) == ("Get ready", 4.75)
    assert not any(ann.view["buttons"].values())


def test_a_hit_has_a_cooldown_that_only_its_owner_sees(sim, players):
    ann, bob = players
    ann.call("hit", target="Bob")
    assert card(bob, "Bob")["health"] == {"value": 25, "max": 30}
    assert (ann.view["buttons"]["hit"].remaining, bob.view["buttons"]["hit"]) == (1.25, True)
    with pytest.raises(CallError, match=r"ready in 1\.2 s"):
        ann.call("hit")
    sim.advance(1)
    ann.call("hit", target="bob")
    assert health(bob, "Bob") == 20


@pytest.mark.parametrize("line", ["hit bob", "HIT Bob", "/hit bob", "/Hit ｂｏｂ"])
def test_a_line_hits_with_or_without_its_slash(sim, players, line):
    assert "* ann hits Bob for 5 (25 left)." in play(sim, players[0], line)
    assert play(sim, players[0], line) == "! too_soon: Not yet: hit is ready in 1.2 s."


@pytest.mark.parametrize("target", ["ann", "nobody", ""])
def test_a_miss_costs_no_cooldown(players, target):
    with pytest.raises(CallError, match="no_target"):
        players[0].call("hit", target=target)
    assert players[0].view["buttons"]["hit"] is True


def test_a_hit_puts_off_the_ogres_bite(sim, players):
    sim.advance(3)
    players[0].call("hit")
    assert card(players[0], "Ogre")["bites_in"].remaining == 3.75
    sim.advance(3.75)
    assert players[0].read()[-1] == "* Ogre bites ann for 12 (18 left)."


def test_rage_doubles_hits_and_is_refreshed_not_stacked(sim, players):
    play(sim, players[0], "rage", 4)
    assert "fades" not in play(sim, players[0], "rage", 4)
    told = play(sim, players[0], "hit", 4)
    assert "Ogre for 10" in told and told.count("fades") == 1


def test_two_players_poisons_both_run_their_course(sim, players):
    play(sim, players[1], "poison", 2)
    told = play(sim, players[0], "poison", 7)
    assert [told.count(f"{name}'s poison burns Ogre") for name in ("ann", "Bob")] == [5, 5]
    assert (health(players[0], "Ogre"), card(players[0], "Ogre")["poisoned"]) == (10, None)


def test_poison_does_not_outlive_its_victim(sim, players):
    for fighter in sim.rooms["r1"].players.values():
        fighter.health = 2
    told = play(sim, players[0], "poison bob", 9)
    assert told.count("poison burns Bob") == 1
    assert "Bob is down" in told and "Bob is back" in told


def test_a_wait_that_is_nearly_over_is_not_told_as_none(sim, players):
    play(sim, players[0], "hit bob", 1.48)
    assert "hit is ready in 0.1 s" in play(sim, players[0], "hit bob", 0.5)


# The match


@pytest.mark.parametrize("line", ["resume", "/unpause"])
def test_everyone_sees_a_pause_and_nothing_happens_in_it(sim, players, line):
    ann, bob = players
    watcher = sim.connect("cy", watch=True)
    play(sim, ann, "poison bob\npause")
    assert play(sim, ann, "hit", 600) == "! not_now: The match is paused; /unpause goes on."
    for each in (bob, watcher):
        assert (each.view["status"], each.view["time_left"].paused) == ("Paused by ann", True)
    assert [name for name, is_on in bob.view["buttons"].items() if is_on] == ["unpause"]
    assert "poison burns Bob for 2 (28 left)" in play(sim, bob, line, 1)


def test_a_match_ends_with_a_winner_and_a_rematch_starts_afresh(sim, players):
    ann, bob = players
    with pytest.raises(CallError, match="under way"):
        bob.call("rematch")
    sim.rooms["r1"].players[sim.rooms["r1"].sessions[0]].score = 50
    assert "Time! Scores: ann 50, Ogre " in play(sim, bob, "hit", 200)
    assert (bob.view["status"], bob.view["time_left"], bob.view["buttons"]["rematch"]) == ("ann wins!", None, True)
    bob.call("rematch")
    sim.advance(5)
    assert ann.view["status"] == "Fight!"
    assert [(each["health"]["value"], each["score"]) for each in ann.view["fighters"]] == [(30, 0)] * 3


def test_equal_scores_are_a_draw(sim, players):
    run_until(sim, players[0], 0.25)
    for fighter in sim.rooms["r1"].everyone():
        fighter.score, fighter.health = 1, 30
    sim.advance(1)
    assert players[0].view["status"] == "It is a draw!"


def test_a_player_alone_has_the_ogre_which_comes_back_stronger(sim):
    ann = sim.connect("ann")
    told = "".join(play(sim, ann, "hit", 1.5) for _ in range(64))
    assert "Ogre is back, with 40 health" in told and "Ogre bites ann" in told and "Time! Scores" in told


def test_no_line_puts_a_plural_after_one(sim, players):
    told = "\n".join(play(sim, players[0], line) for line in ["look", "hit", "look", "poison"] * 100)
    assert "has 1.0 s left" in told and re.findall(r"\b1 \w+s\b", told) == []


# Newcomers


@pytest.mark.parametrize(
    ("lines", "seconds_left", "is_seated"),
    [
        *[("", 31, True), ("", 30, False), ("", -1, False), ("rematch", -1, True)],
        *[("pause", 80, False), ("pause\nresume", 80, True), ("pause\nresume", 4, False)],
    ],
)
def test_quick_match_seats_a_player_only_in_a_match_worth_joining(sim, lines, seconds_left, is_seated):
    ann = quick_match(sim, "ann")
    sim.advance(5)
    run_until(sim, ann, seconds_left)
    play(sim, ann, lines)
    assert (quick_match(sim, "bob").room == ann.room) == is_seated


@pytest.mark.parametrize(
    ("seconds", "line", "state"),
    [
        (1, "", "starts in 3.8 s"),
        (10, "", "has 84.8 s left"),
        (10, "pause", "is paused, with 85.0 s left. Type /unpause"),
        (100, "", "is over. Ogre wins! Type /rematch"),
    ],
)
def test_a_newcomer_is_told_the_state_of_the_match(sim, seconds, line, state):
    ann = sim.connect("ann")
    sim.advance(seconds)
    play(sim, ann, line)
    told = play(sim, sim.connect("bob"), "")
    assert f"* The match {state}" in told and re.search(r"Ogre: 30 health, score \d+; ann: \d+ health", told)


def test_a_match_is_greeted_as_one_and_a_friend_can_type_its_invitation(sim):
    ann = quick_match(sim, "ann")
    [greeting] = [line for line in ann.read() if "match-" in line]
    assert greeting.startswith("* You joined a match. A friend can come with /join match-")
    bob = sim.connect("bob", "lobby")
    assert "* You are watching a match." in play(sim, bob, f"{greeting.partition(' with ')[2]} watch", 0.5)
    assert bob.room == ann.room


def test_it_is_listed_and_a_spectator_sees_the_fight_but_is_not_in_it(sim, players):
    assert sim.list_rooms("arena") == [{"name": "arena:r1", "players": 2, "listing": {"status": "fighting"}}]
    watcher = sim.connect("cy", watch=True)
    players[0].call("hit")
    assert [(each["name"], each["health"]["value"]) for each in watcher.view["fighters"]] == [
        ("Ogre", 25),
        ("ann", 30),
        ("Bob", 30),
    ]
    assert "* ann hits Ogre for 5 (25 left)." in watcher.read()


# Leaving


@pytest.mark.parametrize("way_out", ["/leave", "/join r1 watch"])
def test_a_player_who_comes_back_has_the_same_wounds_poison_and_cooldowns(sim, players, way_out):
    ann, bob = players
    ann.send("hit bob\npoison bob")
    play(sim, bob, f"poison\n{way_out}", 0.5)
    assert "burns Bob" not in play(sim, ann, "look", 3)
    play(sim, bob, "/join r1", 0.5)
    assert health(ann, "Bob") == 25 and bob.view["buttons"]["poison"].remaining > 7
    assert "poison burns Bob" in play(sim, ann, "look", 1)


def test_a_user_who_logs_in_anew_has_the_same_wounds(sim, players):
    cy = sim.connect(User("7", "cy"))
    sim.advance(5)
    players[0].call("hit", target="cy")
    play(sim, cy, "/quit")
    cy = sim.connect(User("7", "cy"))
    sim.advance(0.25)
    assert health(cy, "cy") == 25


def test_a_guest_who_connects_anew_waits_as_if_knocked_down(sim, players):
    play(sim, players[1], "/quit")
    bob = sim.connect("Bob")
    assert "! down: You are down for 5.0 s more." in play(sim, bob, "hit")
    sim.advance(5)
    assert health(bob, "Bob") == 30


def test_those_who_pass_through_leave_nothing_behind(sim, players):
    room = sim.rooms["r1"]
    players[0].call("pause")
    pending = room.timer.pending
    for _ in range(5):
        play(sim, sim.connect(), "/quit")
    assert (room.away, room.timer.pending) == ({}, pending)
    play(sim, players[1], "resume\n/quit", 100)
    assert (room.away, room.timer.pending) == ({}, 0)


# Names and chat


@pytest.mark.parametrize("name", ["Ogre", "OGRE", "Ｏｇｒｅ"])
@pytest.mark.parametrize("renames", [False, True], ids=["on joining", "in the match"])
def test_a_player_named_like_the_monster_is_told_apart_from_it(sim, name, renames):
    ann, other = sim.connect("ann"), sim.connect("bob" if renames else name)
    sim.advance(5)
    play(sim, other, f"/name {name}\ngrr", 0.5)
    shown = f"{name}#{other.me.id}"
    assert ann.view["target_choices"] == ["Ogre", shown] and ann.read()[-1] == f"<{shown}> grr"
    play(sim, ann, "hit ogre", 1.5)
    play(sim, ann, f"poison {shown}", 1)
    assert (health(ann, "Ogre"), health(ann, shown)) == (25, 28)


@pytest.mark.parametrize("line", ["/timers", "/after 1 hi", "/look here", "/", "／timers"])
def test_an_unknown_command_is_refused_and_not_said(sim, players, line):
    assert play(sim, players[0], line).startswith("! unknown_command: there is no /")
    assert players[1].read() == []


@pytest.mark.parametrize("line", ["hello", "hit me up later", "pause for a second?"])
def test_anything_else_is_chat(sim, players, line):
    assert play(sim, players[0], line) == f"<ann> {line}"


def test_help_names_every_command(sim, players):
    told = play(sim, players[0], "help\n/help")
    assert "Type hit" in told
    assert all(f"* /{name} " in told for name in ("hit [TARGET]", "poison", "rage", "unpause", "rematch", "look"))
