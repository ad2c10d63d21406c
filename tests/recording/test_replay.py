"""A replayed room does what the recorded one did, or the replay says where it doesn't."""

import asyncio
import bdb
import contextlib
import math
import random
import time
from datetime import timedelta

import pytest
import village

from jobserver import CallError, FrameLoop, Room, SavedRoom
from jobserver.testing import Diverged, replay
from tests.internals import clock_of, refusing_commits, set_limits
from tests.recording.studio import RecordedSim, lines


class Duel(Room):
    def on_message(self, session, text):
        if wait := self.timer.remaining(session.id):
            session.send(f"Wait {wait} s.")
        else:
            self.timer.after(1.5, key=session.id)
            self.broadcast("swings\nhard", sender=session)
            self.timer.after(0.3, session.send_packet, 7, b"\1")


@pytest.fixture
def duel(tmp_path):
    with RecordedSim(Duel, tmp_path) as sim:
        ann, _ = sim.connect("ann"), sim.connect("하늘")
        for _ in range(3):
            sim.advance(1.01)
            ann.send("hit")
        sim.advance(1)
    return sim.file


def test_the_transcript_has_what_each_member_was_sent_at_the_time_of_its_job(duel):
    swing = [(name, line) for line in ("<ann> swings", "<ann> hard") for name in ("ann", "하늘")]
    assert replay(duel, Duel).transcript == [
        *((1.01, *each) for each in swing),
        (1.31, "ann", (7, b"\1")),
        (2.02, "ann", "Wait 0.49 s."),
        *((3.03, *each) for each in swing),
        (3.33, "ann", (7, b"\1")),
    ]


@pytest.mark.parametrize(("until", "left", "sent"), [(1, 0, 0), (1.01, 1.5, 4), (timedelta(seconds=1.4), 1.11, 5)])
def test_until_leaves_the_room_at_that_moment_even_within_a_flush(duel, until, left, sent):
    run = replay(duel, Duel, until)
    assert (run.room.timer.remaining(1), len(run.transcript)) == (left, sent)
    assert [session.name for session in run.room.sessions] == ["ann", "하늘"]


@pytest.mark.parametrize(("until", "error"), [(-1, ValueError), (math.nan, ValueError), ("3", TypeError)])
def test_a_bad_until_is_refused(duel, until, error):
    with pytest.raises(error, match="until"):
        replay(duel, Duel, until)


def test_rooms_are_given_as_for_a_sim_and_must_be_of_the_recorded_sort(duel):
    assert type(replay(duel, {"x": Room, "duel": Duel}).room) is Duel
    with pytest.raises(ValueError, match="test_replay:Duel, of the kind duel, and the kinds given are: x"):
        replay(duel, {"x": Duel})
    with pytest.raises(ValueError, match="which is not a SavedRoom"):
        replay(duel, village.Village)


def test_a_file_that_the_game_misses_is_not_taken_for_the_recording(duel, tmp_path):
    class Mapped(Duel):
        def __init__(self, name):
            super().__init__(name)
            (tmp_path / "map.json").read_text()

    with pytest.raises(ValueError, match=r"doesn't fit this code: FileNotFoundError: .*map\.json"):
        replay(duel, Mapped)


@pytest.mark.parametrize(
    ("change", "recorded", "replayed"),
    [
        (lambda room, session: session.send("other"), "to all: <ann> swings\\n<ann> hard", "to ann: other"),
        (lambda room, session: None, "to all: <ann> swings\\n<ann> hard", "(nothing)"),
        (
            lambda room, session: (Duel.on_message(room, session, ""), session.move("x")),
            "(nothing)",
            "ann is sent to x",
        ),
    ],
)
def test_other_code_diverges_at_its_first_other_output_unless_that_is_not_checked(duel, change, recorded, replayed):
    class Changed(Duel):
        def on_message(self, session, text):
            change(self, session)

    with pytest.raises(Diverged) as caught:
        replay(duel, Changed)
    assert str(caught.value).splitlines()[1:3] == [f"  recorded  {recorded}", f"  replayed  {replayed}"]
    assert replay(duel, Changed, check=False).room.timer.now == 4.03


