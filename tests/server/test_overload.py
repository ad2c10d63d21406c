"""While flushes run late, input waits: fairly, and without loss."""

import asyncio
import time
from itertools import count

import pytest

from jobserver import Room
from jobserver.games import Chat
from jobserver.rooms import _scheduler
from jobserver.server import _load_shedder, _reader
from jobserver.testing import Sim
from tests.support import http_get, serving, until, wait_until


@pytest.fixture
def sim(monkeypatch):
    """With a valve, whose pulse gets through only when the test flushes the timer. Each look takes a millisecond."""
    ticks = count()
    for module in (_reader, _load_shedder, _scheduler):
        monkeypatch.setattr(module, "monotonic", lambda: next(ticks) / 1000)
    monkeypatch.setattr(_reader, "TURN_SECONDS", 1000)
    with Sim(Chat) as sim:
        sim.shedder = _load_shedder.LoadShedder(sim._hub)
        yield sim


def connect(sim, room):
    client = sim.connect(room=room)
    client._link._shedder = sim.shedder
    return client


def let_through(client):
    return client._client.membership.posted


def test_a_shut_valve_gives_each_client_a_share_and_a_small_room_a_larger_one(sim):
    busy, quiet = [connect(sim, "busy") for _ in range(10)], connect(sim, "quiet")
    while not sim.shedder.is_overloaded(_load_shedder.monotonic()):
        pass
    for client in busy:
        client.send("\n".join(map(str, range(30))))
    quiet.send("\n".join(map(str, range(8))))
    assert not any(map(let_through, [*busy, quiet])) and sim.shedder.lag > 0

    while not let_through(quiet):
        sim._timer.flush()
    assert (let_through(quiet), {let_through(client) for client in busy}) == (8, {2})
    quiet.send("what is left of its share needs no turn")
    assert let_through(quiet) == 9

    sim.advance(1)
    heard = busy[-1].read()
    for client in busy:
        sender = f"<{client._client.name}> "
        assert [line for line in heard if line.startswith(sender)] == [f"{sender}{number}" for number in range(30)]
    assert (sim.shedder.lag, sim.shedder.is_overloaded(_load_shedder.monotonic())) == (0, False)


def test_while_pulses_get_through_nothing_waits(sim):
    ann = connect(sim, "r1")
    for number in range(1, 500):
        ann.send("hi")
        assert let_through(ann) == number
        sim._timer.flush()


async def test_a_flood_on_slow_rooms_is_held_back_and_arrives_whole(monkeypatch):
    class Slow(Room):
        def on_message(self, session, text):
            time.sleep(0.0005)
            session.send(text)

    monkeypatch.setattr(_load_shedder, "LATE_SECONDS", 0)
    lines = [f"{number} {'가' * 20}" for number in range(300)]
    async with serving(Slow, max_rate=0, max_byte_rate=0) as net:
        clients = [await net.connect(room=f"r{number % 2}") for number in range(4)]
        shedder, turns = net.server._context.shedder, []
        monkeypatch.setattr(shedder, "wait", lambda serve, wait=shedder.wait: turns.append(wait(serve)))
        for client in clients:
            client.send(*lines)
            client.writer.write_eof()
        assert [await client.rest() for client in clients] == [lines] * 4
        assert turns


async def test_input_that_waits_is_kept_small_fails_the_health_check_and_is_no_idleness(monkeypatch):
    async with serving(metrics_port=0, idle_timeout=1.8, max_rate=0, max_byte_rate=0) as net:
        ann, shared = await net.connect("ann"), net.server._context
        with monkeypatch.context() as patch:
            patch.setattr(_load_shedder, "LATE_SECONDS", 0)
            patch.setattr(shared.shedder, "_serve", lambda: iter(()))
            await until(
                lambda: (
                    shared.shedder.is_overloaded(time.monotonic()) and not shared.shedder.clear_until > time.monotonic()
                )
            )
            ann.send(*["x" * 98] * 500)
            await asyncio.to_thread(wait_until, lambda: "input" in http_get(net.server.metrics_port, "/healthz")[1])
            (connection,) = shared.handlers
            assert connection.decoder.waiting <= 4096
        shared.shedder._send_probe()
        assert await ann.chat(500) == ["<ann> " + "x" * 98] * 500
