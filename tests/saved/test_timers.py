"""Saved jobs: what may be one, and how they catch up."""

import cProfile
from datetime import timedelta
from functools import partial
from importlib import resources
from zoneinfo import ZoneInfo

import pytest

from jobserver import CallError, FrameLoop
from jobserver.testing import Sim
from tests.internals import accept_any_zone, clock_of, set_limits, step_date
from tests.saved.kit import DAY, HOUR, START, Stage, errors_of, stage

MODES = pytest.mark.parametrize("mode", ["wake", "catch_up"])


@MODES
def test_overdue_jobs_run_in_order_each_at_its_own_time_before_the_call(new_sim, mode):
    kinds, _ = stage(while_asleep=mode)
    with new_sim(kinds, start=START) as sim:
        sim.call_room("s:1", "run", "timer.cron('0 5 * * *', room.note, 'day', tz='Asia/Seoul')")
        sim.call_room("s:1", "run", "timer.every(DAY, room.note, 'beat', first=HOUR, times=2)")
        sim.call_room("s:1", "run", "timer.after(4 * HOUR, room.run, 'timer.after(1, room.note, \"chained\")')")
        sim.restart(down=2 * DAY)
        times = [("beat", HOUR), ("chained", 4 * HOUR + 1), ("day", 20 * HOUR), ("beat", 25 * HOUR), ("day", 44 * HOUR)]
        assert sim.call_room("s:1", "notes") == [(what, time, time) for what, time in times]


@pytest.mark.parametrize(("mode", "wakes"), [("wake", 2), ("catch_up", 0), ("pause", 1)])
def test_what_wakes_a_room(mode, wakes):
    kinds, events = stage(while_asleep=mode)
    with Sim(kinds, start=START) as sim:
        sim.call_room("s:1", "run", "timer.after(100, room.note, 1); timer.after(200, key='cooldown')")
        sim.call_room("s:1", "run", "timer.at(START.replace(hour=1), room.note, 2); timer.at(START.replace(hour=2))")
        sim.call_room("s:1", "run", "held = timer.child('held'); held.after(1, room.note, 3); held.pause()")
        sim.advance(DAY)
        assert (events.count("load") - 1, dict(sim.rooms)) == (wakes, {})


def test_a_room_is_woken_within_a_flush_of_its_jobs_time():
    kinds, events = stage()
    with Sim(kinds) as sim:
        sim.call_room(
            "s:1", "run", "timer.child('fast').scale = 4; timer.child('fast').after(400.4, room.event, 'due')"
        )
        sim.advance(100)
        assert "due" not in events
        sim.advance(0.25)
        assert events[-3:] == ["load", "due", "close"]


@pytest.mark.parametrize("job", ["at(datetime.max.replace(tzinfo=UTC)", "after(1e300", "after(float('inf')"])
def test_a_job_at_the_end_of_time_lets_its_room_sleep(job):
    with Sim({"s": Stage}) as sim:
        sim.call_room("s:1", "run", f"timer.{job}, room.notes); room.close()")
        sim.restart(down=DAY)
        assert (dict(sim.rooms), sim.call_room("s:1", "read", "timer.pending")) == ({}, 1)


def test_a_paused_clock_stands_still_while_its_dates_go_on(new_sim):
    kinds, _ = stage(while_asleep="pause")
    with new_sim(kinds, start=START) as sim:
        sim.connect("ann", "s:1").send("timer.after(30, room.note, 'turn', key='turn')")
        sim.call_room("s:1", "run", "timer.cron('0 * * * *', room.note, 'hour', tz='UTC')")
        sim.advance(10)
        sim.restart(down=2.5 * HOUR)
        assert sim.call_room("s:1", "read", "timer.remaining('turn')") == 20
        sim.advance(21)
        assert sim.call_room("s:1", "notes") == [("hour", 10, HOUR), ("hour", 10, 2 * HOUR), ("turn", 30, 9030)]


@MODES
def test_keys_cooldowns_pause_and_scale_are_kept(new_sim, mode):
    kinds, _ = stage(while_asleep=mode)
    with new_sim(kinds) as sim:
        sim.call_room("s:1", "run", "timer.after(100, key=('dash', 7)); timer.child('a').child('b').after(100, key=1)")
        sim.call_room("s:1", "run", "timer.child('a').scale = 2; timer.child('c').after(100, key=1)")
        sim.advance(10)
        sim.call_room("s:1", "run", "timer.child('c').pause()")
        sim.restart(down=20)
        read = partial(sim.call_room, "s:1", "read")
        assert read("timer.remaining(('dash', 7)), timer.now") == (70, 30)
        assert read("timer.child('a').scale, timer.child('a').child('b').remaining(1)") == (2, 40)
        assert read("timer.child('c').paused, timer.child('c').remaining(1), timer.child('c').now") == (True, 90, 10)