@pytest.mark.parametrize("source", [time.time_ns, random.random])
def test_the_system_clock_and_the_global_random_are_caught_and_named(tmp_path, source):
    class Careless(Room):
        def on_message(self, session, text):
            session.send(f"{self.rng.random()} {self.timer.utcnow}" if text == "good" else f"bad {source()}")

    with RecordedSim(Careless, tmp_path, seed=4) as sim:
        ann = sim.connect("ann")
        for text in ("good", "bad", "bad"):
            sim.advance(1)
            ann.send(text)
        sim.advance(1)
    with pytest.raises(Diverged, match=r"system clock.*global random.*PYTHONHASHSEED") as caught:
        replay(sim.file, Careless)
    assert f"at 2.000 s\n  recorded  to ann: {ann.read()[1]}\n  replayed  to ann: bad " in str(caught.value)


def test_the_same_line_at_another_time_is_a_difference(tmp_path):
    class Fishing(Room):
        delay = 0.3

        def on_message(self, session, text):
            self.timer.after(self.delay, session.send, "a bite")

    with RecordedSim(Fishing, tmp_path) as sim:
        sim.connect("ann").send("cast")
        sim.advance(1)
    assert replay(sim.file, Fishing).transcript == [(0.3, "ann", "a bite")]
    Fishing.delay = 0.31  # within the same flush
    with pytest.raises(Diverged, match=r"recorded  at 0.300 s, to ann: a bite\n  replayed  at 0.310 s, to ann: a bite"):
        replay(sim.file, Fishing)


@pytest.mark.parametrize("recorded_delay", [None, 0.01])
@pytest.mark.parametrize("call", [("send", "hi"), ("send_packet", 7, b""), ("move", "r2"), ("kick",)])
def test_an_answer_that_comes_later_in_the_same_flush_is_a_difference(tmp_path, recorded_delay, call):
    class Slow(Room):
        delay = recorded_delay

        def on_message(self, session, text):
            answer, args = getattr(session, call[0]), call[1:]
            answer(*args) if self.delay is None else self.timer.after(self.delay, answer, *args)

    with RecordedSim(Slow, tmp_path) as sim:
        sim.connect("ann").send("now")
        sim.advance(1)
    replay(sim.files[0], Slow)
    Slow.delay = 0.05
    with pytest.raises(Diverged, match=r"recorded  at (another time|0.010 s), (.*)\n  replayed  at 0.050 s, \2"):
        replay(sim.files[0], Slow)


def test_a_difference_names_a_packets_first_other_byte_and_the_other_class(tmp_path):
    class Old(Room):
        payload = bytes(100)

        def on_join(self, session):
            session.send_packet(7, self.payload)

    with RecordedSim(Old, tmp_path) as sim:
        sim.connect("ann")
    with pytest.raises(
        Diverged, match=r"From byte 98, the payload was \[00 00\], and is \[2a\].\nIt was .*\.Old, .*:New"
    ):
        replay(sim.file, type("New", (Old,), {"payload": bytes(98) + b"*"}))


class Leaky(Room):
    poison_fails = False

    def on_join(self, session):
        self.timer.after(0.6, self.poison)

    def on_message(self, session, text):
        raise KeyError(text)

    def poison(self):
        if self.poison_fails:
            raise OSError("no\x1b[2Jdisk")


@pytest.fixture
def leaky(tmp_path):
    with RecordedSim(Leaky, tmp_path) as sim:
        ann = sim.connect("ann")
        sim.advance(1)
        ann.send("gold")
        with pytest.raises(KeyError):
            sim.advance(1)
    return sim.file


def test_an_error_that_was_recorded_comes_again_as_a_warning_and_may_be_mended(leaky):
    with pytest.warns(RuntimeWarning, match="at 1.000 s of the replay, a job fails: KeyError: 'gold'"):
        assert lines(replay(leaky, Leaky), "ann")[0].startswith("! internal_error")
    assert replay(leaky, type("Mended", (Leaky,), {"on_message": lambda *_: None}), check=False).transcript == []


def test_a_new_error_is_a_difference_though_no_line_shows_it(leaky, logs):
    with pytest.raises(Diverged, match=r"at 0.600 s\n.*nothing.*\n  replayed  a job fails: OSError: no\\x1b") as caught:
        replay(leaky, type("Worse", (Leaky,), {"poison_fails": True}))
    assert type(caught.value.__cause__) is OSError
    assert logs[0]["event"].startswith("at 0.600 s of the replay, a job fails:\nTraceback")
    assert logs[0]["event"].endswith("OSError: no\\x1b[2Jdisk")


