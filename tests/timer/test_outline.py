"""A tree of timers as rows."""

import pytest

from jobserver import ManualTimer
from jobserver.timer import _outline


def test_a_large_tree_is_read_in_steps_while_it_changes():
    top = ManualTimer().child()
    jobs = [top.after(5000 - number, key=number) for number in range(4 * _outline.STEP)]
    for number in range(10):
        top.child(f"c{number}")
    script, steps = _outline.outline(top, most_timers=3, most_jobs=2), 0
    with pytest.raises(StopIteration) as end:
        while True:
            next(script)
            jobs[-(steps := steps + 1)].cancel()
    timers, is_whole = end.value.value
    assert (steps, is_whole, [timer.name for timer in timers]) == (4, False, [None, "c0", "c1"])
    assert [job.key for job in timers[0].jobs] == [len(jobs) - 4, len(jobs) - 5]