def test_on_load_runs_at_the_saved_moment_and_may_repeat_a_schedule():
    def on_load(room):
        room.note("load")
        room.timer.every(40, room.note, "beat", key="beat")

    kinds, _ = stage(on_load=on_load, while_asleep="catch_up")
    with Sim(kinds, start=START) as sim:
        sim.call_room("s:1", "notes")
        sim.advance(10)
        sim.restart(down=80)
        assert sim.call_room("s:1", "notes") == [("load", 0, 0), ("load", 10, 10), ("beat", 40, 40), ("beat", 80, 80)]


def test_unnamed_children_are_not_saved_and_start_after_the_overdue_jobs():
    def init(room, name):
        Stage.__init__(room, name)
        room.timer.child("named").scale = 1  # which the save overrules
        room.timer.child("named").child().every(1, lambda: room.note("frame"))

    kinds, _ = stage(__init__=init, while_asleep="catch_up")
    with Sim(kinds, start=START) as sim:
        sim.call_room("s:1", "run", "timer.child('named').scale = 2; timer.child().after(5, lambda: room.note('x'))")
        sim.call_room("s:1", "run", "timer.after(50, room.note, 'saved')")
        sim.restart(down=100)
        sim.call_room("s:1", "notes")
        sim.advance(1)
        assert sim.call_room("s:1", "notes") == [("saved", 50, 50), ("frame", 100.5, 100.5), ("frame", 101, 101)]


def test_a_stall_counts_as_time_away():
    with Sim({"s": Stage}, start=START) as sim:
        ann = sim.connect("ann", "s:1")
        ann.send("timer.every(4, room.note, 'beat'); timer.child().every(1, me.send, 'frame')")
        sim.advance(0.25)
        ann.send("room.note('typed')")
        clock_of(sim).jump(10)
        sim.advance(0)
        assert sim.call_room("s:1", "notes") == [("typed", 0.25, 0.25), ("beat", 4, 4), ("beat", 8, 8)]
        assert ann.read() == []
        sim.advance(1)
        assert ann.read() == ["frame"]


def test_time_away_is_never_negative():
    with Sim({"s": Stage}, start=START) as sim:
        sim.call_room("s:1", "run", "timer.after(100, key=1); timer.cron('* * * * *', room.note, 1, tz='UTC')")
        sim.advance(70)
        sim.call_room("s:1", "notes")
        step_date(sim, -HOUR)
        sim.restart()
        assert sim.call_room("s:1", "read", "timer.remaining(1), timer.utcnow") == (30, START + timedelta(0, 70 - HOUR))
        sim.advance(HOUR)
        assert len(sim.call_room("s:1", "notes")) == 1


@pytest.mark.parametrize("mode", ["catch_up", "pause"])
def test_past_the_limit_of_runs_the_clock_jumps_and_the_log_says_so(monkeypatch, mode, logs):
    assert set_limits(monkeypatch, overdue_runs=5) == [100_000]
    kinds, _ = stage(while_asleep=mode)
    with Sim(kinds, start=START) as sim:
        sim.call_room("s:1", "run", "timer.cron('* * * * *', room.note, 1, tz='UTC')")
        sim.restart(down=HOUR + 1)
        assert [date for _, _, date in sim.call_room("s:1", "notes")] == [60, 120, 180, 240, 300, HOUR + 1]
    (entry,) = logs
    assert (entry["log_level"], entry["room"], HOUR - 360 < entry["seconds"] < HOUR - 240) == ("warning", "s:1", True)


def test_a_year_of_a_quick_repeat_is_cut_short():
    kinds, _ = stage(while_asleep="catch_up", count=lambda room: room.state.update(runs=room.state.get("runs", 0) + 1))
    with Sim(kinds) as sim:
        sim.call_room("s:1", "run", "timer.every(1, room.count)")
        sim.restart(down=365 * DAY)
        assert sim.call_room("s:1", "read", "room.state['runs']") == 100_001


def test_a_close_among_the_overdue_jobs_turns_nobody_away():
    kinds, _ = stage(while_asleep="catch_up")
    with Sim(kinds, start=START) as sim:
        sim.call_room("s:1", "run", "timer.every(60, room.close); timer.after(HOUR, room.note, 1)")
        sim.restart(down=DAY)
        assert sim.call_room("s:1", "notes") == [(1, HOUR, HOUR)]


