"""What becomes of a timer job or a post that fails."""

import pytest

from jobserver import CallError, SavedRoom
from jobserver.testing import Sim
from tests.internals import crash, stored
from tests.saved.kit import DAY, HOUR, START, errors_of


def workshop(**members):
    """Its `work` fails for as long as that piece is in `broken`. `tries` has each run, undone or not."""

    class Workshop(SavedRoom):
        broken, tries = set(), []

        def on_create(self):
            self.state.update(done=[], returned=[])

        def run(self, code):
            return eval(code, {"room": self, "timer": self.timer})

        def work(self, piece):
            self.tries.append((piece, (self.timer.utcnow - START).total_seconds()))
            self.state["done"].append(piece)
            if piece == "unwanted":
                raise CallError("no_thanks", "we have one")
            if piece in self.broken:
                raise KeyError(piece)

        def look(self):
            return self.state

    return type("Workshop", (Workshop,), members)


def hears(room, *details):
    room.state["returned"].append(details)
    if "hook" in room.broken:
        raise KeyError("hook")


def times(cls, piece):
    return [time for each, time in cls.tries if each == piece]


@pytest.mark.parametrize("empty_timeout", [0, DAY])
@pytest.mark.parametrize(
    "schedule",
    [
        "timer.after(10, room.work, 'farm', key='k')",
        "timer.at(timer.utcnow.replace(second=10), room.work, 'farm', key='k')",
        "setattr(timer, 'scale', 4) or timer.after(40, room.work, 'farm', key='k')",
    ],
)
def test_a_job_that_fails_is_tried_after_ever_longer_pauses_up_to_an_hour(schedule, empty_timeout):
    cls = workshop(empty_timeout=empty_timeout)
    cls.broken.add("farm")
    with Sim({"w": cls}, start=START) as sim:
        sim.call_room("w:1", "run", f"({schedule}).active")
        assert errors_of(sim.advance, 4 * HOUR)
        tries = times(cls, "farm")
        pauses = [later - earlier for earlier, later in zip(tries, tries[1:], strict=False)]  # noqa: RUF007
        assert (tries[0], pauses) == (10, [2**n for n in range(1, 12)] + [HOUR] * 2)
        assert sim.call_room("w:1", "run", "room.state['done'], timer.remaining('k') > 0") == ([], True)
        cls.broken.clear()
        sim.advance(2 * HOUR)
        assert sim.call_room("w:1", "run", "room.state['done'], timer.pending") == (["farm"], 0)


@pytest.mark.parametrize("mode", ["catch_up", "wake"])
def test_the_pause_of_an_overdue_job_counts_from_the_present(mode):
    cls = workshop(while_asleep=mode)
    cls.broken.add("farm")
    with Sim({"w": cls}, start=START) as sim:
        sim.call_room("w:1", "run", "timer.after(10, room.work, 'farm', key='k').active")
        sim.call_room("w:1", "run", "timer.after(20, room.work, 'mine').active")
        assert errors_of(sim.restart, DAY) + errors_of(sim.call_room, "w:1", "look")
        assert cls.tries == [("farm", 10), ("mine", 20)]
        assert sim.call_room("w:1", "run", "timer.remaining('k')") == 2


@pytest.mark.parametrize("mode", ["catch_up", "wake", "pause"])
def test_a_failed_job_is_tried_at_the_first_load_after_a_restart_and_not_at_others(mode):
    cls = workshop(while_asleep=mode, empty_timeout=DAY)
    cls.broken.add("farm")
    with Sim({"w": cls}, start=START) as sim:
        sim.call_room("w:1", "run", "timer.after(10, room.work, 'farm').active")
        assert errors_of(sim.advance, 600)
        cls.tries.clear()
        sim.call_room("w:1", "run", "room.close()")
        sim.call_room("w:1", "look")
        assert cls.tries == []
        cls.broken.clear()
        crash(sim, 1)
        assert sim.call_room("w:1", "look")["done"] == ["farm"]


