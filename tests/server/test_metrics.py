import asyncio
import gzip
import socket
import time

from jobserver import JobTimer, Room
from jobserver.games import Chat
from tests.internals import timer_task
from tests.support import http_get, serving


async def test_metrics_count_what_happened_and_each_server_has_its_own():
    async with serving(metrics_port=0) as net, serving(metrics_port=0) as other:
        ann, bob = await net.connect("ann"), await net.connect("bob")
        net.server.rooms["r1"].push(lambda: 1 / 0)
        ann.send("/after 1h later", "hello")
        await bob.through("hello")
        bob.send("/quit")
        await bob.rest()
        await ann.through("bob left")
        expected = {
            "jobserver_sessions": 1,
            "jobserver_rooms": 2,
            "jobserver_pending_jobs": 1,
            "jobserver_lines_in_total": 7,
            "jobserver_lines_out_total": 10,
            "jobserver_job_errors_total": 1,
            'jobserver_disconnects_total{reason="quit"}': 1,
            'jobserver_disconnects_total{reason="backlog"}': 0,
        }
        assert {name: await net.metric(name) for name in expected} == expected
        assert await net.metric("jobserver_flush_lateness_seconds_count") > 0
        assert await net.metric("jobserver_flush_duration_seconds_count") > 0
        assert await other.metric("jobserver_lines_in_total") == 0


async def test_cpu_time_and_flushes_are_counted_by_kind_and_outlast_their_rooms():
    class Heavy(Room):
        def on_message(self, session, text):
            end = time.thread_time() + 0.1
            while time.thread_time() < end:
                pass
            time.sleep(0.2)
            self.close()

    async with serving({"chat": Chat, "heavy": Heavy}, metrics_port=0) as net:
        ann = await net.connect("ann", "heavy:h")
        ann.send("go")
        await ann.through("joined lobby")
        assert 0.1 <= await net.metric('jobserver_room_cpu_seconds_total{kind="heavy"}') < 0.3
        assert await net.metric('jobserver_room_flushes_total{kind="heavy"}') >= 1
        assert await net.metric('jobserver_room_cpu_seconds_total{kind="lobby"}') > 0
        assert await net.metric('jobserver_room_cpu_seconds_total{kind="chat"}') == 0
        assert await net.metric('jobserver_room_flushes_total{kind="chat"}') == 0


async def test_other_paths_are_not_found_and_a_stuck_timer_is_unhealthy():
    async with serving(metrics_port=0) as net:

        async def status(path, method="GET"):
            return (await asyncio.to_thread(http_get, net.server.metrics_port, path, method))[0]

        assert (await status("/healthz"), await status("/anything")) == (200, 404)
        assert (await status("/healthz", "OPTIONS"), await status("/", "OPTIONS")) == (200, 200)
        timer_task().cancel()
        while await status("/healthz") != 503:
            await asyncio.sleep(0.1)
        assert await status("/healthz", "OPTIONS") == 503
        JobTimer.instance().after(0, int)  # which starts it again


async def test_metrics_are_served_in_the_form_that_is_asked_for():
    def ask(request):
        with socket.create_connection(("127.0.0.1", net.server.metrics_port), 20) as sock, sock.makefile("rb") as file:
            sock.sendall(f"{request}\r\n\r\n".encode())
            return file.read().split(b"\r\n\r\n", 1)

    async with serving(metrics_port=0) as net:
        for path in ("/metrics", "/healthz"):
            head, body = await asyncio.to_thread(ask, f"HEAD {path} HTTP/1.0")
            assert (head.split()[1], body) == (b"200", b"")
        headers = "Accept: application/openmetrics-text; version=1.0.0\r\nAccept-Encoding: gzip"
        head, body = await asyncio.to_thread(ask, f"GET /metrics HTTP/1.0\r\n{headers}")
        one = (await asyncio.to_thread(ask, "GET /metrics?name[]=jobserver_rooms HTTP/1.0"))[1]
    assert [line for line in one.splitlines() if not line.startswith(b"#")] == [b"jobserver_rooms 1.0"]
    assert b"application/openmetrics-text" in head and b"jobserver_rooms 1.0" in gzip.decompress(body)
