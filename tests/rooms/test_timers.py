"""Dates and failing jobs on a room's timer."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from jobserver import Room
from jobserver.testing import Sim
from tests.internals import clock_of, set_limits
from tests.support import serving, until

START = datetime(2026, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)


class Village(Room):
    def __init__(self, name):
        super().__init__(name)
        self.opened, self.seen = self.timer.utcnow, []
        self.timer.cron("0 5 * * *", self.note, tz="Asia/Seoul")

    def note(self):
        self.seen.append(self.timer.utcnow)

    def on_message(self, session, text):
        self.note()


@pytest.mark.parametrize("interval", [0.05, 7])
def test_each_job_sees_its_own_date_from_the_first_line_of_init(interval):
    with Sim(Village, flush_interval=interval, start=START) as sim:
        sim.advance(HOUR)
        ann, room = sim.connect(), sim.rooms["r1"]
        sim.advance(HOUR)
        ann.send("hello")
        sim.advance(48 * HOUR)
        assert (room.opened, room.timer.utcnow) == (START + HOUR, START + 50 * HOUR)
        assert room.seen == [START + n * HOUR for n in (2, 20, 44)]


def test_a_sim_starts_in_the_year_2000_and_refuses_a_naive_start():
    with Sim(Village) as sim:
        sim.connect()
        assert sim.rooms["r1"].opened == datetime(2000, 1, 1, tzinfo=UTC)
    with pytest.raises(ValueError, match="start"):
        Sim(Village, start=datetime(2026, 1, 1))


def test_a_cron_runs_once_after_a_stall():
    with Sim(Village, start=START) as sim:
        sim.connect()
        clock_of(sim).jump(72 * HOUR)
        sim.advance(24 * HOUR)
        assert sim.rooms["r1"].seen == [START + 72 * HOUR, START + 92 * HOUR]


def test_a_resume_from_outside_a_job_does_not_turn_time_back_for_earlier_jobs():
    with Sim(Room, flush_interval=1) as sim:
        sim.connect()
        room, seen = sim.rooms["r1"], []
        match = room.timer.child()
        sim.advance(1.1)
        match.pause()
        room.push(lambda: seen.append(match.now))
        sim.advance(0.5)
        match.resume()
        sim.advance(1)
        assert seen == [1.1]


@pytest.fixture
def step_clock(monkeypatch):
    real = time.time
    return lambda span: monkeypatch.setattr(time, "time", lambda: real() + span.total_seconds())


async def test_an_idle_room_notices_a_step_forward(monkeypatch, step_clock):
    set_limits(monkeypatch, date_check_seconds=0.01)
    async with serving(Room) as net:
        ann, room = await net.connect(), net.server.rooms["r1"]
        when = room.timer.utcnow + HOUR
        room.timer.at(when, lambda: room.broadcast(str(room.timer.utcnow >= when)))
        step_clock(2 * HOUR)
        assert await ann.line() == "True"


async def test_a_room_runs_nothing_early_after_a_step_back_that_it_has_not_noticed_yet(step_clock):
    async with serving(Room) as net:
        await net.connect()
        timer, later = net.server.rooms["r1"].timer, []
        job = timer.at(timer.utcnow + timedelta(seconds=0.2), pytest.fail)
        step_clock(-HOUR)
        timer.after(0.25, later.append, 1)
        await until(lambda: later)
        assert 3500 < job.remaining <= 3600


@pytest.mark.parametrize("hook", ["on_admit", "on_join", "on_message", "on_packet", "on_leave", "on_flush", "on_close"])
def test_a_hook_with_a_yield_is_refused_when_the_class_is_defined(hook):
    with pytest.raises(TypeError, match=rf"Game\.{hook} has a yield.*script"):
        type("Game", (Room,), {hook: lambda self, *args: (yield 1)})


def patrol(*_):
    yield 1


@pytest.mark.parametrize("hook", ["on_admit", "on_join"])
def test_a_hook_that_returns_a_generator_is_an_error(hook):
    with Sim(type("Game", (Room,), {hook: lambda *_: patrol()})) as sim, pytest.raises(TypeError, match="script"):
        sim.connect()


async def test_work_from_outside_refuses_a_yield():
    with Sim(Room) as sim:
        sim.connect()
        room = sim.rooms["r1"]
        with pytest.raises(TypeError, match="script"):
            room.push(patrol)
        with pytest.raises(TypeError, match="script"):
            await room.call(patrol)
        room.push(lambda: patrol())
        with pytest.raises(TypeError, match="script"):
            sim.advance(1)


class Abort(BaseException):
    pass


class Aborting(Room):
    def __init__(self, name):
        super().__init__(name)
        if name == "broken":
            self.abort()

    def abort(self):
        raise Abort

    def on_message(self, session, text):
        self.timer.child(session.name).after(0, self.abort, key="poison")
        self.timer.after(0.001, session.send, "alive")
        self.abort()


async def test_a_room_outlives_any_error_and_the_log_names_the_key_and_the_timer(logs):
    async with serving(Aborting) as net:
        ann, room = await net.connect("ann"), net.server.rooms["r1"]
        ann.send("hit")
        assert [line.split(":")[0] for line in await ann.through("alive")] == ["! internal_error", "alive"]
        with pytest.raises(Abort):
            await room.call(room.abort)
        ann.send("/join broken")
        assert (await ann.line()).startswith("! internal_error")
    failures = [(entry["room"], entry.get("key"), entry.get("timer")) for entry in logs if "exc_info" in entry]
    assert failures == [("r1", None, None), ("r1", "poison", "ann"), ("broken", None, None)]


@pytest.mark.parametrize("ending", ["leave", "close", "shutdown"])
def test_timers_can_be_read_in_on_leave_and_on_close(ending):
    saved = []

    class Saving(Room):
        def on_join(self, session):
            self.timer.after(60, key="upgrade")
            self.timer.child("farm").after(30, print, key="harvest")

        def on_close(self, *_):
            saved.append((self.timer.remaining("upgrade"), self.timer.child("farm").remaining("harvest")))

        on_leave = on_close

    with Sim(Saving) as sim:
        ann = sim.connect()
        sim.advance(10)
        if ending != "shutdown":
            ann.close() if ending == "leave" else sim.rooms["r1"].close()
            sim.advance(1)
    assert saved == [(50, 20), (50, 20)]
