"""Saves meet code that has changed."""

import pytest

from jobserver import CallError, SavedRoom
from jobserver.testing import Sim
from tests.internals import sql, stored


class First(SavedRoom):
    while_asleep = "catch_up"

    def on_create(self):
        self.state["gold"] = 5
        self.timer.after(100, self.pay, 2, key="wages")

    def pay(self, amount):
        self.state["gold"] += amount

    def look(self):
        return self.state


class Renamed(SavedRoom):
    while_asleep = "catch_up"
    look = First.look

    def earn(self, amount):
        self.state["purse"]["gold"] += amount
        self.state["earned_at"] = self.timer.now


class Second(Renamed):
    version = 2

    def on_migrate(self, old_version):
        self.state = {"purse": {"gold": self.state["gold"]}, "from": (old_version, self.timer.now)}
        for job in self.timer.jobs():
            if job.fn == "pay":
                job.timer.after(job.remaining, self.earn, *job.args, key=job.key)


class Faulty(Second):
    def on_load(self):
        self.post("v:2", "look")
        raise KeyError("purse")


class Awaiting(First):
    async def pay(self, amount): ...


class Demanding(First):
    def pay(self, amount, why): ...


class Returning(First):
    version = 2

    def on_migrate(self, old_version):
        return {"purse": self.state}


@pytest.fixture
def sim(new_sim):
    with new_sim({"v": First}) as sim:
        sim.call_room("v:1", "look")
        sim.advance(10)
        yield sim


def test_version_2_opens_a_save_of_version_1_and_migrates_it_once(sim):
    for _ in range(2):
        sim.restart(down=500, rooms=Second)
        assert sim.call_room("v:1", "look") == {"purse": {"gold": 7}, "from": (1, 10), "earned_at": 100}


def test_a_repeat_and_a_cron_keep_their_beats_when_given_a_new_method_under_their_keys():
    class Before(First):
        def on_create(self):
            self.state["gold"] = 0
            self.timer.every(40, self.pay, 1, key="wages")
            self.timer.cron("* * * * *", self.pay, 100, tz="UTC", key="rent")

    class After(Renamed):
        version = 2

        def on_migrate(self, old_version):
            self.state = {"purse": self.state}
            self.timer.every(40, self.earn, 1, key="wages")
            self.timer.cron("* * * * *", self.earn, 100, tz="UTC", key="rent")

    with Sim({"v": Before}) as sim:
        sim.call_room("v:1", "look")
        sim.advance(10)
        sim.restart(down=150, rooms=After)
        assert sim.call_room("v:1", "look") == {"purse": {"gold": 204}, "earned_at": 160}


def test_an_old_name_can_be_kept_as_an_alias(sim):
    sim.restart(down=500, rooms=type("Aliased", (Renamed,), {"wages": First.pay, "pay": First.pay}))
    assert sim.call_room("v:1", "look") == {"gold": 7}


def assert_untouched(sim, cause, message):
    before = stored(sim, "v:1")
    with pytest.raises(CallError, match="unavailable") as caught:
        sim.call_room("v:1", "look")
    assert isinstance(caught.value.__cause__, cause) and message in str(caught.value.__cause__)
    with pytest.raises(cause):
        sim.connect("ann", "v:1")
    assert (stored(sim, "v:1"), stored(sim, "v:2"), "v:1" in sim.rooms) == (before, (None, 0), False)


@pytest.mark.parametrize(
    ("code", "cause", "message"),
    [
        (Renamed, AttributeError, "Renamed can't run the save's jobs: there is no method pay"),
        (Demanding, TypeError, "Demanding.pay can't take 1 argument (missing a required argument: 'why')"),
        (Returning, TypeError, "assign it to self.state"),
        (Faulty, KeyError, "purse"),
        (Awaiting, TypeError, "Awaiting.pay must be a plain def"),
    ],
)
def test_code_that_cant_load_a_save_leaves_it_untouched(sim, code, cause, message):
    sim.restart(down=500, rooms=code)
    assert_untouched(sim, cause, message)
    sim.restart(rooms=First)
    assert sim.call_room("v:1", "look") == {"gold": 7}


def test_a_rollback_leaves_a_newer_save_untouched(sim):
    sim.restart(rooms=Second)
    sim.call_room("v:1", "look")
    sim.restart(rooms=First)
    assert_untouched(sim, ValueError, "the save is of version 2, which is newer than First's 1")
    assert sim.call_room("v:3", "look") == {"gold": 5}


@pytest.mark.parametrize("damage", [lambda save: save.replace(b"gold\5", b"gold\6"), lambda save: b"", lambda save: 7])
def test_a_corrupt_row_is_left_untouched(sim, damage):
    sim.restart()
    sql(sim, "UPDATE jobserver_saves SET save = ?", [damage(stored(sim, "v:1")[0])])
    assert_untouched(sim, ValueError, "the save is corrupt")


def test_a_room_that_cant_be_woken_is_tried_ever_more_rarely_and_holds_up_no_other():
    tries = []

    class Waking(First):
        while_asleep = "wake"

        def on_load(self):
            if self.name != "good" and sim.now:
                tries.append((self.name, sim.now))
                raise KeyError

    with Sim({"v": Waking}) as sim:
        for name in [*range(600), "good"]:
            sim.call_room(f"v:{name}", "look")
        sim.advance(40)
        before = stored(sim, "v:good")
        with pytest.raises(KeyError):
            sim.advance(60)
        assert stored(sim, "v:good") != before
        with pytest.raises(KeyError):
            sim.advance(200)
        assert [time - 100 for name, time in tries if name == "0"] == [0, 1, 3, 7, 15, 31, 63, 123, 183]
