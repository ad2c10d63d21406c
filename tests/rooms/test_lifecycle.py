"""Joining, leaving, closing, and work that is spawned."""

import asyncio
import gc
import weakref

import pytest

from jobserver import Room
from jobserver.testing import Sim
from tests.internals import break_turns
from tests.two_nodes import loose_ends


class Stage(Room):
    """Runs each line as Python, and notes each hook."""

    max_sessions = 2

    def __init__(self, name, events):
        super().__init__(name)
        self.events = events

    def on_admit(self, session):
        self.events.append(f"{self.name} admit {session.name}")
        session.data["stamp"] = self.name
        return "members only" if self.name == "club" else None

    def on_join(self, session):
        self.events.append(f"{self.name} join {session.name}")

    def on_message(self, session, text):
        exec(text, {"room": self, "me": session})

    def on_leave(self, session, reason):
        self.events.append(f"{self.name} leave {session.name} {reason}")
        session.data["last"] = self.name

    def on_close(self):
        self.events.append(f"{self.name} close")


@pytest.fixture
def events():
    return []


@pytest.fixture
def sim(new_sim, events):
    with new_sim(lambda name: Stage(name, events)) as sim:
        yield sim


def do(sim, client, *lines):
    for line in lines:
        client.send(line)
    sim.advance(1)
    return client.read()


def test_a_join_gets_its_seat_then_leaves_then_enters(sim, events):
    ann = sim.connect("ann")
    events.clear()
    assert do(sim, ann, "/join r2") == ["* You joined r2."]
    assert events == ["r2 admit ann", "r1 leave ann moved", "r1 close", "r2 join ann"]
    assert list(sim.rooms) == ["r2"]


def test_a_refusal_changes_nothing(sim, events):
    ann = sim.connect("ann")
    sim.connect(room="full"), sim.connect(room="full")
    assert do(sim, ann, "/join club", "/join full") == [
        "! refused: members only",
        "! room_full: full is full at 2; try another room",
    ]
    assert do(sim, ann, "me.send(str(me.data))") == ["{'stamp': 'r1'}"]
    assert sorted(sim.rooms) == ["full", "r1"]


def test_a_refused_sim_client_is_told_and_closed(sim):
    sim.connect("ann")
    for client, code in ((sim.connect("ANN"), "name_taken"), (sim.connect("bob", "club"), "refused")):
        assert client.closed and client.read()[0].startswith(f"! {code}:")


@pytest.mark.parametrize(
    ("line", "reason", "told", "closed"),
    [
        ("/quit", "quit", ["* Bye."], True),
        ("me.kick('cheating'); me.kick('again'); me.send('late')", "kicked", ["! kicked: cheating"], True),
        ("room.close(); me.kick('cheating')", "kicked", ["! kicked: cheating"], True),
        ("room.close(); me.move('r2')", "closed", ["* Room r1 closed.", "* You joined r2."], False),
        ("me.move('r2')", "moved", ["* You joined r2."], False),
        ("room.close('over'); room.close('again')", "closed", ["* Room r1 closed: over", "* You joined lobby."], False),
    ],
)
def test_each_way_out_delivers_pending_output_and_runs_on_leave_once(sim, events, line, reason, told, closed):
    ann = sim.connect("ann")
    assert do(sim, ann, "room.broadcast('pending')", line) == ["pending", *told]
    assert ann.closed == closed
    assert [event for event in events if "r1 leave" in event] == [f"r1 leave ann {reason}"]


def test_a_dropped_client_leaves_behind_its_last_line(sim, events):
    ann, bob = sim.connect("ann"), sim.connect("bob")
    ann.send("room.broadcast('last words')")
    ann.close()
    assert do(sim, bob) == ["last words"]
    assert events[-1] == "r1 leave ann dropped"
    assert not sim.connect("ann").closed


def test_a_kick_and_a_close_from_outside_a_flush_work_too(sim):
    ann, bob = sim.connect("ann"), sim.connect("bob")
    room = sim.rooms["r1"]
    room.sessions[0].kick("bye")
    room.broadcast("news", skip=room.sessions[0])
    room.close()
    assert do(sim, ann) == ["! kicked: bye"]
    assert bob.read() == ["news", "* Room r1 closed.", "* You joined lobby."]