def test_a_failed_job_that_the_game_has_rescheduled_keeps_its_new_time_over_a_restart():
    cls = workshop()
    cls.broken.add("farm")
    with Sim({"w": cls}, start=START) as sim:
        sim.call_room("w:1", "run", "timer.after(10, room.work, 'farm', key='k').active")
        assert errors_of(sim.advance, 11)
        sim.call_room("w:1", "run", "timer.jobs()[0].reschedule(100)")
        sim.restart()
        assert sim.call_room("w:1", "run", "timer.remaining('k')") == 100


def test_a_retry_gets_its_arguments_as_they_were():
    def use_up(room, items):
        room.work(items.pop())

    cls = workshop(use_up=use_up)
    cls.broken.add("b")
    with Sim({"w": cls}, start=START) as sim:
        sim.call_room("w:1", "run", "timer.after(1, room.use_up, ['a', 'b']).active")
        assert errors_of(sim.advance, 4)
        assert cls.tries == [("b", 1), ("b", 3)]


def test_a_call_error_ends_a_job():
    with Sim({"w": workshop()}, start=START) as sim:
        sim.call_room("w:1", "run", "timer.after(10, room.work, 'unwanted').active")
        with pytest.raises(CallError, match="no_thanks"):
            sim.advance(11)
        assert sim.call_room("w:1", "run", "room.state['done'], timer.pending") == ([], 0)


@pytest.mark.parametrize(
    ("schedule", "runs"),
    [("every(60, room.work, 'beat', times=3)", 3), ("cron('* * * * *', room.work, 'beat', tz='UTC')", 5)],
)
def test_a_repeat_loses_only_the_run_that_fails(schedule, runs):
    cls = workshop()
    with Sim({"w": cls}, start=START) as sim:
        sim.call_room("w:1", "run", f"timer.{schedule}.active")
        sim.advance(61)
        cls.broken.add("beat")
        assert errors_of(sim.advance, 60)
        cls.broken.clear()
        sim.advance(180)
        assert times(cls, "beat") == [60, 120, 180, 240, 300][:runs]
        assert len(sim.call_room("w:1", "look")["done"]) == runs - 1


def test_a_repeat_whose_condition_fails_keeps_it():
    cls = workshop(ready=lambda room: room.work("condition") or room.timer.now < 25)
    cls.broken.add("condition")
    with Sim({"w": cls}, start=START) as sim:
        sim.call_room("w:1", "run", "timer.every(10, room.work, 'beat', condition=room.ready).active")
        assert errors_of(sim.advance, 11)
        cls.broken.clear()
        sim.advance(100)
        assert sim.call_room("w:1", "look")["done"] == ["condition", "beat", "condition"]


# Posts


@pytest.mark.parametrize("receiver", [{"empty_timeout": DAY}, {"empty_timeout": 0, "while_asleep": "catch_up"}])
def test_a_post_that_fails_is_tried_again_and_holds_up_only_its_own_senders(new_sim, receiver):
    cls = workshop(**receiver)
    cls.broken.add("a1")
    with new_sim({"w": cls}, start=START) as sim:
        sim.call_room("w:to", "look")
        sim.call_room("w:a", "run", "room.post('w:to', 'work', 'a1') or room.post('w:to', 'work', 'a2')")
        sim.call_room("w:b", "run", "room.post('w:to', 'work', 'b1')")
        assert errors_of(sim.advance, 3)
        sim.call_room("w:a", "run", "room.post('w:to', 'work', 'a3')")
        sim.call_room("w:b", "run", "room.post('w:to', 'work', 'b2')")
        assert errors_of(sim.advance, 60)
        assert times(cls, "a1") == pytest.approx([0, 2, 6, 14, 30, 62], abs=1.3)
        assert (sim.call_room("w:to", "look")["done"], stored(sim, "w:to")[1]) == (["b1", "b2"], 3)
        cls.broken.clear()
        sim.advance(65)
        assert (sim.call_room("w:to", "look")["done"][2:], stored(sim, "w:to")[1]) == (["a1", "a2", "a3"], 0)


