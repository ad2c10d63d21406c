"""Deadlines that leave stalls out."""

from jobserver import ManualTimer
from jobserver.sessions._timeouts import Timeouts


def test_stall_after_stall_does_not_put_a_deadline_off_for_good():
    timer, over = ManualTimer(), []
    Timeouts(timer, stalls=True).deadline(1, lambda: over.append(timer.now))
    for _ in range(5):
        timer.jump(10)
        timer.flush()
    assert (over, timer.pending) == ([40], 0)
