"""While flushes run late, input waits: fairly, and without loss."""

import time

from jobserver import Room
from tests.internals import overloaded, set_limits
from tests.support import bytes_in_transit, linux_only, serving


async def test_a_flood_on_slow_rooms_is_held_back_and_arrives_whole(monkeypatch, logs):
    class Slow(Room):
        def on_message(self, session, text):
            time.sleep(0.0005)
            session.send(text)

    set_limits(monkeypatch, overload_seconds=0, overload_log_seconds=0)
    lines = [f"{number} {'가' * 20}" for number in range(300)]
    async with serving(Slow, max_rate=0, max_byte_rate=0) as net:
        clients = [await net.connect(room=f"r{number % 2}") for number in range(4)]
        for client in clients:
            client.send(*lines)
            client.writer.write_eof()
        assert [await client.rest() for client in clients] == [lines] * 4
    assert "overloaded; holding input back" in [entry["event"] for entry in logs]


@linux_only
async def test_input_that_waits_is_kept_small_fails_the_health_check_and_is_no_idleness():
    async with serving(metrics_port=0, idle_timeout=1.8, max_rate=0, max_byte_rate=0) as net:
        ann = await net.connect("ann")
        with overloaded(net.server):
            ann.send(*["x" * 98] * 500)
            await net.until_health("input")
            assert bytes_in_transit(ann) >= 100 * 500 - 4096
        assert await ann.chat(500) == ["<ann> " + "x" * 98] * 500
