"""One bad client must not hurt another. Each time, a bystander in the same room gets every line."""

import asyncio
import contextlib
import signal
import socket
import ssl
import struct
import sys
import time

import pytest

from jobserver import JobTimer, Room
from tests.framed import PacketClient, upgrade_request
from tests.internals import abort_unnoticed, set_limits
from tests.support import (
    ServerProcess,
    both_loops,
    bytes_in_transit,
    linux_only,
    metric,
    servers_end,
    serving,
    until,
    wait_until,
)

ONE_READ = 256 * 1024


async def hears_itself(bystander, count=10):
    for n in range(count):
        bystander.send(f"still here {n}")
        assert await bystander.chat(1, "ann") == [f"<ann> still here {n}"]


def cut_off(logs):
    """The sessions that the server has disconnected, with its reasons."""
    return {entry["session"]: entry["reason"] for entry in logs if entry["event"] == "disconnected"}


def limit_send_buffer(sock, size):
    with servers_end(sock) as theirs:
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, size)


async def deaf_client(net, name="deaf"):
    """The socket of a client that joins, and then never reads."""
    sock = socket.socket()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
    sock.connect(("127.0.0.1", net.server.port))
    sock.sendall(f"/join r1\n/name {name}\n".encode())
    await until(lambda: name in [session.name for session in net.server.rooms["r1"].sessions])
    limit_send_buffer(sock, 2048)
    sock.setblocking(False)
    return sock


async def test_a_client_that_stops_reading_is_cut_off(logs):
    async with serving(max_backlog=50_000, metrics_port=0) as net:
        ann = await net.connect("ann")
        room = net.server.rooms["r1"]
        with await deaf_client(net):
            for n in range(20):
                room.broadcast(f"<room> {n} {'x' * 10_000}")
                assert (await ann.chat(1))[0].startswith(f"<room> {n} ")
                assert await net.metric("jobserver_backlog_bytes") < 62_000
            assert (len(room.sessions), cut_off(logs)) == (1, {"deaf": "backlog"})


async def test_a_client_that_is_cut_off_as_it_is_kicked_counts_as_cut_off(logs):
    async with serving(Room, max_backlog=1000, metrics_port=0) as net:
        await net.connect("ann")
        room = net.server.rooms["r1"]
        with await deaf_client(net):
            deaf = room.sessions[1]
            deaf.send("x" * 100_000)
            await net.until_metric("jobserver_backlog_bytes", bool)
            room.push(lambda: (deaf.send("x" * 2000), deaf.kick()))
            await until(lambda: cut_off(logs))
    assert cut_off(logs) == {"deaf": "backlog"}


async def test_one_large_flush_is_no_backlog():
    async with serving(Room, max_backlog=1000, metrics_port=0) as net:
        ann = await net.connect("ann")
        limit_send_buffer(ann.writer.get_extra_info("socket"), 65536)
        ann.writer.transport.pause_reading()
        net.server.rooms["r1"].broadcast("x" * 4_000_000)
        await net.until_metric("jobserver_backlog_bytes", bool)
        ann.send("/ping")
        await net.until_metric("jobserver_lines_in_total", lambda lines: lines == 3)
        ann.writer.transport.resume_reading()
        assert list(map(len, await ann.through("pong"))) == [4_000_000, 6]


async def test_past_the_total_backlog_the_largest_is_cut_off(logs):
    async with serving(max_total_backlog=300_000) as net:
        ann = await net.connect("ann")
        with await deaf_client(net, "small"), await deaf_client(net, "large"):
            _, small, large = net.server.rooms["r1"].sessions
            small.send("x" * 120_000)
            large.send("x" * 250_000)
            await hears_itself(ann)
            assert cut_off(logs) == {"large": "total_backlog"}


async def test_a_backlog_is_seen_through_tls(tls, logs):
    settings, context = tls
    async with serving(**settings) as net:
        deaf, ann = await net.connect("deaf", ssl=context), await net.connect("ann", ssl=context)
        deaf.writer.transport.pause_reading()
        room = net.server.rooms["r1"]
        room.sessions[0].send("x" * 40_000_000)
        await hears_itself(ann)
        assert (len(room.sessions), cut_off(logs)) == (1, {"deaf": "backlog"})


async def test_a_tls_backlog_is_still_seen_after_the_client_has_read_a_little(tls, logs):
    settings, context = tls
    async with serving(**settings) as net:
        slow, ann = await net.connect("slow", ssl=context), await net.connect("ann", ssl=context)
        await slow.through("ann joined")
        room = net.server.rooms["r1"]
        room.sessions[0].send("x" * 60_000_000)
        await slow.reader.readexactly(12_000_000)
        slow.writer.transport.pause_reading()
        await hears_itself(ann)
        assert (len(room.sessions), cut_off(logs)) == (1, {"slow": "backlog"})