def test_any_method_can_be_a_job_and_its_arguments_are_copied():
    def renamed(method):
        return lambda room, *args: method(room, *args)

    class Odd(Stage):
        def start(self):
            items = ["sword"]
            for method in (self.__private, self.decorated, self.static, self.broadcast):
                self.timer.every(10, method, items if method != self.broadcast else "hi", condition=self._early)
            items.append("late")

        def __private(self, items):
            self.note(items)

        def _early(self):
            return self.timer.now < 15

        @staticmethod
        def static(items): ...

        decorated = renamed(Stage.note)

    with Sim({"s": Odd}, start=START) as sim:
        sim.call_room("s:1", "start")
        sim.restart(down=60)
        assert sim.call_room("s:1", "read", "room.notes(), timer.pending") == ([(["sword"], 10, 10)] * 2, 0)


@pytest.mark.parametrize(
    "schedule",
    [
        lambda room, timer: timer.after(1, lambda: None),
        lambda room, timer: timer.at(START, partial(room.note, 1)),
        lambda room, timer: timer.push(print),
        lambda room, timer: timer.cron("* * * * *", room.sessions[0].send, "hi", tz="UTC"),
        lambda room, timer: timer.after(1, Stage("other").note, 1),
        lambda room, timer: timer.every(1, room.note, 1, condition=lambda: True),
        lambda room, timer: timer.after(1, room.note, room.sessions[0]),
        lambda room, timer: timer.after(1, key=room.sessions[0]),
        lambda room, timer: timer.script(wait for wait in [1]),
        lambda room, timer: FrameLoop(timer, 10, room.note),
    ],
)
def test_what_cant_be_saved_is_refused_at_the_call_and_allowed_on_an_unnamed_child(schedule):
    with Sim({"s": Stage}) as sim:
        sim.connect("ann", "s:1")
        room = sim.rooms["s:1"]
        for timer in (room.timer, room.timer.child("named")):
            with pytest.raises(TypeError, match=r"use an unnamed self\.timer\.child\(\)"):
                schedule(room, timer)
        assert room.timer.pending == 0
        schedule(room, room.timer.child().child("named"))
        assert room.timer.pending == 1
        room.timer.clear()


@pytest.mark.parametrize("code", ["timer.after(1, room.note, 1)", "room.post('s:2', 'notes')"])
def test_init_can_neither_schedule_a_saved_job_nor_post(code):
    kinds, _ = stage(__init__=lambda room, name: (Stage.__init__(room, name), room.run(code))[0])
    with Sim(kinds) as sim, pytest.raises(TypeError, match=r"__init__ runs at every load.*on_create"):
        sim.connect("ann", "s:1")


@pytest.mark.parametrize("code", ["timer.after(1, room.note)", "timer.every(1, room.notes, condition=room.note)"])
def test_arguments_that_dont_fit_are_refused_at_the_call_so_that_the_save_stays_loadable(code):
    with Sim({"s": Stage}) as sim:
        with pytest.raises(CallError, match=r"Stage\.note can't take 0 arguments"):
            sim.call_room("s:1", "run", code)
        sim.restart()
        assert sim.call_room("s:1", "read", "timer.pending") == 0


def test_a_child_that_doesnt_wake_its_room_catches_up_when_another_job_does():
    kinds, events = stage()
    with Sim(kinds, start=START) as sim:
        sim.call_room("s:1", "run", "timer.child('chores').wakes = False; timer.after(5 * HOUR, room.note, 'bell')")
        sim.call_room("s:1", "run", "timer.child('chores').child('below').every(2 * HOUR, room.note, 'chore')")
        sim.restart()
        sim.advance(DAY)
        assert events.count("load") == 2
        assert [what for what, *_ in sim.call_room("s:1", "notes")] == ["chore"] * 2 + ["bell"] + ["chore"] * 10
        assert sim.call_room("s:1", "read", "timer.wakes, timer.child('chores').wakes") == (True, False)
        with pytest.raises(CallError, match="wakes must be True or False, not 'no'"):
            sim.call_room("s:1", "run", "timer.child('chores').wakes = 'no'")


def zone_with_key(key):
    with resources.files("tzdata.zoneinfo").joinpath("Asia", "Seoul").open("rb") as file:
        return ZoneInfo.from_file(file, key)


