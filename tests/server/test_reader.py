"""The queue of a connection's input, and the line of those that wait during an overload. Time is faked."""

from itertools import count
from math import inf
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from jobserver import ManualTimer
from jobserver.rooms import Scheduler, _scheduler
from jobserver.server import ReadBudget, Reader, _load_shedder, _reader
from jobserver.wire import LineDecoder, line_format


def numbers(count):
    return [str(number) for number in range(count)]


class Rig:
    """Its probes get through only when the test flushes the timer."""

    def __init__(self):
        self.timer = ManualTimer()
        hub = SimpleNamespace(timer=self.timer, scheduler=Scheduler(self.timer, inf, pytest.fail), log=Mock())
        self.shedder = _load_shedder.LoadShedder(hub)

    def connect(self, neighbours=1):
        reader = Reader(LineDecoder(100, line_format("utf-8")), "::1", self.timer, ReadBudget(), self.shedder)
        heard = []
        reader.serve(SimpleNamespace(takes_input=True, bucket=None, neighbours=neighbours, handle=heard.append))
        return SimpleNamespace(heard=heard, send=lambda *lines: reader.receive("\n".join([*lines, ""]).encode()))


@pytest.fixture
def rig(monkeypatch):
    """Each look at the clock takes a millisecond."""
    ticks = count()
    for module in (_reader, _load_shedder, _scheduler):
        monkeypatch.setattr(module, "monotonic", lambda: next(ticks) / 1000)
    monkeypatch.setattr(_reader, "TURN_SECONDS", 1000)
    return Rig()


def test_an_overload_gives_each_client_a_share_and_a_small_room_a_larger_one(rig):
    busy, quiet = [rig.connect(neighbours=10) for _ in range(10)], rig.connect()
    while not rig.shedder.is_overloaded(_load_shedder.monotonic()):
        pass
    for client in busy:
        client.send(*numbers(30))
    quiet.send(*numbers(8))
    assert not any(client.heard for client in [*busy, quiet]) and rig.shedder.lag > 0

    while not quiet.heard:
        rig.timer.flush()
    assert (len(quiet.heard), {len(client.heard) for client in busy}) == (8, {2})
    quiet.send("what is left of its share needs no turn")
    assert len(quiet.heard) == 9

    rig.timer.advance(1)
    assert [client.heard for client in busy] == [numbers(30)] * 10
    assert (rig.shedder.lag, rig.shedder.is_overloaded(_load_shedder.monotonic())) == (0, False)


def test_while_probes_get_through_nothing_waits(rig):
    ann = rig.connect()
    for number in range(1, 500):
        ann.send("hi")
        assert len(ann.heard) == number
        rig.timer.flush()


@pytest.mark.parametrize(("seconds_a_line", "lines_in_a_turn"), [(0, 300), (0.0011, 2), (1, 1)])
def test_input_gives_up_the_loop_by_time_and_not_by_count(seconds_a_line, lines_in_a_turn, monkeypatch):
    rig = Rig()
    ann, rig.shedder.clear_until = rig.connect(), inf
    monkeypatch.setattr(_reader, "monotonic", lambda: len(ann.heard) * seconds_a_line)
    ann.send(*numbers(300))
    assert len(ann.heard) == lines_in_a_turn
    rig.timer.advance(1)
    assert ann.heard == numbers(300)