@both_loops
def test_output_that_waits_for_tls_is_still_sent_after_the_clients_goodbye(loop, tls):
    settings, context = tls
    flags = ("--loop", loop, "--tls-cert", settings["tls_cert"], "--room", "loud=tests.server.test_shutdown:Loud")
    with ServerProcess(*flags) as server, socket.create_connection(("127.0.0.1", server.port), 20) as sock:
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        secure, received = context.wrap_bio(incoming, outgoing, server_hostname="127.0.0.1"), bytearray()

        def read_through(text):
            while text not in received[-20_000:]:
                try:
                    received.extend(secure.read(16384))
                except ssl.SSLWantReadError:
                    sock.sendall(outgoing.read())
                    assert incoming.write(sock.recv(65536)), f"it ended after {len(received)} bytes"

        read_through(b"Welcome")
        secure.write(b"/join r1\nfill\n")
        read_through(b"xxx")
        with contextlib.suppress(ssl.SSLWantReadError):
            while True:
                received.extend(secure.read(16384))
        with contextlib.suppress(ssl.SSLWantReadError):
            secure.unwrap()
        sock.sendall(outgoing.read())
        read_through(b"x\r\n")
        assert len(received) > 20_000_000


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
def test_resets_in_the_middle_of_replies_keep_the_log_short(secure, tls):
    settings, context = tls
    with ServerProcess(
        "--loop", "asyncio", "--metrics-port", 0, "--max-rate", 0, *["--tls-cert", settings["tls_cert"]] * secure
    ) as server:
        for _ in range(20):
            sock = socket.create_connection(("127.0.0.1", server.port))
            with context.wrap_socket(sock, server_hostname="127.0.0.1") if secure else sock as sock:
                sock.recv(100)
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                sock.sendall(b"/ping\n" * 90)
        wait_until(lambda: metric(server.metrics_port, "jobserver_sessions") == 0)
        assert len(server.logs()) < 15