@pytest.mark.parametrize("key", ["local", "/etc/localtime", "", None])
def test_a_zone_that_cant_be_found_by_its_key_locks_no_room(key):
    zone = zone_with_key(key)
    kinds, _ = stage(
        daily=lambda room: room.timer.cron("0 5 * * *", room.notes, tz=zone).active,
        keep=lambda room: room.state.update(date=START.astimezone(zone)),
    )
    with Sim(kinds, start=START) as sim:
        with pytest.raises(CallError, match="tz can't be found again by its key"):
            sim.call_room("s:1", "daily")
        sim.call_room("s:1", "keep")
        sim.restart()
        assert sim.call_room("s:1", "read", "room.state['date'].isoformat()") == "2030-01-01T09:00:00+09:00"


def test_a_stored_cron_whose_zone_is_unknown_can_be_replaced_in_a_migration(monkeypatch):
    def daily(room, old_version=None, zone="Asia/Seoul"):
        room.timer.cron("0 5 * * *", room.note, 1, tz=zone, key="day")

    with Sim(stage(start=lambda room: daily(room, zone=zone_with_key("local")), while_asleep="catch_up")[0]) as sim:
        with monkeypatch.context() as patch:
            accept_any_zone(patch)
            sim.call_room("s:1", "start")
        sim.restart(down=DAY)
        with pytest.raises(CallError, match="unavailable") as caught:
            sim.call_room("s:1", "notes")
        assert "a cron has the unknown zone 'local'" in f"{caught.value.__cause__}"
        sim.restart(rooms=stage(version=2, on_migrate=daily)[0])
        assert len(sim.call_room("s:1", "notes")) == 1


BARS = "{job.key: (job.remaining, job.duration) for job in timer.jobs()}"
WAITS = """
timer.after(100, key='after'); timer.every(50, room.note, 1, key='every')
timer.at(START.replace(minute=2), key='at'); timer.cron('@hourly', room.note, 2, tz='UTC', key='cron')
"""


def test_durations_survive_a_restart_and_a_failed_job(new_sim):
    kinds, _ = stage()
    with new_sim(kinds, start=START) as sim:
        sim.call_room("s:1", "run", WAITS)
        sim.restart(down=10)
        failing = "for job in timer.jobs(): job.reschedule(1)\ntimer.after(5, key='after'); raise CallError('no')"
        assert errors_of(sim.call_room, "s:1", "run", failing)
        bars = sim.call_room("s:1", "read", BARS)
        durations = {key: duration for key, (_, duration) in bars.items()}
        assert durations == {"after": 100, "every": 50, "at": 120, "cron": HOUR}


def test_a_wait_that_on_load_starts_does_not_include_the_time_asleep():
    old, _ = stage()
    new, _ = stage(on_load=lambda room: room.run("timer.after(100, key='a'); timer.at(START.replace(day=3), key='b')"))
    with Sim(old, start=START) as sim:
        sim.call_room("s:1", "notes")
        sim.restart(down=DAY, rooms=new)
        assert sim.call_room("s:1", "read", BARS) == {"a": (100, 100), "b": (DAY, DAY)}


def test_a_job_is_found_by_its_key_as_that_is_stored():
    with Sim(stage()[0]) as sim:
        sim.call_room("s:1", "run", "timer.after(9, key=('turn', 1))")
        sim.restart()
        assert sim.call_room("s:1", "read", "timer.job(('turn', 1)).duration, timer.job(object())") == (9, None)


def test_a_job_that_is_put_back_keeps_its_turn_in_a_tie():
    with Sim(stage()[0]) as sim:
        sim.call_room("s:1", "run", "for key in 'abc': timer.after(9, room.note, key, key=key)")
        assert errors_of(
            sim.call_room, "s:1", "run", "timer.cancel('b'); timer.after(1, key='a'); raise CallError('no')"
        )
        sim.advance(10)
        assert [what for what, *_ in sim.call_room("s:1", "notes")] == ["a", "b", "c"]


@pytest.mark.parametrize("code", ["timer.after(1, key='k')", "timer.cancel(0); raise CallError('no')"])
def test_a_job_does_not_pay_for_the_pending_jobs_that_it_leaves_alone(code):
    def calls_for_each_job(pending):
        with Sim(stage()[0]) as sim:
            sim.call_room("s:1", "run", f"for n in range({pending}): timer.after(DAY, key=n)")
            sim.call_room("s:1", "run", f"for _ in range(100): timer.child().after(1, room.run, {code!r})")
            with cProfile.Profile() as profile:
                while errors_of(sim.advance, 2):
                    pass
            return sum(entry.callcount for entry in profile.getstats()) / 100

    assert calls_for_each_job(1000) < calls_for_each_job(1) + 1000