@pytest.mark.parametrize("where", ["on_admit", "on_join", "on_message", "poison", "on_close"])
@pytest.mark.parametrize("quitting", [bdb.BdbQuit, pytest.exit.Exception])
def test_a_debuggers_quit_ends_the_replay(leaky, quitting, where):
    def stop(*_):
        raise quitting

    with pytest.raises(quitting):
        replay(leaky, type("Stopped", (Leaky,), {where: stop}), check=False)


# Whatever happens to a room


class Busy:
    empty_timeout = 2
    open_on_join = True

    def __init__(self, name):
        super().__init__(name)
        self.loose, self.seen = self.timer.child(), set()
        self.push(lambda: self.tell("opened"))
        FrameLoop(self.loose, 3, lambda dt: self.tell(f"frame {dt}"), lambda: self.push(self.tell, "drawn"))
        self.loose.every(1 / 3, lambda: self.loose.after(0, self.tell, "at once"))
        self.loose.cron("* * * * *", self.tell, "minute", tz="UTC")

    def tell(self, what):
        self.broadcast(f"{what} {self.rng.random()} {self.timer.now} {self.timer.utcnow} {[s.id for s in self.seen]}")
        return {what}

    def on_admit(self, session):
        return "not now" if self.rng.random() < 0.1 else None

    def on_join(self, session):
        self.seen.add(session)
        session.data["stays"] = session.data.get("stays", 0) + 1

    def on_name_changed(self, session, old_name):
        self.tell(old_name)

    def on_connection_restored(self, session, fresh):
        session.send(f"back {session.afford('x')} {session.data}")

    def on_message(self, session, text):
        match text:
            case "cheat":
                session.kick()
            case "away":
                session.move("r1")
            case "pause":
                self.timer.child("slow").pause() if self.rng.random() < 0.5 else self.timer.child("slow").resume()
            case _:
                self.timer.child("slow").every(0.4, self.tell, text, times=20, key=session.name)


class Plain(Busy, Room):
    pass


class Saved(Busy, SavedRoom):
    pass


class Paused(Saved):
    while_asleep = "pause"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("cls", [Plain, Saved, Paused])
def test_a_replay_gives_each_player_just_what_it_got(tmp_path, monkeypatch, cls, seed):
    set_limits(monkeypatch, sim_slice_seconds=-1 if seed % 2 else math.inf)
    rng, clients, got = random.Random(seed), {}, {}

    def outside(action):
        return lambda: sim.rooms.get(key) and action(sim.rooms[key])

    with RecordedSim({"k": cls}, tmp_path, seed=seed) as sim:
        key = "r1" if cls is Plain else "k:r1"
        for _ in range(150):
            if (client := clients.get(number := rng.randrange(3))) is None or client.closed:
                client = clients[number] = got[f"p{len(got)}"] = sim.connect(f"p{len(got)}")
                sim.advance(0.3)
            rng.choice(
                [
                    lambda: client.send(rng.choice(["a", "b", "pause", "cheat", "away", "/who", "/help"])),  # noqa: B023
                    lambda: (client.disconnect(), sim.advance(0.3), client.reconnect()),  # noqa: B023
                    lambda: rng.random() < 0.2 and client.close(),  # noqa: B023
                    outside(lambda room: room.broadcast("from outside")),
                    outside(lambda room: room.push(room.tell, "pushed")),
                    lambda: clock_of(sim).jump(rng.choice([0.5, 2.5, 40])),
                    lambda: sim.advance(rng.random()),
                    lambda: rng.random() < 0.1 and seed % 2 == 0 and sim.restart(down=rng.random() * 5),
                ]
            )()
        sim.advance(1)
    runs = [replay(file, cls) for file in sim.files]
    compared = 0
    for name, client in got.items():
        received = [line for line in client.read() if line[0] not in "*!/"]
        replayed = [line for run in runs for line in lines(run, name) if line[0] not in "*!/"]
        assert replayed[: len(received)] == received  # a client that has gone misses its last lines
        compared += len(received)
    assert compared > 200


def test_pushes_past_the_bound_of_a_moment_are_replayed_though_they_are_closures(tmp_path, monkeypatch):
    set_limits(monkeypatch, follow_ups=3)

    class Chain(Room):
        def on_message(self, session, text, left=8):
            session.send(f"{left} at {self.timer.now}")
            if left:
                self.push(lambda: self.on_message(session, text, left - 1))

    with RecordedSim(Chain, tmp_path) as sim:
        ann = sim.connect("ann")
        ann.send("go")
        sim.advance(2)
    assert lines(replay(sim.file, Chain), "ann") == (received := ann.read())
    assert len(received) == 9


