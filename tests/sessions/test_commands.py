import unicodedata

import pytest

from jobserver.games import Arena, Chat
from jobserver.testing import Sim
from tests.internals import unread_writes


@pytest.fixture
def sim():
    with Sim({"chat": Chat, "arena": Arena}) as sim:
        yield sim


def answers(sim, client, text):
    client.send(text)
    sim.advance(2)
    return client.read()


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("/name 김철수", "* You are now 김철수."),
        ("/NAME\u3000हिन्दी_7-x", "* You are now हिन्दी_7-x."),
        ("/name ANN", "* You are now ANN."),
        ("/name " + "x" * 32, "* You are now"),
        *[
            (f"/name {name}", "! bad_name:")
            for name in ("", "x" * 33, "a b", "a<b", "a\u3164", "a\u200db", "\u0301a", "Guest-7", "ｇuest-７")
        ],
        *[(f"/name {name}", "! name_taken:") for name in ("RENÉ", unicodedata.normalize("NFD", "rené"), "ｒené")],
        ("/join 방1", "* You joined 방1."),
        ("/join R1", "* You joined r1."),
        ("/join OTHER", "* You joined Other."),
        ("/join Arena:pit", "* You joined pit."),
        ("/join chat:lobby", "* You joined lobby."),
        *[(f"/join {target}", "! bad_room:") for target in ("", "a b", "arena:other", "arena:r1", "golf:x", "a:b:c")],
        ("/leave", "* You joined lobby."),
        *[(line, "* You joined a match. A friend can come with /join match-") for line in ("/match", "/Match ARENA")],
        *[(f"/match {kind}", "! bad_room:") for kind in ("chat", "golf", "arena:pit")],
        ("  /Ping  word ", "* pong word"),
        ("/whoami", "* You are ann#1."),
        ("/who", "* 1 in r1: ann#1"),
        ("/rooms", "* 3 rooms: lobby (chat), r1 (chat), Other (chat)"),
        ("/encoding EUC_KR", "* Encoding is now euc-kr."),
        ("/encoding utf-16", "! bad_encoding:"),
        *[(f"/{word}", "! unknown_command:") for word in ("login a", "resume", "sysinfo", "dance")],
        ("x" * 4097, "! line_too_long:"),
    ],
)
def test_what_a_command_answers(sim, line, answer):
    ann, _ = sim.connect("ann"), sim.connect("rené", "Other")
    assert answers(sim, ann, line)[0].startswith(answer)


def test_lines_sent_together_take_effect_in_order(sim):
    ann = sim.connect("ann")
    assert answers(sim, ann, "a\n/whoami\n/name bob\nb\n/join r2\nc\n/quit\nnever") == [
        *("<ann> a", "* You are ann#1.", "* You are now bob.", "<bob> b"),
        *("* You joined r2.", "<bob> c", "* Bye."),
    ]


def test_a_new_encoding_applies_to_the_next_broadcast(sim):
    ann, bob = sim.connect("ann"), sim.connect("bob")
    sim.advance(1)
    answers(sim, bob, "한")
    ann.read(), answers(sim, ann, "/encoding cp949")
    assert answers(sim, bob, "글") == ["<bob> 글"]
    assert unread_writes(ann) == ["<bob> 글\r\n".encode("cp949")]


def test_ping_does_not_wait_for_a_flush(sim):
    ann = sim.connect("ann")
    ann.send("chat\n/ping")
    assert ann.read() == ["* pong"]


def test_a_name_is_free_again_after_a_rename(sim):
    answers(sim, sim.connect("ann"), "/name bob")
    assert not sim.connect("ann").closed


def test_help_ends_with_the_rooms_own(sim):
    lines = answers(sim, sim.connect(), "/help")
    assert "/name" in lines[0] and "/timers" in lines[-1]


def test_listings_give_the_total_and_at_most_a_hundred_entries(sim):
    for n in range(120):
        sim.connect(), sim.connect(room=f"room{n}")
    who, rooms = answers(sim, sim.connect(), "/who\n/rooms")
    assert (who[:12], who.count("#"), who[-11:]) == ("* 121 in r1:", 100, "and 21 more")
    assert (rooms[:12], rooms.count("(chat)")) == ("* 122 rooms:", 100)
