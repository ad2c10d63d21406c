"""A session's rate: its room sets it, reconnecting doesn't renew it, and input that waits for it is never lost."""

from itertools import takewhile

import pytest

from jobserver import Room, SavedRoom, User
from jobserver.games import Chat
from tests.internals import held_connections, set_limits
from tests.support import serving, until

LONG_LINE = "x" * 4000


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
        await until(lambda: held_connections(net.server) == (0, 0))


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
        (session,) = [session for room in net.server.rooms.values() for session in room.sessions]
        burst = sum(takewhile(bool, (session.afford("") for _ in range(1000))))
    assert 4.5 * rate <= burst <= 5.5 * rate if rate else burst == 1000  # five seconds' worth


async def test_a_client_is_told_once_each_time_that_it_falls_behind(monkeypatch):
    set_limits(monkeypatch, too_fast_seconds=0.3)
    async with serving(Room) as net:
        ann = await net.connect("ann")
        for lines, times in ((500, 0), (220, 1), (120, 1)):
            ann.send(*["up"] * lines, "/ping")
            assert [line[:10] for line in await ann.through("pong")] == ["! too_fast"] * times + ["* pong"]


async def test_at_a_very_low_rate_a_first_line_still_runs():
    async with serving(max_rate=0.01, flush_interval=600) as net:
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