def test_a_long_line_behind_a_failed_post_hides_no_other_senders_and_wakes_nothing():
    cls = workshop(on_load=lambda room: room.tries.append(("load", 0)))
    cls.broken.add(0)
    with Sim({"w": cls}, start=START) as sim:
        sim.call_room("w:a", "run", "[room.post('w:to', 'work', n) for n in range(1200)]")
        sim.call_room("w:b", "run", "room.post('w:to', 'work', 'b')")
        assert errors_of(sim.advance, 1)
        assert times(cls, "b")
        assert errors_of(sim.advance, 600)
        cls.tries.clear()
        sim.advance(300)
        assert cls.tries == []
        cls.broken.clear()
        sim.restart()
        sim.advance(1)
        assert sim.call_room("w:to", "look")["done"] == ["b", *range(1200)]


def test_a_refused_post_comes_back_once_and_later_ones_go_on(new_sim):
    with new_sim({"w": workshop(on_post_failed=hears)}, start=START) as sim:
        sim.call_room("w:a", "run", "room.post('w:to', 'work', 'unwanted') or room.post('w:to', 'work', 'next')")
        for _ in range(3):
            sim.restart(down=1)
        assert sim.call_room("w:to", "look")["done"] == ["next"]
        assert sim.call_room("w:a", "look")["returned"] == [("w:to", "work", ["unwanted"], "no_thanks")]


def test_a_post_that_may_not_create_its_room_comes_back_and_makes_nothing(new_sim):
    made = []
    cls = workshop(on_post_failed=hears, on_load=lambda room: made.append(room.name))
    with new_sim({"w": cls}, start=START) as sim:
        sim.call_room("w:old", "look")
        sim.call_room("w:a", "run", "[room.post(to, 'work', 1, create=False) for to in ('w:none', 'w:old')]")
        sim.advance(1)
        assert sim.call_room("w:a", "look")["returned"] == [("w:none", "work", [1], "no_room")]
        assert (sim.call_room("w:old", "look")["done"], made, stored(sim, "w:none")) == ([1], ["old", "a"], (None, 0))


def test_posts_before_and_after_the_one_that_makes_or_deletes_the_room_are_told_apart():
    steps = [
        ("work", 1, False),
        ("work", 2, True),
        ("work", 3, False),
        ("run", "room.delete()", False),
        ("work", 4, False),
    ]
    cls = workshop(on_post_failed=hears)
    with Sim({"w": cls}, start=START) as sim:
        sim.call_room("w:a", "run", f"[room.post('w:to', m, arg, create=create) for m, arg, create in {steps}]")
        sim.advance(1)
        assert [args for _, _, args, _ in sim.call_room("w:a", "look")["returned"]] == [[1], [4]]
        assert ([piece for piece, _ in cls.tries], sim.saved_rooms("w")) == ([2, 3], ["w:a"])


def test_a_failed_on_post_failed_is_tried_again():
    cls = workshop(on_post_failed=hears)
    cls.broken.add("hook")
    with Sim({"w": cls}, start=START) as sim:
        sim.call_room("w:a", "run", "room.post('w:to', 'work', 'unwanted')")
        assert errors_of(sim.advance, 1)
        cls.broken.clear()
        sim.advance(3)
        assert len(sim.call_room("w:a", "look")["returned"]) == 1


def refuses(room, *details):
    raise CallError("no")


@pytest.mark.parametrize(
    ("members", "then", "cause"),
    [
        ({}, "None", "defines no on_post_failed"),
        ({"on_post_failed": hears}, "room.delete()", "there is no room w:a"),
        ({"on_post_failed": refuses}, "None", "w:a can't take it back"),
    ],
)
def test_a_refused_post_that_nobody_hears_of_is_an_error_once(members, then, cause):
    with Sim({"w": workshop(**members)}, start=START) as sim:
        sim.call_room("w:a", "run", f"room.post('w:to', 'work', 'unwanted') or {then}")
        with pytest.raises(CallError, match=rf"no_thanks: the post work\('unwanted'\) to w:to has failed.*{cause}"):
            sim.advance(1)
        sim.restart(down=DAY)
        assert (stored(sim, "w:a")[1], stored(sim, "w:to")[1]) == (0, 0)
