"""When views are computed, and who holds which."""

import gc
import weakref

import pytest

from jobserver import CallError, FrameLoop, Room, SavedRoom, action, private_view, shared_view
from jobserver.testing import Sim
from tests.views.stage import Board, Cards


class Counting(Board):
    computed = 0

    @shared_view
    def shown(self):
        self.computed += 1
        return [session.name for session in self.sessions if session.connected]


class Plain(Room):
    pass


def test_each_client_holds_the_shared_views_and_its_own_private_ones(new_sim):
    with new_sim({"cards": Cards}) as sim:
        ann, bob = (sim.connect(name, "cards:t", user_id=name) for name in ("ann", "bob"))
        assert ann.call("play", card=7) == 7
        assert (ann.view["hand"], bob.view["hand"]) == ([3], [3, 7])
        assert ann.view["scores"] == bob.view["scores"] == {"ann": 7}
        assert (list(ann.view), ann.room, ann.me.user_id, ann.me.name) == (
            ["scores", "clock", "hand"],
            "cards:t",
            "ann",
            "ann",
        )


def test_views_follow_those_who_come_go_and_drop(new_sim):
    with new_sim(Counting) as sim:
        ann, bob = sim.connect("ann"), sim.connect("bob")
        for change, expected in (
            (lambda: None, ["ann", "bob"]),
            (bob.disconnect, ["ann"]),
            (bob.reconnect, ["ann", "bob"]),
            (lambda: bob.send("/name rob"), ["ann", "rob"]),
            (bob.close, ["ann"]),
        ):
            change()
            sim.advance(0.25)
            assert ann.view["shown"] == expected
        assert bob.me.name == "rob"


def test_a_view_is_computed_once_in_a_flush_with_jobs_and_never_otherwise():
    class Idle(Counting):
        def on_join(self, session):
            self.timer.after(100, key="far")

    with Sim(Idle) as sim:
        clients = [sim.connect() for _ in range(5)]
        sim.advance(10)
        room = sim.rooms["r1"]
        assert room.computed == 1
        for client in clients:
            client.notify("add", number=1)
        sim.advance(10)
        assert room.computed == 2
        for client in clients:
            client.disconnect()
        room.push(list)
        sim.advance(10)
        assert room.computed == 2  # nobody is there to see it


def test_a_client_that_was_away_gets_the_present_and_the_events_that_it_missed(new_sim):
    with new_sim(Board) as sim:
        ann, bob = sim.connect("ann"), sim.connect("bob")
        sim.advance(1)
        bob.disconnect()
        for number in range(3):
            ann.call("do", code=f"room.value = {number}; room.emit('set', {number})")
        assert bob.view["shown"] is None
        bob.reconnect()
        sim.advance(0.25)
        assert (bob.view["shown"], bob.read_events()) == (2, [("lost", "bob"), ("set", 0), ("set", 1), ("set", 2)])


def test_a_move_replaces_the_view_even_with_nothing(new_sim):
    with new_sim({"board": Board, "plain": Plain}) as sim:
        ann = sim.connect("ann")
        ann.call("do", code="room.value = 1; me.data['secret'] = 's'; me.move('board:other')")
        sim.advance(0.5)
        assert (ann.room, ann.view) == ("board:other", {"shown": None, "own": "s"})
        ann.send("/join plain:p")
        sim.advance(0.5)
        assert (ann.room, ann.view) == ("plain:p", {})
        ann.send("/leave")
        sim.advance(0.5)
        assert ann.room == "lobby"


def test_a_login_that_takes_a_session_over_gets_its_views(new_sim):
    with new_sim({"cards": Cards}) as sim:
        sim.connect("ann", "cards:t", user_id="1").call("play", card=3)
        laptop = sim.connect("ann", user_id="1")
        sim.advance(0.25)
        assert (laptop.room, laptop.view["hand"], laptop.me.user_id) == ("cards:t", [7], "1")


def test_an_answer_that_the_replaced_connection_was_owed_settles_no_call_of_the_new_one():
    with Sim(Board) as sim:
        sim.connect(user_id="1").notify("add", number=1)
        assert sim.connect(user_id="1").call("add", number=2) == 2


def test_a_frame_loop_that_has_stopped_is_let_go():
    with Sim(Board) as sim:
        ann = sim.connect()
        FrameLoop(timer := sim.rooms["r1"].timer, 4)
        (frames := FrameLoop(timer, 4)).stop()
        frames = weakref.ref(frames)
        ann.call("add", number=1)
        gc.collect()
        assert frames() is None


def test_views_are_right_after_a_restart(new_sim):
    with new_sim({"cards": Cards}) as sim:
        sim.connect("ann", "cards:t", user_id="1").call("play", card=3)
        sim.restart(down=10)
        ann = sim.connect("ann", user_id="1")
        sim.advance(0.25)
        assert (ann.view["hand"], ann.view["scores"], ann.view["clock"].remaining) == ([7], {"1": 3}, 19.5)


def test_a_job_that_is_undone_shows_in_no_view_and_no_event(new_sim):
    with new_sim({"cards": Cards}) as sim:
        ann = sim.connect("ann", "cards:t", user_id="1")
        with pytest.raises(CallError, match="not_yours: You don't hold that card"):
            ann.call("play", card=9)
        assert (ann.view["scores"], ann.read_events()) == ({}, [])