# Saved rooms


def test_a_saved_room_is_replayed_from_its_save_and_its_time_away_comes_before_zero(tmp_path):
    unwoken = type("Village", (village.Village,), {"while_asleep": "catch_up"})
    with RecordedSim({"village": unwoken, "auction": village.Auction}, tmp_path) as sim:
        sim.call_room("village:하늘", "upgrade", "farm")
        sim.restart(down=3600)
        sim.connect("ann", "village:하늘").send("bid 30")
        sim.advance(1)
        state = sim.call_room("village:하늘", "look")
    first, second = (file for file in sim.files if file.name.startswith("village-하늘-"))
    assert replay(first, village.Village).room.state.queue == ["farm"]
    assert replay(second, village.Village, until=1).room.look() == state

    class Watched(village.Village):
        def _finish(self):
            self.finished_at = self.timer.now
            self.post("auction:relics", "offer", "a cheat", 1)

    with pytest.raises(
        Diverged, match=r"at -3480.000 s\n.*\n  replayed  post to auction:relics: offer\('a cheat', 1\)"
    ):
        replay(second, Watched)


def test_a_post_is_refused_in_a_replay_as_it_was_without_the_receivers_code(tmp_path):
    class Giver(SavedRoom):
        def give(self, target):
            try:
                self.post(target, "offer", "me", 1)
            except ValueError as error:
                raise CallError("bad", f"{error}") from None

    with RecordedSim({"giver": Giver, "auction": village.Auction}, tmp_path) as sim:
        for target in ("auction:a b", "nobody:a", "AUCTION:a"):
            with contextlib.suppress(CallError):
                sim.call_room("giver:1", "give", target)
    assert replay(next(tmp_path.glob("giver-*")), Giver).room.name == "1"


# Spawned work


class Errands:
    started = 0

    async def work(self, what):
        Errands.started += 1
        if what == "cancel":
            raise asyncio.CancelledError
        if what in ("call", "boom"):
            raise CallError("no_gold", "none") if what == "call" else OSError("disk: full")
        return object() if what == "odd" else {what: (1, math.nan)}

    def on_message(self, session, text):
        def then(task):
            try:
                session.send(f"{task.result()}")
            except CallError as error:
                session.send(f"{error.code} {error.text}")
            except asyncio.CancelledError:
                session.send("cancelled")
            except Exception as error:
                self.error = error
                session.send(f"failed: {error}")

        match text:
            case "task":
                self.spawn(asyncio.create_task(self.work(text)), then)
            case "gather":
                self.spawn(asyncio.gather(self.work("a"), asyncio.wait_for(self.work("b"), 1)), then)
            case "thread":
                self.spawn(asyncio.get_running_loop().run_in_executor(None, asyncio.run, self.work(text)), then)
            case "forget":
                self.spawn(self.work("odd"))
            case _:
                self.spawn(self.work(text), then)

    def tell(self, task):
        self.broadcast(f"{task.result()}")


class PlainErrands(Errands, Room):
    pass


class SavedErrands(Errands, SavedRoom):
    pass


async def play_errands(cls, folder, *texts, outside=lambda room: None):
    with RecordedSim({"k": cls}, folder) as sim:
        ann = sim.connect("ann")
        for text in texts:
            ann.send(text)
            sim.advance(1)
            await sim.settle()
        outside(next(iter(sim.rooms.values())))
        await sim.settle()
        ann.send("last")
        sim.advance(1)
        await sim.settle()
        sim.advance(1)
    return sim.file, ann.read()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cls", [PlainErrands, SavedErrands])
async def test_spawned_work_is_not_run_again_and_its_then_gets_the_recorded_end(tmp_path, cls):
    texts = ["forget", "plain", "call", "boom", "cancel", *["task", "gather", "thread"] * (cls is PlainErrands)]
    file, received = await play_errands(cls, tmp_path, *texts, outside=lambda r: r.spawn(r.work("outside"), r.tell))
    started, loop = Errands.started, asyncio.get_running_loop()
    for run in (replay(file, cls), await asyncio.to_thread(replay, file, cls)):
        assert lines(run, "ann") == received
        assert repr(run.room.error) == "RuntimeError('disk: full')"
    await asyncio.sleep(0)
    assert (Errands.started, asyncio.get_running_loop()) == (started, loop)
    assert received[:4] == ["{'plain': (1, nan)}", "no_gold none", "failed: disk: full", "cancelled"]
    assert len(received) == len(texts) + 1


