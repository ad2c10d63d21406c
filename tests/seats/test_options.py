import pytest

from jobserver.testing import Sim
from tests.internals import offer_match
from tests.seats.stage import KINDS, Table


def matched(sim, line, **who):
    client = sim.connect(room="lobby", **who)
    client.send(line)
    sim.advance(1)
    return client


@pytest.mark.parametrize("kind", KINDS)
def test_only_players_with_equal_options_are_put_together(new_sim, kind):
    with new_sim(KINDS) as sim:
        asked = ["mode=ranked map=sea", "mode=casual", "", "map=sea mode=ranked", "mode=ranked", "", "mode=casual"]
        clients = [matched(sim, f"/match {kind} {options}") for options in asked]
        rooms = [client.room for client in clients]
        assert [rooms.index(room) for room in rooms] == [0, 1, 2, 0, 4, 2, 1]
        assert [client.view["mode"] for client in clients[:3]] == [
            {"map": "sea", "mode": "ranked"},
            {"mode": "casual"},
            {},
        ]
        assert sim.rooms[rooms[1].removeprefix("table:")].options_at_first == {"mode": "casual"}


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("/match mode=ranked", {"mode": "ranked"}),
        ("/match  Table  mode = ranked ", {"mode": "ranked"}),
        ("/match mode =ranked, size= 4", {"mode": "ranked", "size": "4"}),
        ("/match table mode＝ｒａｎｋｅｄ", {"mode": "ranked"}),
        ("/match table 모드=랭크", {"모드": "랭크"}),
        (
            '/match table title="two words" note=“a=b” none="" pair=1,2',
            {"title": "two words", "note": "a=b", "none": "", "pair": "1,2"},
        ),
    ],
)
def test_options_are_read_as_people_type_them(line, options):
    with Sim(KINDS) as sim:
        assert matched(sim, line).view["mode"] == options


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("ranked", "can't take 'ranked'"),
        ("mode=", "can't take 'mode='"),
        ("mode= size=4", "can't take 'mode= size=4'"),
        ("mode=a mode=b", "give each option once"),
        ("m!=a", "an option's name is up to 32 letters"),
        ("mode=" + "x" * 65, "the option mode must be a string of up to 64 characters"),
        (" ".join(f"o{number}=1" for number in range(9)), "up to 8 options"),
    ],
)
def test_bad_options_are_refused_with_the_cause(options, cause):
    with Sim(KINDS) as sim:
        (line,) = matched(sim, f"/match table {options}").read()
        assert line.startswith("! bad_arguments: ") and cause in line
        assert list(sim.rooms) == ["lobby"]


def test_a_game_refuses_options_in_on_admit():
    class Picky(Table):
        def on_admit(self, session):
            return None if self.options == {"mode": "ranked"} else "the only mode is ranked"

    with Sim(Picky) as sim:
        assert matched(sim, "/match mode=silly").read() == ["! refused: the only mode is ranked"]
        assert list(sim.rooms) == ["lobby"]


def test_a_saved_room_keeps_its_options(new_sim):
    with new_sim(KINDS) as sim:
        room = matched(sim, "/match hall mode=ranked", user_id="ann").room
        sim.restart()
        ann = sim.connect(user_id="ann")
        others = matched(sim, "/match hall"), matched(sim, "/match hall mode=ranked")
        assert (ann.view["mode"], sim.rooms[room].options_at_first) == ({"mode": "ranked"},) * 2
        assert [client.room == room for client in others] == [False, True]


def test_an_offer_that_is_left_over_seats_nobody_in_a_room_with_other_options():
    with Sim(KINDS) as sim:
        room = matched(sim, "/match table mode=ranked").room
        offer_match(sim, *room.split(":"))
        assert matched(sim, "/match table").view["mode"] == {}
