"""What a room learns of its members, and its dice."""

import random

import pytest

from jobserver import Room, SavedRoom
from jobserver.testing import Sim


class Registry(Room):
    def on_message(self, session, text):
        self.broadcast(text, sender=session)

    def on_name_changed(self, session, old_name):
        self.broadcast(f"{old_name} -> {session.name}")


def test_a_rename_is_heard_between_the_lines_around_it_and_only_if_the_name_changed(new_sim):
    with new_sim(Registry) as sim:
        ann, bob = sim.connect("ann"), sim.connect("bob")
        ann.send("a\n/name 하늘\nb\n/name 하늘\n/name bob\n/name Sky\n/name SKY")
        sim.advance(3)
        assert bob.read() == ["<ann> a", "ann -> 하늘", "<하늘> b", "하늘 -> Sky", "Sky -> SKY"]


@pytest.mark.parametrize("name", ["id", "name", "user_id", "address", "connected"])
def test_who_a_member_is_cannot_be_assigned(name):
    with Sim(Room) as sim:
        sim.connect("ann")
        with pytest.raises(AttributeError, match=name):
            setattr(sim.rooms["r1"].sessions[0], name, "mine")


async def coroutine(self, *args):
    pass


@pytest.mark.parametrize("hook", [name for name in dir(SavedRoom) if name.startswith("on_")])
@pytest.mark.parametrize("value", ["a flag", None, coroutine])
def test_a_hook_that_could_not_run_is_refused_by_name(hook, value):
    with pytest.raises(TypeError, match=f"Bad.{hook} must be"):
        type("Bad", (SavedRoom,), {hook: value})


class Dice(Room):
    def __init__(self, name):
        super().__init__(name)
        self.first = self.rng.random()

    def roll(self):
        return self.first, self.rng.random()


def rolls(names, **options):
    with Sim(Dice, **options) as sim:
        return [sim.call_room(f"dice:{name}", "roll") for name in names]


def test_dice_follow_from_the_seed_the_rooms_name_and_how_often_it_has_opened():
    random.seed(1)
    a, b, a_again = rolls("aba")
    assert len({*a, *b, *a_again, *rolls("a", seed=1)[0]}) == 8
    assert rolls("baa", seed=0) == [b, a, a_again]


def test_a_room_made_by_hand_has_dice_too():
    assert Dice("a").roll() != Dice("a").roll()


def test_a_seed_of_the_wrong_type_is_refused():
    with pytest.raises(TypeError, match="seed must be an int"):
        Sim(Dice, seed=None)
