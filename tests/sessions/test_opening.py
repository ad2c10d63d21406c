"""Who may open a room."""

from functools import partial

import pytest

from jobserver import Room
from jobserver.testing import Sim


class Hall(Room):
    def on_message(self, session, text):
        session.move(text)


class Private(Room):
    open_on_join = False
    empty_timeout = 60

    def __init__(self, name, banned="troll"):
        super().__init__(name)
        self.banned = banned

    def on_admit(self, session):
        return "not you" if session.name == self.banned else None

    def prepare(self):
        pass


@pytest.fixture(params=[Private, partial(Private, banned="troll")], ids=["class", "partial"])
def sim(new_sim, request):
    with new_sim({"private": request.param, "hall": Hall}) as sim:
        yield sim


def answer(sim, client, line):
    client.send(line)
    sim.advance(1)
    (only,) = client.read()
    return only


@pytest.mark.parametrize("line", ["/join 초대", "/join private:초대", "초대"])
def test_a_join_or_a_move_by_bare_name_does_not_open_it(sim, line):
    assert answer(sim, sim.connect(room="hall:h"), line).startswith("! no_room: no room named 초대 is open")
    assert list(sim.rooms) == ["h"]


@pytest.mark.parametrize("opener", ["call", "move", "connect"])
def test_once_it_is_open_it_can_be_joined_by_those_it_admits_and_is_not_listed(sim, opener):
    ann, bob, troll = (sim.connect(name, "hall:h") for name in ("ann", "bob", "troll"))
    if opener == "call":
        sim.call_room("private:x7", "prepare")
    elif opener == "move":
        assert answer(sim, bob, "private:x7") == "* You joined x7."
    else:
        sim.connect(room="x7")
    assert answer(sim, ann, "/join X7") == "* You joined x7."
    assert answer(sim, troll, "/join x7") == "! refused: not you"
    assert answer(sim, ann, "/rooms") == "* 2 rooms: lobby (lobby), h (hall)"


def test_a_factory_that_hides_the_option_is_an_error():
    with Sim(lambda name: Private(name)) as sim, pytest.raises(TypeError, match=r"Private sets open_on_join.*partial"):
        sim.connect()


@pytest.mark.parametrize(("option", "value"), [("open_on_join", False), ("quick_match", True)])
def test_an_option_of_the_class_that_is_set_on_an_instance_is_an_error(option, value):
    class Late(Room):
        def __init__(self, name):
            super().__init__(name)
            setattr(self, option, value)

    with Sim(Late) as sim:
        with pytest.raises(TypeError, match=f"Late sets {option} on self.*set it on the class"):
            sim.connect()
        assert not sim.rooms


@pytest.mark.parametrize("option", ["open_on_join", "quick_match"])
@pytest.mark.parametrize("value", [0, 1, None, "no"])
def test_an_option_of_the_class_that_is_no_bool_is_refused_by_name(option, value):
    with pytest.raises(TypeError, match=f"Bad.{option} must be True or False"):
        type("Bad", (Room,), {option: value})