def test_sends_kicks_and_a_close_from_outside_take_effect_in_their_order(sim):
    ann, bob = sim.connect("ann"), sim.connect("bob")
    room = sim.rooms["r1"]
    first, second = room.sessions
    first.send("why"), first.kick("bye"), room.broadcast("3:1"), second.send("gg"), room.close(), second.send("late")
    assert do(sim, ann) == ["why", "! kicked: bye"]
    assert bob.read() == ["3:1", "gg", "* Room r1 closed.", "* You joined lobby."]


def test_a_fault_at_every_turn_holds_back_no_answer(sim, monkeypatch):
    ann = sim.connect("ann")
    break_turns(monkeypatch, sim.rooms["r1"], ZeroDivisionError())
    with pytest.raises(ZeroDivisionError):
        ann.send("/quit")
    assert ann.read() == ["* Bye."]
    monkeypatch.undo()


def test_players_sent_on_by_a_room_that_then_closes_arrive_there(sim):
    ann, _ = sim.connect("ann"), sim.connect("bob")
    do(sim, ann, "[s.move('match') for s in room.sessions]; room.close()")
    assert [session.name for session in sim.rooms["match"].sessions] == ["ann", "bob"]


def test_rooms_that_pass_a_session_back_and_forth_do_not_spin(new_sim):
    joins = []

    class Bouncer(Room):
        def on_join(self, session):
            joins.append(self.name)
            session.move("b" if self.name == "a" else "a")

    with new_sim(Bouncer) as sim:
        sim.connect(room="a")
        sim.advance(1)
    assert 4 < len(joins) < 20


def test_data_travels_and_the_old_room_loses_its_hold(sim):
    ann, _ = sim.connect("ann"), sim.connect("bob")
    old = sim.rooms["r1"].sessions[0]
    do(sim, ann, "me.data['bag'] = [(1, 'a')]", "/join r2")
    old.data["bag"].clear()
    old.send("ghost"), old.kick("ghost"), old.move("r1")
    assert do(sim, ann) == []
    (new,) = sim.rooms["r2"].sessions
    assert (new.id, new.data) == (old.id, {"stamp": "r2", "last": "r1", "bag": [(1, "a")]})


def test_data_that_is_not_plain_is_named_and_left_behind(sim):
    ann = sim.connect("ann")
    with pytest.raises(TypeError, match=r"session.data\['sword'\] was left behind"):
        do(sim, ann, "me.data.update(sword=object(), gold=3)", "/join r2")
    assert sim.rooms["r2"].sessions[0].data["gold"] == 3


def test_a_join_that_races_a_close_ends_in_one_live_room(sim, events):
    ann = sim.connect("ann")
    first = sim.rooms["r1"]
    ann.send("pass\n/quit")
    sim.connect("bob")
    assert sim.rooms["r1"] is not first
    assert events[2:] == ["r1 leave ann quit", "r1 close", "r1 admit bob", "r1 join bob"]


def test_a_timer_left_in_a_closed_room_never_fires_and_the_room_is_freed(sim):
    ann = sim.connect("ann")
    room = sim.rooms["r1"]
    room.timer.child().every(5, pytest.fail, room)
    ref = weakref.ref(room)
    del room
    do(sim, ann, "/join r2")
    gc.collect()
    assert ref() is None
    sim.advance(10)


def test_the_lobby_stays_has_no_limit_and_can_be_a_games_own(events):
    with Sim({"lobby": lambda name: Stage(name, events), "game": Room}) as sim:
        clients = [sim.connect(room="LOBBY") for _ in range(3)]
        assert len(sim.rooms["lobby"].sessions) == 3
        with pytest.raises(RuntimeError, match="lobby"):
            sim.rooms["lobby"].close()
        for client in clients:
            do(sim, client, "/join r1")
        assert {name: type(room) for name, room in sim.rooms.items()} == {"lobby": Stage, "r1": Room}


def test_a_jobs_error_is_raised_its_sender_is_told_and_the_flush_goes_on(sim):
    ann = sim.connect("ann")
    with pytest.raises(ZeroDivisionError):
        do(sim, ann, "1 / 0", "me.send('next')")
    assert [line.split(":")[0] for line in ann.read()] == ["! internal_error", "next"]


def test_an_async_hook_is_refused_when_the_class_is_defined():
    with pytest.raises(TypeError, match=r"Bad.on_join.*spawn"):

        class Bad(Room):
            async def on_join(self, session):
                pass