@pytest.mark.parametrize("start", [asyncio.create_task, asyncio.gather])
async def test_a_task_that_the_game_keeps_has_ended_when_its_then_runs(tmp_path, start):
    class RoomLoader(PlainErrands):
        def on_message(self, session, text):
            kept = start(self.work(text))
            self.spawn(kept, lambda _: session.send(self.ending(kept)))

        def ending(self, kept):
            try:
                return f"{kept.result()}"
            except BaseException as error:
                return "cancelled" if isinstance(error, asyncio.CancelledError) else f"{error}"

    file, received = await play_errands(RoomLoader, tmp_path, "boom", "cancel")
    assert lines(replay(file, RoomLoader), "ann") == received
    assert (received[:2], len(received)) == (["disk: full", "cancelled"], 3)


async def test_a_game_that_catches_only_its_own_error_is_told_of_the_stand_in(tmp_path):
    class Picky(PlainErrands):
        def on_message(self, session, text):
            self.spawn(self.work(text), self.then)

        def then(self, task):
            with contextlib.suppress(OSError):
                task.result()

    file, _ = await play_errands(Picky, tmp_path, "boom")
    with pytest.raises(Diverged, match=r"fails: RuntimeError: disk: full\nIn a replay, .* OSError .* Catch Exception"):
        replay(file, Picky)


@pytest.mark.parametrize(
    ("text", "outside", "cause"),
    [
        ("odd", lambda room: None, "the result for Errands.on_message.<locals>.then is of the type object"),
        ("b", lambda room: room.push(lambda: None), "<lambda> was pushed from outside the room"),
        ("b", lambda room: room.push(room.on_close), "Room.on_close was pushed .* not one of its public methods"),
        ("b", lambda room: room.push(room.broadcast, type("Odd", (str,), {})()), "the arguments pushed to broadcast"),
        ("b", lambda room: room.spawn(room.work("x"), lambda task: None), "spawned from outside"),
        ("b", lambda room: room.timer.after(5), "one of its timers was changed from outside its jobs"),
    ],
)
async def test_a_replay_stops_at_what_could_not_be_recorded_and_says_why(tmp_path, logs, text, outside, cause):
    file, received = await play_errands(PlainErrands, tmp_path, "a", text, outside=outside)
    assert received[-1] == "{'last': (1, nan)}"
    assert [entry["file"] for entry in logs if entry["event"] == "a recording has stopped"] == [file.name]
    with pytest.raises(Diverged, match=rf"stops at 2.000 s, where something could not be recorded: .*{cause}"):
        replay(file, PlainErrands)
    with pytest.warns(RuntimeWarning, match=cause):
        assert lines(replay(file, PlainErrands, check=False), "ann")[0] == received[0]
    assert lines(replay(file, PlainErrands, until=1.5), "ann") == received[:1]


def test_a_room_whose_commit_failed_replays_up_to_there(tmp_path):
    class Notebook(SavedRoom):
        def on_message(self, session, text):
            self.state["last"] = text

    with RecordedSim(Notebook, tmp_path) as sim:
        sim.connect("ann").send("hi")
        with refusing_commits(sim), pytest.raises(Exception, match="the disk is full"):
            sim.advance(1)
    assert replay(sim.files[0], Notebook).room.state == {"last": "hi"}
    with pytest.warns(RuntimeWarning, match="ends at 0.250 s: the room was stopped, as its save failed"):
        replay(sim.files[0], Notebook, until=5)


async def test_a_room_that_gives_an_enum_to_a_typed_room_replays_without_that_rooms_code(tmp_path):
    class Foreman(Room):
        def on_message(self, session, text):
            self.spawn(self.call_room("village:1", "upgrade", village.Building.MINE), lambda _: session.send("done"))

    with RecordedSim({"foreman": Foreman, "village": village.Village}, tmp_path) as sim:
        sim.connect("ann").send("go")
        sim.advance(1)
        await sim.settle()
        sim.advance(1)
    (file,) = (file for file in sim.files if file.name.startswith("foreman"))
    assert lines(replay(file, Foreman), "ann") == ["done"]
