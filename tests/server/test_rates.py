"""A session's rate: its room sets it, reconnecting doesn't renew it, and input that waits for it is never lost."""

from itertools import count
from math import inf

import pytest

from jobserver import Room, SavedRoom, User
from jobserver.games import Chat
from jobserver.server import _reader
from jobserver.server._limits import AddressRateLimit
from jobserver.server._load_shedder import LoadShedder
from jobserver.testing import Sim
from tests.support import serving, until

LONG_LINE = "x" * 4000


def spend_all(bucket, now, size):
    """How many lines of that size it affords at once."""
    return next(number for number in count() if bucket.spend(now, 1, size) > 0)


def visit(limit, group, now, size):
    bucket = limit.new_bucket(group, now)
    lines = spend_all(bucket, now, size)
    limit.leave(group, bucket, now)
    return lines


def test_a_used_burst_stays_with_its_address_until_it_is_paid_off():
    limit = AddressRateLimit(16, 16384)
    assert [visit(limit, "a", now, 1024) for now in (100, 100, 100)] == [80, 1, 1]
    assert (visit(limit, "b", 100, 512), visit(limit, "a", 102, 1024), visit(limit, "a", 108, 1024)) == (80, 32, 80)
    assert list(limit._paid) == ["a"]


def test_the_burst_of_lines_is_not_renewed_either():
    limit = AddressRateLimit(16, 0)
    assert [visit(limit, None, 100, 2) for _ in range(3)] == [80, 18, 18]


def test_small_sessions_leave_nothing_and_are_not_held_for_anothers_burst_even_once_closed():
    limit = AddressRateLimit(20, 16384)
    for number in range(2000):
        if number == 1000:
            assert not limit._paid
            visit(limit, None, 100, 4000)
        bucket = limit.new_bucket(None, 100)
        assert bucket.spend(100, 10, 500) <= 0 and limit.spend_after_close(None, 100, bucket, 100, 10, 500) <= 0
        limit.leave(None, bucket, 100)


def test_the_closed_connections_of_an_address_together_get_the_rate_of_four():
    limit = AddressRateLimit(0, 1024)
    visit(limit, "a", 100, 1024)
    closed = [limit.new_bucket("a", 100) for _ in range(8)]
    assert [limit.spend_after_close("a", 100, each, 100, 1, 2048) for each in closed] == [1, 1, 1.5, 2, 2.5, 3, 3.5, 4]


@pytest.fixture
def listening():
    class Listening(Room):
        heard = []  # noqa: RUF012
        max_rate = 20

        def on_message(self, session, text):
            self.heard.append(text)
            session.send("heard")  # which a peer that has closed answers with a reset

        def on_leave(self, session, reason):
            self.heard.append(reason)

    return Listening


@pytest.mark.parametrize("ending", ["close", "reset", "tls"])
async def test_all_that_a_script_sends_runs_though_it_closes_at_once(listening, ending, tls):
    listening.max_rate, (settings, context) = 200, tls if ending == "tls" else ({}, None)
    lines = [f"{number} {'x' * 50}" for number in range(1100)]
    async with serving(listening, **settings) as net:
        script = await net.connect(room=None, ssl=context)
        script.send("/join r1", lines[0], "/name ann", *lines[1:])
        if ending == "reset":
            await script.through("You are now")
            script.reset()
        else:
            script.writer.close()
        await until(lambda: "dropped" in listening.heard)
        assert listening.heard == [*lines, "dropped"]
        await until(lambda: not net.server._context.handlers)
        assert net.server._context.read_budget.left == _reader.MAX_TOTAL_AHEAD


async def test_input_that_waits_for_its_rate_runs_before_a_shutdown(listening):
    lines = [str(number) for number in range(1000)]
    async with serving(listening, shutdown_timeout=20) as net:
        gone, there = await net.connect(), await net.connect()
        for client in (gone, there):
            client.send(*lines)
            await client.through("too_fast")
        gone.reset()
    assert sorted(each for each in listening.heard if each.isdigit()) == sorted(lines * 2)


async def test_a_login_waits_for_what_the_users_last_connection_has_sent(listening):
    async def authenticate(credential):
        return User("1", "ann")

    lines = [str(number) for number in range(110)]
    async with serving(listening, authenticate=authenticate) as net:
        first, second = await net.connect(room=None), await net.connect(room=None)
        first.send("/login a", "/join r1", *lines)
        await first.through("heard")
        first.reset()
        second.send("/login a", "next", "/quit")
        await second.rest()
    assert listening.heard == [*lines, "next", "quit"]


