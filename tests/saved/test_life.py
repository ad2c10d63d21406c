"""Names, coming into memory, and leaving it."""

import asyncio
import gc
import unicodedata
import weakref
from datetime import date, timedelta
from functools import partial

import pytest

from jobserver import CallError, Room, SavedRoom
from jobserver.games import Chat
from jobserver.testing import Sim
from tests.internals import refusing_commits, saved, stored
from tests.saved.kit import DAY, START, Stage, stage
from tests.two_nodes import RemoteSim, loose_ends


def test_state_comes_back_as_the_types_that_it_was(new_sim):
    state = {"notes": [], 1: (2, {3}), (4,): [b"5", 2**70, date(2000, 1, 2), timedelta(1), START], "한글": None}
    with new_sim({"s": Stage}) as sim:
        sim.call_room("s:1", "run", f"import datetime; room.state = {state!r}")
        sim.restart()
        assert "s:1" not in sim.rooms
        assert repr(sim.call_room("s:1", "read", "room.state")) == repr(state)


def test_it_is_created_once_and_loaded_each_time_that_it_wakes(new_sim):
    kinds, events = stage()
    with new_sim(kinds) as sim:
        sim.call_room("s:1", "notes")
        sim.advance(29)
        sim.call_room("s:1", "notes")  # which starts the 30 s anew
        sim.advance(29)
        assert events == ["create", "load"]
        sim.advance(2)
        assert (events[2:], "s:1" in sim.rooms) == (["close"], False)
        sim.call_room("s:1", "notes", create=False)
        assert (events[3:], loose_ends(sim)) == (["load"], {})


def test_a_sleeping_room_is_not_in_memory():
    with Sim({"s": Stage}) as sim:
        sim.call_room("s:1", "run", "timer.after(DAY, room.note, 1)")
        room = weakref.ref(sim.rooms["s:1"])
        sim.advance(31)
        gc.collect()
        assert room() is None


def test_close_puts_it_to_sleep_with_what_its_hooks_did(new_sim):
    kinds, events = stage(on_close=lambda room: room.timer.after(10, room.note, "from on_close").active)
    with new_sim(kinds, start=START) as sim:
        ann = sim.connect("ann", "s:1")
        ann.send("room.close('night')")
        sim.advance(0.25)
        assert (ann.read(), events[-1]) == (["* Room 1 closed: night", "* You joined lobby."], "leave closed")
        assert "s:1" not in sim.rooms
        sim.advance(15)
        assert sim.call_room("s:1", "notes") == [("from on_close", 10, 10)]


def test_delete_removes_the_save_and_its_jobs(new_sim):
    kinds, events = stage()
    with new_sim(kinds) as sim:
        sim.call_room("s:1", "run", "timer.after(5, room.note, 1)")
        sim.call_room("s:1", "run", "room.delete()")
        sim.advance(10)
        assert (events, stored(sim, "s:1")) == (["create", "load", "close"], (None, 0))
        with pytest.raises(CallError, match="no_room"):
            sim.call_room("s:1", "notes", create=False)
        assert sim.call_room("s:1", "notes") == []


def test_a_delete_from_outside_counts_behind_a_close():
    with Sim({"s": Stage}) as sim:
        sim.call_room("s:1", "notes")
        sim.rooms["s:1"].close()
        sim.rooms["s:1"].delete()
        sim.advance(1)
        assert stored(sim, "s:1") == (None, 0)


def test_a_job_may_delete_its_room_while_that_is_asleep(new_sim):
    kinds, _ = stage(while_asleep="catch_up")
    with new_sim(kinds) as sim:
        sim.call_room("s:1", "run", "timer.after(DAY, room.delete)")
        sim.advance(2 * DAY)
        with pytest.raises(CallError, match="no_room"):
            sim.call_room("s:1", "notes", create=False)


def test_a_restart_runs_neither_on_leave_nor_on_close(new_sim):
    kinds, events = stage()
    with new_sim(kinds) as sim:
        ann, bob = sim.connect("ann", "s:1"), sim.connect("bob", "s:1")
        ann.send("room.state['move'] = 1; room.broadcast('moved')")
        sim.restart(down=5)
        assert (events, ann.closed, bob.closed, bob.read()) == (["create", "load"], True, True, ["moved"])
        assert sim.call_room("s:1", "read", "room.state['move'], len(room.sessions)") == (1, 0)
        assert sim.now == 5


def test_members_stay_in_the_save_for_five_minutes_from_the_restart():
    def members():
        sim.call_room("s:1", "notes")
        return [(member.name, member.data) for member in saved(sim, "s:1").members]

    with Sim({"s": Stage}) as sim:
        sim.connect("ann", "s:1", data={"gold": 1})
        sim.restart(down=DAY)
        sim.connect("bob", "s:1")  # who has her old id
        sim.advance(300)
        assert members() == [("ann", {"gold": 1}), ("bob", {})]
        sim.advance(1)
        assert members() == [("bob", {})]