def test_a_room_that_skips_its_base_init_is_told_so(new_sim):
    class Forgetful(Room):
        def __init__(self, name):
            pass

    with new_sim(Forgetful) as sim, pytest.raises(TypeError, match=r"super\(\).__init__"):
        sim.connect()


async def test_spawned_work_comes_back_as_a_job_even_from_init(new_sim):
    class Loading(Room):
        def __init__(self, name):
            super().__init__(name)
            self.spawn(asyncio.sleep(0, "map"), then=lambda task: self.broadcast(task.result()))

    with new_sim(Loading) as sim:
        ann = sim.connect()
        await sim.settle()
        assert do(sim, ann) == ["map"]


async def test_spawned_work_outlives_its_room_without_its_then_and_its_error_is_reported(sim):
    async def save():
        await asyncio.sleep(0)
        raise OSError("disk full")

    ann = sim.connect("ann")
    sim.rooms["r1"].spawn(save(), then=pytest.fail)
    ann.close()
    with pytest.raises(OSError, match="disk full"):
        await sim.settle()


async def test_call_gives_the_result_or_the_error_and_raises_once_the_room_has_closed(sim):
    sim.connect("ann")
    room = sim.rooms["r1"]
    calls = asyncio.gather(*map(room.call, (lambda: room.name, lambda: 1 / 0, room.close, int)), return_exceptions=True)
    await asyncio.sleep(0)
    sim.advance(1)
    name, error, _, late = await calls
    assert (name, type(error), type(late)) == ("r1", ZeroDivisionError, RuntimeError)
    with pytest.raises(RuntimeError, match="closed"):
        await room.call(int)


async def test_a_call_that_raises_stop_iteration_still_returns(sim):
    sim.connect()
    call = asyncio.create_task(sim.rooms["r1"].call(next, iter(())))
    await asyncio.sleep(0)
    sim.advance(1)
    with pytest.raises(RuntimeError, match="StopIteration"):
        await call


def test_a_join_first_runs_the_timers_that_are_due_in_the_old_room(sim, events):
    ann = sim.connect("ann")
    do(sim, ann, "room.timer.after(1.1, me.kick, 'afk')")
    sim.advance(0.15)
    assert do(sim, ann, "/join r2") == ["! kicked: afk"]
    assert not [event for event in events if "r2" in event]


def test_on_leave_follows_a_kick_before_the_next_timer(sim, events):
    ann, _ = sim.connect("ann"), sim.connect("bob")
    do(sim, ann, "room.timer.after(0.5, me.kick); room.timer.after(0.5, room.events.append, 'timer')")
    assert events[-2:] == ["r1 leave ann kicked", "timer"]


def test_commands_behind_a_closing_line_are_answered(sim):
    assert "* You are ann#1." in do(sim, sim.connect("ann"), "room.close()\n/whoami")


def test_data_must_stay_a_dict(sim):
    with pytest.raises(TypeError, match="data must be a dict"):
        do(sim, sim.connect("ann"), "me.data = None")


def test_a_join_is_answered_if_the_room_closes_just_after_admitting_it(new_sim):
    class Closing(Room):
        def on_admit(self, session):
            if self.sessions:
                self.push(self.close)

    with new_sim(Closing) as sim:
        first, bob = sim.connect(room="r1"), sim.connect("bob", "lobby")
        assert do(sim, bob, "/join r1", "/ping")[-2:] == ["* You joined r1.", "* pong"]
        assert first.read()[:2] == ["* Room r1 closed.", "* You joined lobby."]
        bob.close()
        assert not sim.connect("bob").closed and not loose_ends(sim)


class BadLimit(Room):
    def on_join(self, session):
        self.max_sessions = "4"


class Cancelling(Room):
    def __init__(self, name):
        super().__init__(name)
        raise asyncio.CancelledError


@pytest.mark.parametrize(("target", "error"), [("r1", TypeError), ("cancelling:r2", asyncio.CancelledError)])
def test_a_join_that_the_room_fails_at_is_answered(new_sim, target, error):
    with new_sim({"badlimit": BadLimit, "cancelling": Cancelling}) as sim:
        sim.connect(room="r1")
        bob = sim.connect("bob", "lobby")
        with pytest.raises(error):
            bob.send(f"/join {target}\n/ping")
        assert [line.split(":")[0] for line in do(sim, bob)] == ["! internal_error", "* pong"]
        assert not loose_ends(sim)
