from unittest.mock import ANY

import pytest

from jobserver import CallError, Room
from jobserver.testing import Sim, replay
from tests.recording.studio import RecordedSim, lines
from tests.seats.stage import KINDS, Hall
from tests.support import run


@pytest.mark.parametrize("target", ["table:t", "hall:t"])
def test_a_room_is_listed_while_it_is_open_and_has_a_listing(new_sim, target):
    with new_sim(KINDS) as sim:
        ann = sim.connect("ann", target)
        sim.advance(1)
        assert sim.list_rooms() == []
        ann.call("do", code="room.listing = {'$mode': '랭크'}")
        sim.connect("wes", target, watch=True)
        assert sim.list_rooms() == [{"name": target, "players": 1, "listing": {"$mode": "랭크"}}]
        bob = sim.connect("bob", target)
        ann.call("do", code="room.listing['$mode'] = 2")
        assert sim.list_rooms(target[:-2].upper()) == [{"name": target, "players": 2, "listing": {"$mode": 2}}]
        ann.call("do", code="room.listing = None")
        assert sim.list_rooms() == []
        ann.call("do", code="room.listing = {}")
        assert len(sim.list_rooms()) == 1
        ann.close()
        bob.close()
        sim.advance(31)
        assert sim.list_rooms() == []


def test_a_long_list_is_whole_and_of_one_kind():
    class Shown(Room):
        listing = property(lambda self: {"name": self.name})

    with Sim({"a": Shown, "ab": Shown, "lobby": Shown}) as sim:
        for number in range(450):
            sim.connect(room=f"a:r{number}")
        ann = sim.connect(room="ab:x")
        assert [each["listing"]["name"] for each in sim.list_rooms("a")] == sorted(f"r{each}" for each in range(450))
        assert len(sim.list_rooms()) == 451
        ann.send("/rooms ab\n/rooms c\n/rooms a")
        heard = ann.read()
        assert heard[:2] == ['* ab:x, with 1 in it: {"name":"x"}', "! bad_room: the kinds of room here are: a, ab"]
        assert (len(heard), heard[-1]) == (103, "* There are more.")
        with pytest.raises(ValueError, match="no kind 'c'"):
            sim.list_rooms("c")


BAD = [("[1]", "must be a dict"), ("{'a': float('nan')}", "listing.*a"), ("{'a': 'x' * 3000}", "limit is 2,048")]


@pytest.mark.parametrize(("listing", "cause"), BAD)
def test_a_bad_listing_is_reported_once_and_hides_the_room(listing, cause):
    with Sim(KINDS) as sim:
        ann = sim.connect("ann", "table:t")
        ann.call("do", code="room.listing = {}")
        with pytest.raises((TypeError, ValueError), match=cause):
            ann.call("do", code=f"room.listing = {listing}")
        ann.call("do", code="")
        assert sim.list_rooms() == []


@pytest.mark.parametrize(("listing", "cause"), BAD)
def test_a_bad_listing_fails_a_saved_rooms_job(listing, cause):
    with Sim(KINDS) as sim:
        sim.call_room("hall:t", "run", "room.listing = {}")
        with pytest.raises(CallError, match=cause):
            sim.call_room("hall:t", "run", f"room.state['a'] = 1; room.listing = {listing}")
        assert (sim.rooms["hall:t"].state, sim.list_rooms()[0]["listing"]) == ({}, {})


@pytest.mark.parametrize("before", [None, {"tags": ["a"]}])
@pytest.mark.parametrize(
    "change", ["room.listing = {'new': 1}", "room.listing = None", "(room.listing or {'tags': []})['tags'].append(1)"]
)
def test_a_failed_job_leaves_the_listing_as_it_was(before, change):
    with Sim(KINDS) as sim:
        sim.call_room("hall:t", "run", f"room.listing = {before}" if before else "")
        with pytest.raises(CallError):
            sim.call_room("hall:t", "run", f"{change}; raise CallError('no')")
        assert sim.rooms["hall:t"].listing == before
        assert [each["listing"] for each in sim.list_rooms()] == ([before] if before else [])


@pytest.mark.parametrize("listing", [None, {"round": 2}])
def test_a_saved_listing_takes_the_place_of_the_first(listing):
    class Open(Hall):
        def __init__(self, name):
            super().__init__(name)
            self.listing = {"round": 0}

    with Sim({"hall": Open}) as sim:
        sim.call_room("hall:t", "run", f"room.listing = {listing}")
        sim.restart()
        assert sim.list_rooms() == []
        sim.connect("ann", "hall:t")
        assert [each["listing"] for each in sim.list_rooms()] == ([listing] if listing else [])


@pytest.mark.parametrize("kind", KINDS)
def test_options_a_listing_and_a_spectator_replay(tmp_path, kind):
    with RecordedSim(KINDS, tmp_path) as sim:
        ann = sim.connect("ann", "lobby")
        ann.send(f"/match {kind} mode=ranked")
        ann.call("do", code="room.listing = room.options")
        wes = sim.connect("wes", ann.room, watch=True)
        wes.send("boo")
        ann.call("do", code="room.broadcast(str(room.options_at_first))")
    replayed = replay(sim.file, KINDS)
    assert lines(replayed, "wes")[:2] == wes.read()[:2] == [ANY, "{'mode': 'ranked'}"]
    assert replayed.room.options == {"mode": "ranked"}
    printed = run("replay", sim.file, "--room", f"{kind}=tests.seats.stage:{kind.title()}").stdout
    assert "wes asks to watch" in printed
    assert 'the room is listed, with 1 in it: {"mode":"ranked"}' in printed
