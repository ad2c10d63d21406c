import pytest

from jobserver import ManualTimer


class Beats(list):
    def __init__(self):
        self.timer = ManualTimer()

    def __call__(self):
        self.append(self.timer.now)


@pytest.fixture
def beats():
    return Beats()


def test_a_repeat_does_not_drift(beats):
    beats.timer.every(1 / 3, beats, first=0)
    beats.timer.advance(10_000)
    assert (len(beats), beats[0], beats[-1]) == (30_001, 0, 10_000)


@pytest.mark.parametrize(
    ("missed", "expected"), [("skip", [3.5, 4, 5]), ("burst", [3.5, 3.5, 3.5, 4, 5]), ("delay", [3.5, 4.5])]
)
def test_what_a_repeat_does_after_a_stall(beats, missed, expected):
    beats.timer.every(1, beats, missed=missed)
    beats.timer.jump(3.5)
    assert beats.timer.flush() == expected.count(3.5)
    beats.timer.advance(1.5)
    assert beats == expected


def test_a_burst_is_merged_with_other_jobs_by_due_time():
    timer, ran = ManualTimer(), []
    timer.every(1, ran.append, "beat", missed="burst")
    timer.after(1.5, ran.append, "once")
    timer.jump(2)
    timer.flush()
    assert ran == ["beat", "once", "beat"]


def test_times_counts_runs_made_and_not_beats_missed(beats):
    job = beats.timer.every(1, beats, times=2)
    beats.timer.jump(5)
    beats.timer.advance(9)
    assert (beats, job.active) == ([5, 6], False)


def test_a_false_condition_ends_the_repeat_without_that_run(beats):
    job = beats.timer.every(1, beats, condition=lambda: len(beats) < 2)
    beats.timer.advance(9)
    assert (beats, job.active, beats.timer.stats().fired) == ([1, 2], False, 2)


def test_reschedule_moves_the_beat(beats):
    job = beats.timer.every(1, beats)
    beats.timer.advance(1)
    job.reschedule(2.25)
    beats.timer.advance(4)
    assert beats == [1, 3.25, 4.25]


def test_poison_applied_again_and_again_still_ticks(beats):
    for _ in range(5):
        beats.timer.every(1, beats, times=2, key="poison")
        beats.timer.advance(0.6)
    beats.timer.advance(9)
    assert beats == [1, 2, 3, 4]


def test_the_same_key_takes_a_new_function_and_another_interval_starts_anew(beats):
    beats.timer.every(1, pytest.fail, key="k")
    beats.timer.advance(0.5)
    beats.timer.every(1, beats, key="k")
    beats.timer.advance(1)
    beats.timer.every(2, beats, key="k")
    beats.timer.advance(2)
    assert beats == [1, 3.5]


def test_a_repeat_can_refresh_itself_in_its_last_run(beats):
    def last():
        beats.timer.every(1, beats, times=1, key="k")

    beats.timer.every(1, last, times=1, key="k")
    beats.timer.advance(9)
    assert beats == [2]


def test_a_new_repeat_is_whole_when_the_script_that_it_replaces_ends():
    timer, seen = ManualTimer(), []

    def script():
        try:
            yield 10
        finally:
            seen.append(timer.every(2, int, key="k"))

    timer.script(script(), key="k")
    timer.flush()
    job = timer.every(2, int, key="k")
    assert (seen, timer.jobs()) == ([job], [job])