def test_views_follow_a_call_a_push_and_what_on_flush_leads_to():
    class Strict(Counting):
        def put(self, value):
            self.value = value

        @shared_view
        def put_there(self):
            return self.value

        def on_flush(self):
            if self.value == "kick":
                self.value = None
                self.sessions[-1].kick()

        def on_leave(self, session, reason):
            self.value = "left"

    with Sim(Strict) as sim:
        ann, _ = sim.connect("ann"), sim.connect("bob")
        sim.call_room("r1", "put", "called")
        sim.advance(0.25)
        assert ann.view["put_there"] == "called"
        sim.rooms["r1"].push(sim.rooms["r1"].put, "kick")
        sim.advance(0.25)
        assert (ann.view["put_there"], ann.view["shown"]) == ("left", ["ann"])


def test_a_view_that_raises_is_none_until_it_works_again():
    class Dividing(Board):
        value = 2

        @shared_view
        def half(self):
            return 1 / self.value

    with Sim(Dividing) as sim:
        ann = sim.connect()
        with pytest.raises(ZeroDivisionError):
            ann.call("do", code="room.value = 0")
        assert (ann.view["half"], ann.view["shown"]) == (None, 0)
        ann.call("do", code="room.value = 4")
        assert ann.view["half"] == 0.25


def test_sim_raises_if_a_view_changes_a_saved_state():
    class Careless(SavedRoom):
        @private_view
        def hand(self, session):
            return self.state.setdefault(session.name, [])

    with Sim(Careless) as sim, pytest.raises(RuntimeError, match="a view has changed the room's state"):
        sim.connect("ann", "careless:c")
        sim.advance(0.25)


def test_a_view_or_an_action_is_a_method_that_no_attribute_may_hide():
    room = Board("b")
    room.value = 5
    assert room.shown() == 5
    for name, title in (("shown", "a shared view"), ("own", "a private view"), ("add", "an action")):
        with pytest.raises(AttributeError, match=f"Board.{name} is {title}, so give this attribute another name"):
            setattr(room, name, {})


def test_call_room_and_post_reach_neither_actions_nor_views():
    with Sim({"cards": Cards}) as sim:
        for method, args in (("scores", ()), ("hand", (None,)), ("play", (None, 3))):
            with pytest.raises(CallError, match="no public method"):
                sim.call_room("cards:t", method, *args)
            with pytest.raises((AttributeError, CallError), match=method):
                sim.post("cards:t", method, *args)


async def asynchronous(self, session):
    pass


@pytest.mark.parametrize(
    ("name", "mark", "function", "complaint"),
    [
        ("join", action, lambda self, session: None, "/join is the server's command"),
        ("View", action, lambda self, session: None, "/View is the server's command"),
        ("system", action, lambda self, session: None, "/system is the server's command"),
        ("timer", shared_view, lambda self: None, "every room has a timer"),
        ("on_join", action, lambda self, session: None, "every room has a on_join"),
        ("x", action, lambda self: None, r"begin it as in def <lambda>\(self, session\)"),
        ("x", private_view, lambda self: None, r"a private view, so begin it as in"),
        ("x", shared_view, lambda self, session: None, r"a shared view, so begin it as in"),
        ("x", action, asynchronous, "must be a plain def"),
        ("x", shared_view, property(lambda self: None), "must be a plain method"),
    ],
)
def test_a_mistaken_mark_is_refused_as_the_class_is_defined(name, mark, function, complaint):
    with pytest.raises(TypeError, match=complaint):
        type("Game", (Room,), {name: mark(function)})


@pytest.mark.parametrize("name", ["shown", "own", "add"])
def test_an_override_that_has_lost_its_mark_is_refused(name):
    with pytest.raises(TypeError, match=f"Child.{name} overrides .* so mark it too"):
        type("Child", (Board,), {name: lambda self: None})


def test_a_subclass_can_replace_or_remove_a_view():
    class Child(Board):
        own = None

        @shared_view
        def shown(self):
            return [super().shown()]

    with Sim(Child) as sim:
        (ann := sim.connect()).call("add", number=1)
        assert ann.view == {"shown": [1]}


def test_no_action_can_take_the_name_of_a_command_in_the_help():
    with Sim(Plain) as sim:
        (ann := sim.connect()).send("/help")
        sim.advance(0.25)
        words = [word.strip("/,") for line in ann.read() for word in line.split() if word[0] == "/"]
    assert len(words) > 10
    for name in [*words, "login", "resume"]:
        with pytest.raises(TypeError, match="rename it"):
            type("Game", (Room,), {name: action(lambda self, session: None)})


@pytest.mark.parametrize("opened_at", [0, 0.013, 0.049])
def test_a_frame_at_the_rooms_rate_leaves_in_the_flush_that_it_ran_in(opened_at):
    class Framed(Board):
        flush_interval = 0.05

        def __init__(self, name):
            super().__init__(name)
            self.match = self.timer.child()
            FrameLoop(self.match, 20, self.update)
            self.waits = []

        def update(self, dt):
            self.waits.append(round(sim.now - opened_at - self.timer.now, 5))

    with Sim(Framed) as sim:
        sim.advance(opened_at)
        ann = sim.connect()
        sim.advance(1.02)
        ann.send("/do room.match.pause(); timer.after(0.317, room.match.resume)")
        sim.advance(2)
        waits = sim.rooms["r1"].waits
    assert len(waits) > 50 and sum(map(bool, waits)) <= 1  # the one that a resume brings on may wait
