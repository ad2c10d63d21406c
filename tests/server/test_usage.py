"""The two windows over which a room's cost is added up."""

import pytest

from jobserver.server.monitor import _usage


def test_a_share_is_of_the_last_two_windows(monkeypatch):
    now = 30.0
    monkeypatch.setattr(_usage, "monotonic", lambda: now)
    usage = _usage.RoomUsage(kind := _usage.KindUsage(on_flush=None))
    usage.worked(0.1, 0.3)
    assert usage.shares(30.01) == pytest.approx((0.1, 0.2))
    now = 34.0
    usage.worked(0.9, 0.9)
    assert [usage.shares(time)[0] for time in (35, 36, 39)] == pytest.approx([1 / 5, 0.9 / 3, 0])
    assert kind.cpu == 1