def test_only_saved_rooms_outlive_a_restart():
    closed = []
    with Sim({"r": type("R", (Room,), {"on_close": lambda room: closed.append(room.name)})}) as sim:
        sim.connect("ann")
        sim.restart()
        assert (closed, dict(sim.rooms)) == (["r1"], {})
        ann = sim.connect("ann")
        ann.send("/whoami")
        assert ann.read() == ["* You are ann#1."]
        with pytest.raises(ValueError, match="down must be"):
            sim.restart(-1)
        assert not ann.closed


def test_a_room_that_nobody_got_into_is_not_saved_and_its_work_is_not_started(new_sim):
    kinds, _ = stage(on_admit=lambda room, session: "no", on_create=lambda room: room.spawn(asyncio.sleep(0)))
    with new_sim(kinds) as sim:
        assert sim.connect("ann", "s:1").read() == ["! refused: no"]
        with pytest.raises(CallError, match="no public method"):
            sim.call_room("s:1", "nothing")
        assert (stored(sim, "s:1"), loose_ends(sim), "s:1" in sim.rooms) == ((None, 0), {}, False)


def test_a_room_whose_on_create_fails_is_not_saved(new_sim):
    kinds, _ = stage(on_create=lambda room: 1 / 0)
    with new_sim(kinds) as sim:
        with pytest.raises(ZeroDivisionError):
            sim.call_room("s:1", "notes")
        assert stored(sim, "s:1") == (None, 0)


def test_a_kind_and_a_name_together_make_a_room(new_sim):
    with new_sim({"chat": Chat, "village": Stage, "guild": partial(Stage)}) as sim:
        for room in (
            "42",
            "village:42",
            "GUILD:42",
            "village:Ann",
            "village:ann",
            "village:lobby",
            "guild:" + "x" * 64,
        ):
            assert not sim.connect(None, room).closed
        assert sorted(sim.rooms) == [
            *("42", "guild:42", "guild:" + "x" * 64, "village:42", "village:Ann", "village:ann", "village:lobby")
        ]
        assert (sim.rooms["village:Ann"].name, type(sim.rooms["42"]), "village:ANN" in sim.rooms) == (
            "Ann",
            Chat,
            False,
        )


def test_a_name_is_the_same_however_its_hangul_is_composed(new_sim):
    with new_sim({"s": Stage}) as sim:
        sim.call_room("s:" + unicodedata.normalize("NFD", "하늘"), "note", 1)
        assert len(sim.call_room("s:하늘", "notes", create=False)) == 1


def test_a_join_finds_a_sleeping_room_and_makes_none(new_sim):
    with new_sim({"chat": Chat} | stage(on_admit=lambda room, session: None)[0]) as sim:
        sim.call_room("s:1", "run", "room.close()")
        ann = sim.connect("ann", "lobby")
        ann.send(f"/join s:2\n/join s:{'x' * 65}\n/join s:a b\n/join s:1\n/rooms\n/join 1")
        sim.advance(1)
        assert [line[:19] for line in ann.read() if "ann" not in line] == [
            *("! no_room: there is", "! bad_room: a saved", "! bad_room: a saved", "* You joined 1."),
            *("* 1 room: lobby (lo", "* You joined 1."),
        ]


def test_a_bare_name_is_a_saved_room_if_the_default_kind_is_saved(new_sim):
    kinds, _ = stage(open_on_join=True)
    with new_sim({"chat": kinds["s"]}) as sim:
        ann = sim.connect("ann", "lobby")
        ann.send("/join 7\n/rooms")
        sim.advance(1)
        assert ann.read()[-2:] == ["* You joined 7.", "* 2 rooms: lobby (lobby), 7 (chat)"]


def test_hooks_and_the_librarys_own_methods_cant_be_called():
    with Sim({"s": Stage}) as sim:
        for method in ("on_create", "on_load", "on_migrate", "on_post_failed", "delete", "post", "run_task"):
            with pytest.raises(CallError, match="no public method"):
                sim.call_room("s:1", method)
    with Sim({"r": type("R", (Room,), {"on_load": lambda room: "an ordinary room's own"})}) as sim:
        assert sim.call_room("r:1", "on_load") == "an ordinary room's own"


def test_mistakes_in_a_class_are_named():
    with pytest.raises(ValueError, match="lobby can't be saved"):
        Sim({"lobby": Stage})
    with pytest.raises(TypeError, match="Stage is saved, so give the class"):
        Sim({"s": lambda name: Stage(name)}).connect()
    with pytest.raises(ValueError, match=r"Stage\.while_asleep must be 'wake', 'catch_up' or 'pause', not 'catchup'"):
        stage(while_asleep="catchup")
    with pytest.raises(TypeError, match=r"Stage\.version must be a whole number"):
        stage(version="2")
    with pytest.raises(TypeError, match="on_load must be a plain def"):

        class Wrong(SavedRoom):
            async def on_load(self): ...


