"""What a room learns of its members, and its dice."""

import random

import pytest

from jobserver import Room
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


def test_a_game_may_use_the_new_names_for_its_own_things():
    class Old(Room):
        on_name_changed = "a flag"

        def __init__(self, name):
            super().__init__(name)
            self.rng, self.call_room = range(3), {}

    with Sim(Old) as sim:
        ann = sim.connect("ann")
        ann.send("/name bob")
        assert (ann.read(), sim.rooms["r1"].rng) == (["* You are now bob."], range(3))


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
