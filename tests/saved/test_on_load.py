"""What `on_load` schedules counts from the present."""

import pytest

from jobserver import SavedRoom
from jobserver.testing import Sim
from tests.internals import crash
from tests.saved.kit import DAY, HOUR, START, errors_of, stage


def deploy(before, on_load, *, down=200 * DAY, after=DAY, mode="catch_up"):
    """The notes of a room that slept through a deploy, as (what, hours from the start)."""
    old, _ = stage(while_asleep=mode, empty_timeout=10 * DAY)
    new, _ = stage(while_asleep=mode, empty_timeout=10 * DAY, on_load=lambda room: room.run(on_load))
    with Sim(old, start=START) as sim:
        sim.call_room("s:1", "run", before)
        sim.restart(down=down, rooms=new)
        sim.call_room("s:1", "notes")
        sim.advance(after)
        return [(what, date / HOUR) for what, _, date in sim.call_room("s:1", "notes")]


@pytest.mark.parametrize("mode", ["catch_up", "wake", "pause"])
@pytest.mark.parametrize(
    ("on_load", "hour"),
    [
        ("timer.cron('0 5 * * *', room.note, 1, tz='UTC', key='day')", 5),
        ("timer.cron('0 5 * * *', room.note, 1, tz='UTC')", 5),
        ("timer.child().cron('0 5 * * *', room.note, 1, tz='UTC')", 5),
        ("timer.every(DAY, room.note, 1, key='day', first=HOUR)", 1),
        ("timer.after(HOUR, room.note, 1)", 1),
        ("timer.child('new').scale = 2; timer.child('new').after(4 * HOUR, room.note, 1)", 2),
        ("timer.at(START, room.note, 1)", 0),
        ("room.push(room.run, 'timer.after(HOUR, room.note, 1)')", 1),
        ("room.push(room.push, room.run, 'timer.every(DAY, room.note, 1, first=HOUR)')", 1),
    ],
)
def test_a_new_job_doesnt_run_for_the_time_that_the_room_slept(on_load, hour, mode):
    assert deploy("", on_load, mode=mode) == [(1, 200 * 24 + hour)]


DAILY = "timer.cron('0 5 * * *', room.note, 'old', tz='UTC', key='day')"


@pytest.mark.parametrize(
    ("before", "on_load", "notes"),
    [
        (DAILY, DAILY.replace("5", "7").replace("old", "new"), [("old", 5), ("old", 29), ("new", 55)]),
        (DAILY, DAILY.replace("old", "new"), [("old", 5), ("old", 29), ("new", 53)]),
        (DAILY, "timer.clear(); timer.every(DAY, room.note, 'new', key='day')", [("old", 5), ("old", 29), ("new", 72)]),
        (DAILY, "timer.cancel('day')", []),
        (DAILY, "timer.pause()", []),
        (
            "timer.every(20 * HOUR, room.note, 'old', key='k')",
            "timer.every(10 * HOUR, room.note, 'new', key='k')",
            [("old", 20), ("old", 40), ("new", 58), ("new", 68)],
        ),
        (
            "timer.every(20 * HOUR, room.note, 'old', key='k')",
            "timer.jobs()[0].reschedule(HOUR)",
            [("old", 20), ("old", 40), ("old", 49), ("old", 69)],
        ),
        ("timer.every(20 * HOUR, room.note, 1)", "timer.scale = 2", [(1, 20), (1, 40), (1, 54), (1, 64)]),
        ("timer.every(20 * HOUR, room.note, 1); timer.pause()", "timer.resume()", [(1, 68)]),
        (
            "timer.after(HOUR, room.note, 'old', key='k')",
            "timer.after(HOUR + 1800, room.note, 'new', key='k')",
            [("old", 1), ("new", 49.5)],
        ),
        ("timer.after(60 * HOUR, room.note, 'old', key='k')", "timer.after(HOUR, room.note, 2, key='k')", [(2, 49)]),
        (*["timer.at(START.replace(hour=1), room.note, 1, key='k')"] * 2, [(1, 1)]),
    ],
)
def test_the_old_schedule_holds_up_to_the_present_and_the_new_one_from_there(before, on_load, notes):
    assert deploy(before, on_load, down=2 * DAY) == notes


