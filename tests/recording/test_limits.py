"""A replay does the work that the server did, in little memory, and refuses a file that asks for far more."""

import tracemalloc
from contextlib import contextmanager
from datetime import date

import msgpack
import pytest

from jobserver import FrameLoop, Room, SavedRoom
from jobserver.testing import replay
from jobserver.wire import fits_in_memory, pack, unpack
from tests.internals import resealed, set_limits
from tests.recording.studio import RecordedSim, contents, forge, lines
from tests.support import run

DAY = 86_400
YEAR = 365 * DAY
MIB = 1024 * 1024


class Talk(Room):
    def on_message(self, session, text):
        self.broadcast(text)


class Ticking(Talk):
    def on_join(self, session):
        self.timer.every(1, nothing)


class Farm(SavedRoom):
    while_asleep = "catch_up"

    def on_create(self):
        self.state["grain"] = 0
        self.timer.every(DAY / 2, self.grow, missed="burst")

    def grow(self):
        self.state["grain"] += 1
        return self.state["grain"]


def starting(jobs):
    return type("Started", (Talk,), {"on_join": lambda room, session: jobs(room.timer)})


def nothing(*_):
    pass


def joining(seat):
    name = f"p{seat}"
    return [
        [0.0, "admit", 1, seat, seat, name, {}, None, "", True, False],
        [0.0, "enter", 2, seat, name, {}, "", None, "", True],
    ]


@pytest.fixture(scope="module")
def heading(tmp_path_factory):
    with RecordedSim(Talk, tmp_path_factory.mktemp("talk")) as sim:
        sim.connect("ann")
    return contents(sim.file)[0]


@pytest.fixture
def after_a_join(tmp_path, heading):
    """Makes a file with these inputs, whose times are seconds."""

    def make(*inputs, **changes):
        turn = [[[seconds * 1e6, *entry] for seconds, *entry in inputs], []]
        return forge(tmp_path / "forged", [heading | changes, [joining(1), []], turn])

    return make


@pytest.fixture
def low_limits(monkeypatch):
    set_limits(monkeypatch, replay_unrecorded_jobs=100, replay_jobs_between_estimates=100)


