"""A session's rate: it can't be renewed by reconnecting, and the operator hears of those that run into it."""

from itertools import count
from math import inf

import pytest

from jobserver import Room
from jobserver.games import Chat
from jobserver.server import _debts, _intake
from jobserver.server._debts import TRIAL_NOTICE, Debts
from jobserver.server._valve import Valve
from jobserver.testing import Sim
from tests.support import serving, until

LONG_LINE = "x" * 4000


def spend_all(allowance, now, size):
    """How many lines of that size it affords at once."""
    return next(number for number in count() if allowance.spend(now, 1, size) > 0)


def visit(debts, group, now, size):
    allowance, _ = debts.new_allowance(group, now)
    lines = spend_all(allowance, now, size)
    debts.leave(group, allowance, now)
    return lines


def test_a_used_burst_stays_with_its_address_until_it_is_paid_off():
    debts = Debts(16, 16384)
    assert [visit(debts, "a", now, 1024) for now in (100, 100, 100)] == [79, 1, 1]
    assert (visit(debts, "b", 100, 512), debts.new_allowance("a", 100)[1]) == (79, 101)
    assert (visit(debts, "a", 102, 1024), visit(debts, "a", 108, 1024)) == (32, 79)
    assert (list(debts._paid), debts.new_allowance("a", 114)[1]) == (["a"], -inf)


def test_the_burst_of_lines_is_not_renewed_either():
    debts = Debts(16, 0)
    assert [visit(debts, None, 100, 2) for _ in range(3)] == [79, 17, 17]


def test_small_sessions_leave_no_debt_and_are_not_held_for_anothers():
    debts = Debts(20, 16384)
    for number in range(2000):
        if number == 1000:
            assert not debts._paid
            visit(debts, None, 100, 4000)
        allowance, _ = debts.new_allowance(None, 100)
        assert allowance.spend(100, 20, 1000) <= 0
        debts.leave(None, allowance, 100)


@pytest.mark.parametrize("ending", ["close", "reset"])
async def test_reconnecting_gets_no_second_burst_into_a_room_and_a_small_session_is_not_held(ending, monkeypatch):
    monkeypatch.setattr(_debts, "TRIAL_SECONDS", 600)
    heard = []

    class Listening(Room):
        def on_message(self, session, text):
            heard.append(text)

    async with serving(Listening, max_byte_rate=1000) as net:
        await net.connect("member")
        for number in range(5):
            flooder = await net.connect()
            flooder.send(*[LONG_LINE] * 19)
            await flooder.through(TRIAL_NOTICE) if number else await until(lambda: net.server._shared.throttled)
            flooder.writer.close() if ending == "close" else flooder.reset()
        (await net.connect("small")).send("hello")
        await until(lambda: "hello" in heard)
        assert heard[:3] == [LONG_LINE, LONG_LINE, "hello"]


async def test_input_on_trial_comes_whole_and_in_order_unless_its_sender_has_gone(monkeypatch):
    monkeypatch.setattr(_debts, "TRIAL_SECONDS", 0.5)
    async with serving(max_byte_rate=100_000, negotiate=False) as net:
        ann, debts = await net.connect("ann"), net.server._shared.debts
        debts._paid[None] = (-inf, inf)
        lines = [f"{number} {LONG_LINE}" for number in range(3)]
        gone = await net.open()
        gone.send("/name gone", "/join r1", *[LONG_LINE] * 60)
        await gone.through(TRIAL_NOTICE)
        gone.reset()
        bob = await net.open()
        bob.send("/name bob", "/join r1", *lines)
        assert await ann.chat(3) == [f"<bob> {line}" for line in lines]


async def test_at_a_very_low_rate_a_first_line_waits_for_the_trial_at_most(monkeypatch):
    monkeypatch.setattr(_debts, "TRIAL_SECONDS", 0.1)
    async with serving(max_rate=0.01, max_byte_rate=1, flush_interval=600) as net:
        net.server._shared.debts._paid[None] = (inf, inf)
        ann = await net.connect(room=None)
        ann.send("/ping first", "/ping second")
        assert await ann.through("pong") == [TRIAL_NOTICE, "* pong first"]
        assert net.server._shared.hub.tally.lines_in == 1


@pytest.mark.parametrize(
    ("limit", "flag", "line"), [("max_rate", "--max-rate", "hi"), ("max_byte_rate", "--max-byte-rate", LONG_LINE)]
)
async def test_a_throttled_session_is_counted_and_logged_once_with_the_flag_to_raise(limit, flag, line, logs):
    async with serving(Room, metrics_port=0) as net:
        ann, calm = await net.connect("ann"), await net.connect("calm")
        calm.send(*["hi"] * 50, "/ping")
        await calm.through("pong")
        ann.send(*[line] * (104 if limit == "max_rate" else 23), "/ping")
        await ann.through("pong")
        counts = {
            each: await net.metric(f'jobserver_throttled_sessions_total{{limit="{each}"}}')
            for each in ("max_rate", "max_byte_rate")
        }
    assert counts == dict.fromkeys(counts, 0) | {limit: 1}
    (entry,) = [entry for entry in logs if entry["event"] == "throttled"]
    assert (entry["log_level"], entry["session"], entry["limit"]) == ("warning", "ann", limit)
    assert f"raise {flag} from" in entry["mend"]


@pytest.mark.parametrize(("seconds_a_line", "lines_in_a_turn"), [(0, 300), (0.0009, 2), (1, 1)])
def test_input_gives_up_the_loop_by_time_and_not_by_count(seconds_a_line, lines_in_a_turn, monkeypatch):
    ticks = count()
    monkeypatch.setattr(_intake, "monotonic", lambda: next(ticks) * seconds_a_line)
    with Sim(Chat) as sim:
        ann = sim.connect("ann")
        valve = ann._link.intake._valve = Valve(sim._hub)
        valve.open_until = inf
        ann.send("\n".join(map(str, range(300))))
        assert ann._client.seat.posted == lines_in_a_turn
        sim.advance(1)
        assert ann.read() == [f"<ann> {number}" for number in range(300)]