@pytest.mark.parametrize("ending", ["", "; room.close()"])
def test_a_room_whose_commit_fails_stops_and_its_last_save_stands(new_sim, ending):
    with new_sim({"s": Stage}) as sim:
        ann = sim.connect("ann", "s:1")
        ann.send("me.data['gold'] = 1")
        sim.advance(1)
        before = stored(sim, "s:1")
        ann.send(f"me.send('never'); me.data['gold'] = 2; room.post('s:2', 'note', 1){ending}")
        with refusing_commits(sim), pytest.raises(Exception, match="the disk is full"):
            sim.advance(1)
        assert [line[:32] for line in ann.read()] == ["! room_lost: your room could not", "* You joined lobby."]
        assert (stored(sim, "s:1"), stored(sim, "s:2"), loose_ends(sim)) == (before, (None, 0), {})
        assert sim.rooms["lobby"].sessions[0].data == {"gold": 1}


def test_a_room_that_has_stopped_is_still_woken_for_its_committed_jobs():
    kinds, events = stage()
    with Sim(kinds) as sim:
        sim.call_room("s:1", "run", "timer.after(100, room.event, 'due')")
        with refusing_commits(sim), pytest.raises(Exception, match="the disk is full"):
            sim.call_room("s:1", "note", 1)
        sim.advance(101)
        assert "due" in events


def test_a_clock_that_pauses_goes_on_from_where_its_room_stopped():
    with Sim(stage(while_asleep="pause", empty_timeout=DAY)[0]) as sim:
        sim.call_room("s:1", "run", "timer.after(30, room.note, 'turn', key='turn')")
        sim.advance(20)
        with refusing_commits(sim), pytest.raises(Exception, match="the disk is full"):
            sim.call_room("s:1", "note", 1)
        sim.restart(down=100)
        assert sim.call_room("s:1", "read", "room.notes(), timer.remaining('turn')") == ([], 10)


def test_a_member_who_cant_be_put_back_goes_on_with_its_data_as_committed():
    with RemoteSim({"s": Stage}) as sim:
        ann = sim.connect("ann", "s:1", data={"gold": 100})
        ann.send("room.state['vault'] = me.data.pop('gold')")
        sim.advance(1)
        sim.peers[0].close()
        sim.advance(14)
        assert ann.read() == []
        sim.advance(2)
        assert (ann.read()[0][:11], sim.rooms["lobby"].sessions[0].data) == ("! room_lost", {})


def test_what_is_changed_from_outside_a_job_is_saved_too():
    with Sim({"s": Stage}, start=START) as sim:
        sim.call_room("s:1", "notes")
        room, before = sim.rooms["s:1"], stored(sim, "s:1")
        room.timer.after(100, room.note, "outside")
        sim.advance(0.25)
        assert stored(sim, "s:1") != before


def test_a_turn_that_changes_nothing_commits_nothing():
    with Sim({"s": Stage}) as sim:
        ann = sim.connect("ann", "s:1")
        ann.send("timer.after(100, room.note, 1); timer.child().every(0.1, me.send, 'tick')")
        sim.advance(1)
        before = stored(sim, "s:1")
        sim.advance(5)
        assert (stored(sim, "s:1"), len(ann.read())) == (before, 60)


async def test_spawned_work_starts_after_the_commit_and_keeps_a_woken_room_until_it_is_back(new_sim):
    seen = []

    async def work():
        seen.append(stored(sim, "s:1"))
        return "back"

    kinds, _ = stage(send=lambda room: room.spawn(work(), lambda task: room.note(task.result())))
    with new_sim(kinds) as sim:
        sim.call_room("s:1", "run", "timer.after(100, room.send); room.close()")
        before = stored(sim, "s:1")
        sim.advance(101)
        assert "s:1" in sim.rooms
        await sim.settle()
        assert "s:1" not in sim.rooms
        assert len(seen) == 1 and seen != [before]
        assert sim.call_room("s:1", "notes")[0][0] == "back"


def test_a_woken_room_waits_30_seconds_for_its_work():
    kinds, _ = stage(send=lambda room: room.spawn(asyncio.sleep(0)), empty_timeout=1000)
    with Sim(kinds) as sim:
        sim.call_room("s:1", "run", "timer.after(100, room.send); room.close()")
        sim.advance(129)
        assert "s:1" in sim.rooms
        sim.advance(2)
        assert "s:1" not in sim.rooms


async def test_spawn_refuses_what_has_started_and_reports_what_fails():
    async def fail():
        raise KeyError("lost")

    with Sim({"s": Stage}) as sim:
        sim.call_room("s:1", "notes")
        room, task = sim.rooms["s:1"], asyncio.create_task(asyncio.sleep(0))
        with pytest.raises(TypeError, match="has started already"):
            room.spawn(task)
        await task
        room.spawn(fail())
        with pytest.raises(KeyError, match="lost"):
            await sim.settle()