@contextmanager
def memory_below(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()


# Time


def test_the_command_refuses_a_leap_of_95_years_over_a_repeat(after_a_join):
    result = run("replay", after_a_join((95 * YEAR, "flush")), "--room", "talk=tests.recording.test_limits:Ticking")
    assert result.returncode == 2
    assert "getting to 2995920000.000 s of the recording takes over 500,000 jobs" in result.stderr


@pytest.mark.parametrize(
    "jobs",
    [
        lambda timer: timer.every(1, nothing),
        lambda timer: FrameLoop(timer.child(), 30, nothing),
        lambda timer: timer.cron("* * * * *", nothing, tz="UTC"),
    ],
    ids=["repeat", "frames", "cron"],
)
@pytest.mark.parametrize(
    ("inputs", "changes", "until"),
    [
        ([(95 * YEAR, "line", 1, "hi")], {}, None),
        ([(95 * YEAR, "end", "")], {}, None),
        ([(95 * YEAR, "flush")], {}, 90 * YEAR),
        ([(95 * YEAR, "flush")], {"flush_interval": 1e300}, None),
        ([(0, "away", 0, 95e6 * YEAR), (95 * YEAR, "flush")], {}, None),
        ([(minutes * 60, "flush") for minutes in range(0, 1000, 2)], {}, None),
    ],
    ids=["a line", "the end", "until", "a long interval", "away", "many short leaps"],
)
def test_jobs_that_the_recorded_room_did_not_run_are_limited(low_limits, after_a_join, jobs, inputs, changes, until):
    with pytest.raises(ValueError, match="takes over 100 jobs that the recorded room didn't run"):
        replay(after_a_join(*inputs, **changes), starting(jobs), until, check=False)


@pytest.mark.parametrize(
    ("years", "interval", "complaint"),
    [(95, DAY, "over 20 years of a repeat's missed beats"), (2, 0.05, "over 1,000,000,000 missed beats")],
)
def test_a_burst_that_no_server_has_finished_is_refused(low_limits, after_a_join, years, interval, complaint):
    file = after_a_join((years * YEAR, "jump", years * YEAR * 1e6), (years * YEAR, "flush"))
    with pytest.raises(ValueError, match=complaint):
        replay(file, starting(lambda timer: timer.every(interval, nothing, missed="burst")))
    assert replay(file, starting(lambda timer: timer.every(interval, nothing))).room.timer.now == years * YEAR


def test_many_jobs_that_are_overdue_at_once_are_not_taken_for_a_burst(low_limits, after_a_join):
    ran, file = [], after_a_join((YEAR, "jump", YEAR * 1e6), (YEAR, "flush"))
    replay(file, starting(lambda timer: [timer.after(1, ran.append, number) for number in range(1000)]))
    assert ran == list(range(1000))


def test_timers_that_are_paused_for_the_first_time_are_not_taken_for_a_burst(low_limits, after_a_join):
    def pause_children(timer):
        for child in [timer.child() for _ in range(10)]:
            child.after(60)
            child.pause()

    game = starting(lambda timer: timer.every(0.01, pause_children, timer, times=90))
    assert replay(after_a_join((1, "flush")), game).room.timer.pending == 900


@pytest.mark.parametrize("flush_interval", [None, 3600])
def test_a_room_that_was_open_for_months_replays_whole(low_limits, tmp_path, flush_interval):
    cls = starting(lambda timer: (timer.every(DAY, nothing), timer.every(1, nothing, times=500)))
    cls.flush_interval = flush_interval
    with RecordedSim({"k": cls}, tmp_path) as sim:
        ann = sim.connect("ann")
        sim.advance(200 * DAY)
        ann.send("still here")
        sim.advance(DAY)
    assert lines(replay(sim.file, cls, until=1e300), "ann") == ["still here"]


def test_a_saved_room_that_slept_for_years_catches_up_whole_but_not_for_a_century(low_limits, tmp_path, monkeypatch):
    set_limits(monkeypatch, overdue_runs=500)
    with RecordedSim({"farm": Farm}, tmp_path) as sim:
        sim.call_room("farm:1", "grow")
        sim.restart(down=5 * YEAR + 1)
        sim.call_room("farm:1", "grow")
    assert replay(sim.files[-1], Farm).room.state["grain"] == 2 + 5 * 365 * 2
    heading, far = contents(sim.files[-1])[0], 95e6 * YEAR
    with pytest.raises(ValueError, match="over 20 years"):
        replay(forge(tmp_path / "far", [heading, [[[0.0, "away", heading["start"], far], [far, "flush"]], []]]), Farm)


def test_a_save_whose_repeat_never_lets_the_clock_move_is_refused(low_limits, tmp_path):
    with RecordedSim({"farm": Farm}, tmp_path) as sim:
        sim.call_room("farm:1", "grow")
        sim.restart(down=DAY)
        sim.call_room("farm:1", "grow")
    heading = contents(sim.files[-1])[0]
    save = resealed(heading["save"], lambda save: save.clock["jobs"][0].update(interval=1e-6, origin=0.0, due=0.0))
    file = forge(tmp_path / "forged", [heading | {"save": save}, [[[1e6, "flush"]], []]])
    with pytest.raises(ValueError, match="over 1,000,000,000 jobs in one flush"):
        replay(file, Farm)


# Memory


def test_one_very_busy_flush_replays_whole_in_a_few_times_its_size(tmp_path):
    with RecordedSim(Talk, tmp_path) as sim:
        sim.connect("ann")
        room = sim.rooms["r1"]
        for number in range(5000):
            room.broadcast(f"{number}")
        sim.advance(1)
    with memory_below(6 * sim.file.stat().st_size):
        replayed = replay(sim.file, Talk)
    assert lines(replayed, "ann") == [f"{number}" for number in range(5000)]


TINY = [[]] * 200_000  # a byte each in the file, and 64 in memory


@pytest.mark.parametrize(
    ("changes", "turn", "complaint"),
    [
        ({}, TINY, "a turn that --record never writes"),
        ({}, [TINY, []], "a turn that --record never writes"),
        ({}, [[], TINY], "a turn that --record never writes"),
        ({"saved_kinds": TINY}, [[], []], "a heading that --record never writes"),
        ({"save": bytes(12) + pack({"state": TINY})}, [[], []], "its save would take over 2 MiB"),
        ({}, [[[0.0, "work_returned", 0, TINY]], []], "one of its entries would take over 2 MiB"),
        ({}, [[], [["result", (TINY,)]]], "one of its entries would take over 2 MiB"),
        ({}, [[[0.0, "deliver", 1, pack({"args": TINY})]], []], "one of its posts would take over 2 MiB"),
        ({}, [[[0.0, "rename", 1, "n" * 200_000]], []], "a name that --record never writes"),
        ({}, [[[0.0, "help", 1, "\n" * 200_000]], []], "a turn that --record never writes"),
        ({}, [[[0.0, "line", 1, "\n" * 1_000_001]], []], "one of its messages has over 1,000,000 lines"),
    ],
)
def test_what_would_fill_the_memory_is_refused_unopened(tmp_path, monkeypatch, heading, changes, turn, complaint):
    set_limits(monkeypatch, replay_unpacked_bytes=2 * MIB)
    file = forge(tmp_path / "forged", [heading | changes, turn])
    with memory_below(8 * file.stat().st_size), pytest.raises(ValueError, match=complaint):
        replay(file, Talk)


def test_a_large_save_and_a_large_result_replay_whole(tmp_path):
    class Atlas(SavedRoom):
        def on_create(self):
            self.state["tiles"] = [{"at": (x, -x), "on": {x}, "day": date(2026, 1, 1)} for x in range(1000)]

        def look(self):
            return self.state["tiles"]

        def words(self):
            return "a\n" * 1_000_001

    with RecordedSim({"atlas": Atlas}, tmp_path) as sim:
        tiles = sim.call_room("atlas:1", "look")
        sim.restart(down=1)
        sim.call_room("atlas:1", "words")
    assert [replay(file, Atlas).room.state["tiles"] for file in sim.files] == [tiles, tiles]


@pytest.mark.parametrize(
    "item", [None, -20, 1.5, "ab", b"x" * 99, [], [1, 2], {}, {"a": 1}, (1, 2), set(), {*range(300, 306)}], ids=repr
)
def test_the_estimate_of_memory_is_near_what_unpacking_takes(item):
    data = pack([item] * 5000)
    tracemalloc.start()
    try:
        unpack(data)
        taken = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (fits_in_memory(data, taken // 2), fits_in_memory(data, taken * 3)) == (False, True)


def test_no_extension_hides_values_from_the_estimate():
    like_a_long_text = msgpack.Timestamp(0xDB7FFFFF)  # msgpack's own extension, whose content is no packed value
    assert not fits_in_memory(msgpack.packb([like_a_long_text, TINY]), 2 * MIB)


def test_many_broadcasts_to_many_members_are_not_held_in_memory(tmp_path, heading):
    turns = [[joining(seat), []] for seat in range(1, 1001)] + [[[[1.0, "line", 1, "hi"]] * 100, []]] * 30
    replayed = replay(forge(tmp_path / "forged", [heading, *turns]), Talk, check=False)
    with memory_below(MIB):
        assert (len(replayed.transcript), replayed.transcript[1001]) == (3_000_000, (1e-6, "p2", "hi"))


def test_a_transcript_that_stays_in_its_file_reads_as_the_list_does(tmp_path, monkeypatch):
    class Whisper(Room):
        def on_message(self, session, text):
            session.send("sent")
            self.broadcast(f"{text}\nover", skip=session)

    with RecordedSim(Whisper, tmp_path) as sim:
        ann, bob, cat = (sim.connect(name) for name in ("ann", "bob", "cat"))
        for act in (bob.close, lambda: sim.connect("dan"), cat.close, nothing):
            ann.send("hi")
            sim.advance(1)
            act()
    listed = replay(sim.file, Whisper).transcript
    assert [name for _, name, line in listed if line == "hi"] == ["bob", "cat", "cat", "cat", "dan", "dan"]
    set_limits(monkeypatch, replay_listed_entries=5)
    long = replay(sim.file, Whisper).transcript
    assert (type(listed), isinstance(long, list), len(long)) == (list, False, len(listed))
    assert long == listed and long != listed[::-1]
    assert list(zip(long, long, strict=True)) == list(zip(listed, listed, strict=True))
    for index in (0, -1, slice(3, 9, 2), slice(-3, None), slice(None, None, -3), slice(2, 5, -1)):
        assert long[index] == listed[index]
    assert (list(reversed(long)), long.index(listed[7], 2)) == (listed[::-1], 7)
