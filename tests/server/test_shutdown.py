import asyncio
import re
import signal
import sys
import time
from pathlib import Path

import pytest

from jobserver import JobTimer, Room, Server
from tests.support import Harness, ServerProcess, both_loops, http_get, metric, wait_until


class Loud(Room):
    def on_message(self, session, text):
        if text == "hang":
            print("hanging", flush=True)
            time.sleep(600)
        elif text == "hang a thread":
            self.spawn(asyncio.to_thread(time.sleep, 600))
        elif text == "kick me":
            session.send("x" * 300_000)
            session.kick("enough")
        elif text == "fill":
            session.send("x" * 20_000_000)
        else:
            self.broadcast(text, sender=session)


FLAGS = ("--room", "loud=tests.server.test_shutdown:Loud", "--metrics-port", 0)


@both_loops
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["TERM", "INT"])
def test_a_signal_delivers_queued_chat_and_exits_zero_despite_a_client_that_does_not_read(loop, number):
    with ServerProcess(*FLAGS, "--loop", loop, "--flush-interval", 600, "--shutdown-timeout", 3) as server:
        ann, idle = server.connect("ann", "r1"), server.connect("idle", "r1")
        deaf = server.connect("deaf", "r1", receive_buffer=2048)
        deaf.ask("fill\n/ping", "pong")
        ann.send(*map(str, range(50)), "/ping")
        ann.through("pong")
        server.process.send_signal(number)
        expected = [*(f"<ann> {n}" for n in range(50)), "* Server is shutting down."]
        assert ann.rest() == idle.rest() == expected
        assert http_get(server.metrics_port, "/healthz") == (503, "shutting down\n")
        with pytest.raises(ConnectionRefusedError):
            server.connect()
        assert server.process.wait(20) == 0
        assert "shutdown timed out" in server.log_text() and "Traceback" not in server.log_text()


@both_loops
def test_a_stuck_loop_fails_the_health_check_and_a_second_signal_ends_it(loop):
    with ServerProcess(*FLAGS, "--loop", loop, "--shutdown-timeout", 600) as server:
        assert http_get(server.metrics_port, "/healthz") == (200, "ok\n")
        server.connect("ann", "r1").send("hang")
        assert server.process.stdout.readline() == "hanging\n"
        wait_until(lambda: "stuck" in http_get(server.metrics_port, "/healthz")[1])
        assert metric(server.metrics_port, "jobserver_sessions") == 1
        server.process.send_signal(signal.SIGINT)
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(20) - 128 in (signal.SIGINT, signal.SIGTERM)  # together, either may be the second


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_only_the_main_thread_takes_signals():
    with ServerProcess(*FLAGS) as server:

        def takers():
            tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
            masks = {int(task.name): re.search(r"SigBlk:\s*(\w+)", (task / "status").read_text())[1] for task in tasks}
            return [thread for thread, mask in masks.items() if not int(mask, 16) >> (signal.SIGTERM - 1) & 1]

        wait_until(lambda: takers() == [server.process.pid])


def test_a_thread_that_hangs_does_not_hold_up_the_exit():
    with ServerProcess(*FLAGS, "--shutdown-timeout", 1) as server:
        server.connect("ann", "r1").ask("hang a thread\ndone", "done")
        server.process.terminate()
        assert server.process.wait(20) == 0


@both_loops
@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
def test_a_slow_reader_that_talks_during_a_close_still_gets_everything(loop, secure, tls):
    settings, context = tls
    with ServerProcess(*FLAGS, "--loop", loop, *["--tls-cert", settings["tls_cert"]] * secure) as server:
        ann = server.connect("ann", "r1", receive_buffer=8192, tls=context if secure else None)
        ann.send("kick me")
        wait_until(lambda: metric(server.metrics_port, "jobserver_sessions") == 0)
        time.sleep(0.5)
        ann.send("/ping")
        assert ann.through("kicked") == ["x" * 300_000, "! kicked: enough"]


async def test_every_hook_and_save_comes_before_the_first_goodbye():
    events = []

    def goodbyes():
        return metric(server.metrics_port, 'jobserver_disconnects_total{reason="shutdown"}')

    class Saving(Room):
        empty_timeout = 600

        def on_leave(self, session, reason):
            events.append(("leave", goodbyes()))

        def on_close(self):
            self.spawn(self.save())

        async def save(self):
            await asyncio.sleep(0)
            events.append(("saved", goodbyes()))

    async with Server(Saving, port=0, metrics_port=0, shutdown_timeout=60) as server:
        clients = [await Harness(server).connect(room=f"r{number}") for number in range(20)]
    assert events == [("leave", 0)] * 20 + [("saved", 0)] * 20
    for client in clients:
        assert await client.rest() == ["* Server is shutting down."]
        client.writer.close()


async def test_with_no_time_at_all_hooks_still_run_and_cancelled_saves_are_counted_as_an_error(logs):
    events = []

    class Saving(Room):
        def on_leave(self, session, reason):
            events.append(reason)

        def on_close(self):
            self.spawn(asyncio.sleep(600))

    async with Server(Saving, port=0, shutdown_timeout=0) as server:
        clients = [await Harness(server).connect(room=f"r{number}") for number in range(3)]
    (error,) = [entry for entry in logs if entry["log_level"] == "error"]
    assert (events, error["on_leave"], error["on_close"], error["spawned"]) == (["closed"] * 3, 0, 0, 3)
    for client in clients:
        client.writer.close()


def test_an_exit_at_the_limit_says_how_many_hooks_it_skips():
    with ServerProcess(*FLAGS, "--shutdown-timeout", 0.5) as server:
        server.connect("bob", "r2"), server.connect("ann", "r1").send("hang")
        assert server.process.stdout.readline() == "hanging\n"
        server.process.terminate()
        assert server.process.wait(20) == 0
        (error,) = [entry for entry in server.logs() if entry["level"] == "error"]
        assert (error["on_leave"], error["on_close"]) == (2, 3)


async def test_shutdown_runs_hooks_waits_for_saves_and_leaves_nothing_behind():
    events = []

    class Saving(Room):
        def on_message(self, session, text):
            self.broadcast(text, sender=session)

        def on_leave(self, session, reason):
            self.spawn(self.save(reason))

        async def save(self, reason):
            await asyncio.sleep(0.3)
            events.append(f"saved {reason}")

        def on_close(self):
            events.append("closed")

    async with Server(Saving, port=0, flush_interval=600) as server:
        ann = await Harness(server).connect("ann")
        ann.send("/ping", "a", "/name bob", "b")
        await ann.through("pong")
    assert await ann.rest() == ["<ann> a", "* You are now bob.", "<bob> b", "* Server is shutting down."]
    assert (events, dict(server.rooms), JobTimer.instance().pending) == (["closed", "saved closed"], {}, 0)
    ann.writer.close()