async def test_reconnecting_gets_no_second_burst_into_a_room_and_a_small_session_is_not_held(listening):
    async with serving(listening, max_byte_rate=100, shutdown_timeout=0.5) as net:
        for _ in range(5):
            flooder = await net.connect()
            flooder.send(*[LONG_LINE[:200]] * 19)
            await flooder.through("too_fast")
            flooder.reset()
        (await net.connect("small")).send("hello")
        await until(lambda: "hello" in listening.heard)
        assert 2 <= listening.heard.index("hello") < 10  # with a burst each, it would be 10


class Kept(SavedRoom):
    open_on_join = True


class Slow(Room):
    max_rate = 4


@pytest.mark.parametrize(
    ("room", "max_rate", "rate"),
    [
        *(("plain:a", None, 120), ("slow:a", None, 4), ("chat:a", None, 20), ("kept:a", None, 20), ("lobby", None, 20)),
        *(("slow:a", 50, 50), ("lobby", 0, 0)),
    ],
)
async def test_a_client_has_the_rate_of_its_room_unless_the_server_has_one(room, max_rate, rate, sqlite):
    kinds = {"plain": Room, "slow": Slow, "chat": Chat, "kept": Kept}
    async with serving(kinds, max_rate=max_rate, store=sqlite.url) as net:
        ann = await net.connect(room="plain:before")
        ann.send(f"/join {room}")
        await ann.through("You joined")
        assert net.server._context.hub.clients[1].bucket.rate == pytest.approx(rate)


async def test_a_client_is_told_once_each_time_that_it_falls_behind(monkeypatch):
    monkeypatch.setattr(_reader, "LATE_SECONDS", 0.3)
    async with serving(Room) as net:
        ann = await net.connect("ann")
        for lines, times in ((500, 0), (220, 1), (120, 1)):
            ann.send(*["up"] * lines, "/ping")
            assert [line[:10] for line in await ann.through("pong")] == ["! too_fast"] * times + ["* pong"]


async def test_at_a_very_low_rate_a_first_line_still_runs():
    async with serving(max_rate=0.01, flush_interval=600) as net:
        net.server._context.address_rate._empty_at[None] = (inf, inf)
        ann = await net.connect(room=None)
        ann.send("/ping first", "/ping second")
        assert (await ann.through("too_fast"))[0] == "* pong first"


@pytest.mark.parametrize(
    ("limit", "mend", "line"),
    [("max_rate", "their room's max_rate", "hi"), ("max_byte_rate", "--max-byte-rate from 65536", LONG_LINE)],
)
async def test_a_throttled_session_is_counted_and_logged_once_with_what_to_raise(limit, mend, line, logs):
    async with serving(Room, metrics_port=0) as net:
        ann, calm = await net.connect("ann"), await net.connect("calm")
        calm.send(*["hi"] * 500, "/ping")
        await calm.through("pong")
        ann.send(*[line] * (650 if limit == "max_rate" else 90), "/ping")
        await ann.through("pong")
        counts = {
            each: await net.metric(f'jobserver_throttled_sessions_total{{limit="{each}"}}')
            for each in ("max_rate", "max_byte_rate")
        }
    assert counts == dict.fromkeys(counts, 0) | {limit: 1}
    (entry,) = [entry for entry in logs if entry["event"] == "throttled"]
    assert (entry["log_level"], entry["session"], entry["limit"]) == ("warning", "ann", limit)
    assert f"raise {mend}" in entry["mend"]


@pytest.mark.parametrize(("seconds_a_line", "lines_in_a_turn"), [(0, 300), (0.0009, 2), (1, 1)])
def test_input_gives_up_the_loop_by_time_and_not_by_count(seconds_a_line, lines_in_a_turn, monkeypatch):
    ticks = count()
    monkeypatch.setattr(_reader, "monotonic", lambda: next(ticks) * seconds_a_line)
    with Sim(Chat) as sim:
        ann = sim.connect("ann")
        shedder = ann._link._shedder = LoadShedder(sim._hub)
        shedder.clear_until = inf
        ann.send("\n".join(map(str, range(300))))
        assert ann._client.membership.posted == lines_in_a_turn
        sim.advance(1)
        assert ann.read() == [f"<ann> {number}" for number in range(300)]
