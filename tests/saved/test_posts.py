import asyncio

import pytest

from jobserver import CallError
from jobserver.games import Chat
from jobserver.testing import Sim
from tests.internals import stored
from tests.saved.kit import DAY, Stage, stage


def noted(sim, room):
    return [what for what, *_ in sim.call_room(room, "notes", create=False)]


@pytest.mark.parametrize("receiver", ["new", "awake", "asleep"])
def test_posts_run_once_each_in_their_senders_order_within_a_second(new_sim, receiver):
    kinds, events = stage(while_asleep="catch_up")
    with new_sim(kinds) as sim:
        if receiver != "new":
            sim.call_room("s:2", "run", "room.close()" if receiver == "asleep" else "")
        sim.call_room("s:1", "run", "for n in range(1200): room.post('s:2', 'event', n)")
        sim.advance(1)
        assert [event for event in events if isinstance(event, int)] == list(range(1200))
        assert ("s:2" in sim.rooms, stored(sim, "s:2")[1]) == (receiver == "awake", 0)
        sim.restart(down=10)
        assert len([event for event in events if isinstance(event, int)]) == 1200


def test_a_post_outlives_a_restart_and_its_senders_delete(new_sim):
    with new_sim({"s": Stage}) as sim:
        sim.call_room("s:1", "run", "gift = [1]; room.post('s:2', 'note', gift); gift.append(2); room.delete()")
        assert (stored(sim, "s:1"), stored(sim, "s:2")) == ((None, 0), (None, 1))
        sim.restart(down=DAY)
        assert noted(sim, "s:2") == [[1]]


def test_a_post_runs_after_the_receivers_overdue_jobs_and_before_the_call_that_woke_it():
    kinds, _ = stage(while_asleep="catch_up")
    with Sim(kinds) as sim:
        sim.call_room("s:2", "run", "timer.after(60, room.note, 'job'); room.close()")
        sim.advance(100)
        sim.call_room("s:1", "run", "room.post('s:2', 'note', 'post')")
        assert noted(sim, "s:2") == ["job", "post"]


def test_posts_that_each_close_their_receiver_all_arrive():
    with Sim({"s": Stage}) as sim:
        sim.call_room("s:1", "run", "for n in range(10): room.post('s:2', 'run', f'room.note({n}); room.close()')")
        sim.advance(1)
        assert (stored(sim, "s:2")[1], noted(sim, "s:2")) == (0, list(range(10)))


def test_posts_dont_wait_for_a_crowd_of_woken_rooms():
    kinds, events = stage(linger=lambda room: room.spawn(asyncio.sleep(0)))
    with Sim(kinds) as sim:
        sim.connect("ann", "s:awake")
        for n in range(700):
            sim.call_room(f"s:{n}", "run", "timer.after(10, room.linger); room.close()")
        sim.advance(11)
        sim.call_room("s:awake", "run", "room.post('s:asleep', 'event', 'behind jobs')")
        sim.advance(1)
        assert "behind jobs" in events
        sim.call_room("s:awake", "run", "for n in range(700): room.post(f's:a{n}', 'linger')")
        sim.call_room("s:awake", "run", "room.post('s:awake', 'event', 'behind posts')")
        sim.advance(1)
        assert "behind posts" in events and len(sim.rooms) <= 1 + 512 + 128


def test_a_room_that_once_failed_to_load_gets_its_posts_promptly():
    def on_load(room):
        if faults:
            raise faults.pop()

    faults = []
    kinds, events = stage(on_load=on_load)
    with Sim(kinds) as sim:
        sim.call_room("s:1", "run", "room.close()")
        faults += [KeyError] * 7
        while faults:
            with pytest.raises(CallError, match="unavailable"):
                sim.call_room("s:1", "notes")
        sim.call_room("s:1", "run", "room.post('s:1', 'event', 'prompt')")
        sim.advance(1)
        assert "prompt" in events


def test_a_post_that_overfills_its_receiver_waits_and_locks_nobody_out():
    with Sim({"s": Stage}) as sim:
        sim.call_room("s:2", "run", "room.note(bytes(700_000)); room.close()")
        sim.call_room("s:1", "run", "room.post('s:2', 'note', bytes(600_000))")
        with pytest.raises(ValueError, match="over --max-state") as caught:
            sim.advance(0.5)
        assert "post 1 is kept" in caught.value.__notes__[0]
        sim.call_room("s:2", "run", "room.notes().clear()")
        sim.advance(60)
        assert [len(what) for what in noted(sim, "s:2")] == [600_000]


def test_a_receiver_that_never_takes_its_post_is_tried_ever_more_rarely():
    kinds, events = stage(on_create=lambda room: room.delete() if room.name == "2" else None)
    with Sim(kinds) as sim:
        sim.call_room("s:1", "run", "room.post('s:2', 'notes')")
        sim.advance(60)
        assert (events.count("load"), stored(sim, "s:2")) == (1 + 6, (None, 1))


def test_rooms_that_post_to_and_fro_let_time_pass():
    kinds, events = stage(bounce=lambda room, other: room.post(f"s:{other}", "bounce", room.name))
    with Sim(kinds) as sim:
        sim.call_room("s:1", "bounce", "2")
        sim.advance(1)
        assert events.count("load") > 5


@pytest.mark.parametrize(
    ("members", "error", "message"),
    [({}, AttributeError, "no public method 'gift'"), ({"gift": Stage.notes}, TypeError, "gift can't take 1 argument")],
)
def test_a_post_that_new_code_cant_run_waits_with_those_behind_it(members, error, message):
    old, _ = stage(gift=Stage.note)
    with Sim(old) as sim:
        sim.call_room("s:2", "run", "room.close()")
        sim.call_room("s:1", "run", "room.post('s:2', 'gift', 1); room.post('s:2', 'note', 2)")
        with pytest.raises(error, match=message) as caught:
            sim.restart(rooms=stage(**members)[0])
        assert "is kept" in caught.value.__notes__[0]
        assert stored(sim, "s:2")[1] == 2
        sim.restart(rooms=old)
        assert noted(sim, "s:2") == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'2', 'note', 1", r"KIND:NAME of a saved kind \(s\)"),
        ("'chat:2', 'note', 1", "KIND:NAME of a saved kind"),
        ("'s:a b', 'note', 1", "up to 64 letters"),
        ("'s:2', 'nope', 1", "no public method 'nope'"),
        ("'s:2', 'note', 1, 2", "Stage.note can't take 2 arguments"),
        ("'s:2', 'on_load'", "no public method 'on_load'"),
        ("'s:2', room.note, 1", "method must be the method's name"),
        ("'s:2', 'note', room", r"args\[0\] is of the type Stage"),
        ("'s:2', 'note', bytes(2**20)", "the post is .* over --max-state"),
    ],
)
def test_a_post_that_could_never_arrive_is_refused_at_the_call(arguments, message):
    with Sim({"s": Stage, "chat": Chat}) as sim, pytest.raises(CallError, match=message):
        sim.call_room("s:1", "run", f"room.post({arguments})")


def test_a_room_that_has_gone_to_sleep_refuses_to_post_or_delete():
    with Sim({"s": Stage}) as sim:
        sim.call_room("s:1", "notes")
        room = sim.rooms["s:1"]
        sim.advance(31)
        for action in (lambda: room.post("s:2", "notes"), room.delete):
            with pytest.raises(RuntimeError, match="s:1 has closed"):
                action()