@pytest.mark.parametrize("empty_timeout", [0, DAY])
@pytest.mark.parametrize("job", ["after(100.1 - timer.now", "at(START.replace(minute=2)"])
def test_a_deadline_that_each_load_states_again_is_one_job_even_while_it_fails(job, empty_timeout):
    def on_load(room):
        if not room.notes():
            room.run(f"timer.{job}, room.pay, key='end')")

    def pay(room):
        room.note("paid")
        room.event("try")
        assert room.events.count("try") > 5

    kinds, events = stage(on_load=on_load, pay=pay, empty_timeout=empty_timeout)
    with Sim(kinds, start=START) as sim:
        sim.call_room("s:1", "notes")
        sim.advance(7.3)
        assert errors_of(sim.restart, 130)
        assert errors_of(sim.advance, 50)
        assert events.count("try") == 5
        sim.advance(HOUR)
        assert (events.count("try"), len(sim.call_room("s:1", "notes"))) == (6, 1)


@pytest.mark.parametrize("pushed", [False, True])
@pytest.mark.parametrize("repeat", ["every(DAY, room.note, [1])", "cron('0 0 * * *', room.note, [1], tz='UTC')"])
def test_a_repeat_with_no_key_doesnt_multiply(repeat, pushed):
    def on_load(room):
        room.push(schedule, room) if pushed else schedule(room)

    def schedule(room):
        room.job = room.read(f"timer.{repeat}")
        room.read(f"timer.{repeat.replace('[1]', '[2]')}")

    with Sim(stage(on_load=on_load, while_asleep="catch_up")[0], start=START) as sim:
        for _ in range(6):
            sim.call_room("s:1", "notes")
            crash(sim, DAY / 2)
        assert [(what, time / DAY) for what, time, _ in sim.call_room("s:1", "notes")] == [
            ([what], day) for day in (1, 2, 3) for what in (1, 2)
        ]
        assert sim.call_room("s:1", "read", "timer.pending, room.job.active") == (2, True)


def test_what_init_pushes_runs_in_the_present():
    def init(room, name):
        SavedRoom.__init__(room, name)
        room.push(room.run, "timer.every(DAY, room.note, 1, key='day')")

    with Sim(stage()[0], start=START) as sim:
        sim.call_room("s:1", "notes")
        sim.restart(down=200 * DAY, rooms=stage(__init__=init)[0])
        assert sim.call_room("s:1", "read", "room.notes(), timer.remaining('day')") == ([], DAY)


def test_what_on_load_pushes_may_delete_the_room():
    with Sim(stage()[0], start=START) as sim:
        sim.call_room("s:1", "run", "timer.after(HOUR, room.event, 'due')")
        kinds, events = stage(on_load=lambda room: room.push(room.delete))
        sim.restart(down=DAY, rooms=kinds)
        sim.advance(1)
        assert (list(sim.saved_rooms("s")), events) == ([], ["close"])


def test_on_migrate_stays_at_the_saved_moment():
    new, _ = stage(version=2, on_migrate=lambda room, old: room.timer.every(DAY, room.note, 1).active)
    with Sim(stage()[0], start=START) as sim:
        sim.call_room("s:1", "notes")
        sim.restart(down=3 * DAY, rooms=new)
        assert len(sim.call_room("s:1", "notes")) == 3


def test_the_job_that_on_load_was_given_is_the_one_that_runs():
    def on_load(room):
        room.job = room.timer.after(10, room.note, 1, key="k")

    with Sim(stage()[0], start=START) as sim:
        sim.call_room("s:1", "notes")
        sim.restart(down=DAY, rooms=stage(on_load=on_load)[0])
        assert sim.call_room("s:1", "read", "room.job.remaining, room.job.cancel(), timer.pending") == (10, True, 0)