@pytest.mark.parametrize("request_bytes", [b"/ping " + b"x" * 50 + b"\n", b"\xff\xfd\x06"], ids=["ping", "telnet"])
async def test_unread_replies_are_a_backlog_too(request_bytes, logs):
    async with serving(max_backlog=10_000, max_rate=0, max_byte_rate=0) as net:
        ann = await net.connect("ann")
        with await deaf_client(net) as sock:
            with contextlib.suppress(ConnectionError):
                await asyncio.get_running_loop().sock_sendall(sock, request_bytes * (200_000 // len(request_bytes)))
            await until(lambda: cut_off(logs) == {"deaf": "backlog"})
        await hears_itself(ann)


@pytest.mark.parametrize(
    "flood", [b"spam\n", b"\n", b"x", b"\xff\xfb\x18", b"\xff\xfa\x18"], ids=["lines", "empty", "endless", "will", "sb"]
)
@linux_only
async def test_a_flood_waits_with_its_sender(flood):
    async with serving(metrics_port=0) as net:
        ann, flooder = await net.connect("ann"), await net.connect("bad")
        started = time.monotonic()
        flooder.writer.write(flood * (30_000_000 // len(flood)))
        await hears_itself(ann, 20)
        taken, lines = 30_000_000 - bytes_in_transit(flooder), await net.metric("jobserver_lines_in_total")
        seconds = time.monotonic() - started
        assert taken <= 2 * ONE_READ + 65536 * (5 + seconds)
        assert lines <= 24 + 101 + 20 * seconds


async def test_two_hundred_pasted_lines_all_arrive_in_order():
    async with serving(max_rate=30) as net:
        ann, bob = await net.connect("ann"), await net.connect("bob")
        started = time.monotonic()
        bob.send(*map(str, range(200)))
        assert await ann.chat(200) == [f"<bob> {n}" for n in range(200)]
        assert time.monotonic() - started >= 49 / 30


async def test_with_no_rate_a_rooms_queue_is_still_bounded():
    async with serving(Room, max_rate=0, max_byte_rate=0, flush_interval=600, metrics_port=0) as net:
        flooder = await net.connect()
        flooder.writer.write(b"x\n" * 10_000)
        await net.until_metric("jobserver_pending_jobs", lambda jobs: jobs >= 2048)
        await net.connect("ann", "r2")  # in which time it would have read on
        assert await net.metric("jobserver_pending_jobs") == 2048


async def test_what_timers_say_counts_against_their_owners_rate():
    async with serving(max_rate=2) as net:
        started = time.monotonic()
        ann = await net.connect("ann")
        ann.send(*["/after 0.2 hi"] * 6)
        await ann.chat(6)
        assert time.monotonic() - started >= (2 + 6 + 6 - 10 - 1) / 2


async def test_a_long_line_is_dropped_and_the_session_stays():
    async with serving(max_line=20) as net:
        ann = await net.connect("ann")
        ann.send("x" * 21)
        assert (await ann.line()).startswith("! line_too_long: that line is over 20 bytes")
        await hears_itself(ann, 1)


async def test_a_reset_just_before_the_flush_harms_nobody(logs):
    async with serving(Room) as net:
        await net.connect("bad")
        ann = await net.connect("ann")
        room = net.server.rooms["r1"]
        room.push(lambda: (abort_unnoticed(net.server, 1), room.broadcast("first")))
        assert await ann.line() == "first"
        for n in range(10):
            other = await net.connect()
            room.broadcast(str(n))
            other.reset()
            assert await ann.line() == str(n)
        await until(lambda: len(room.sessions) == 1)
    assert [entry for entry in logs if entry["log_level"] == "error"] == []


async def test_a_join_as_the_last_member_leaves_ends_in_a_live_room():
    async with serving() as net:
        last = await net.connect()
        for n in range(20):
            joiner = await net.connect(room=None)
            last.send(*["bye"] * (n % 2), "/quit")
            joiner.send("/join r1", f"hello {n}")
            await joiner.through(f"hello {n}")
            await last.rest()
            assert len(net.server.rooms["r1"].sessions) == 1
            last = joiner


async def test_a_full_server_says_so_and_takes_clients_again():
    async with serving(max_sessions=2) as net:
        ann, bob = await net.connect("ann"), await net.connect("bob")
        assert await (await net.open()).rest() == ["! server_full: the server is full; try again later"]
        bob.send("/quit")
        await bob.rest()
        await net.connect("cy")
        await hears_itself(ann)


async def test_a_silent_client_times_out_and_a_talking_one_does_not():
    async with serving(idle_timeout=1) as net:
        ann, silent = await net.connect("ann"), await net.connect(room="quiet")
        ending = asyncio.create_task(silent.rest())
        while not ending.done():
            ann.send("/ping")
            await ann.through("pong")
            await asyncio.sleep(0.1)
        assert ending.result()[-1].startswith("! idle_timeout")
        await hears_itself(ann, 1)


class Hoarder(Room):
    def on_message(self, session, text):
        if text == "hoard":
            self.files = []
            with contextlib.suppress(OSError):
                while True:
                    self.files.append(socket.socket())
        elif text == "free":
            self.files = []
        self.broadcast(text, sender=session)


@both_loops
@pytest.mark.parametrize("used_by", ["clients", "the game"])
def test_more_clients_than_descriptors_are_told_and_accepting_resumes(loop, used_by):
    launcher = ["sh", "-c", f'ulimit -n 80; exec "{sys.executable}" -m jobserver "$@"', "sh"]
    with ServerProcess("--loop", loop, "--room", "h=tests.server.test_limits:Hoarder", launcher=launcher) as server:
        ann = server.connect("ann", "r1")
        if used_by == "the game":
            ann.ask("hoard", "hoard")
        crowd = [socket.create_connection(("127.0.0.1", server.port), 20) for _ in range(200)]
        told = [sock.recv(100) for sock in crowd]
        assert all(b"Welcome" in line or line.startswith(b"! server_full") for line in told)
        assert sum(b"server_full" in line for line in told) > 120
        assert ann.ask("free", "free") == "<ann> free"
        for sock in crowd:
            sock.close()
        wait_until(lambda: b"Welcome" in server.connect().greeting)
        assert len(server.logs()) < 25


@both_loops
def test_a_stall_of_the_server_is_not_counted_against_its_clients(loop):
    flags = ("--idle-timeout", 1, "--resume-timeout", 1, "--packet-port", 0, "--metrics-port", 0, "--loop", loop)
    with ServerProcess(*flags) as server:
        talking, waiting, silent = (server.connect(room=f"r{number}") for number in range(3))
        phone = server.open(PacketClient).get_token()
        phone.reset()
        for each in (talking, waiting):
            each.ask("/ping", "pong")
        server.process.send_signal(signal.SIGSTOP)
        talking.send("meanwhile")
        time.sleep(1.3)
        server.process.send_signal(signal.SIGCONT)
        assert server.open(PacketClient).resume(phone).startswith("* Resumed")
        assert waiting.ask("/ping", "pong", "! ") == "* pong"
        assert talking.chat(1) == ["<guest-1> meanwhile"]
        assert silent.rest()[-1].startswith("! idle_timeout")


async def test_a_stall_does_not_use_up_a_handshakes_time(tls, monkeypatch):
    set_limits(monkeypatch, handshake_seconds=0.8)
    settings, context = tls
    async with serving(metrics_port=0, **settings) as secure, serving(web_port=0, metrics_port=0) as web:
        slow, browser = await secure.open(), await web.open(web.server.web_port)
        for net in (secure, web):
            await net.until_metric("jobserver_sessions", bool)
        time.sleep(1)
        await JobTimer.instance().sleep(0.01)
        browser.writer.write(upgrade_request())
        await slow.writer.start_tls(context, server_hostname="127.0.0.1")
        assert b"Welcome" in await slow.raw_line() and b" 101 " in await browser.raw_line()
