"""The ordinary life of a server, over real sockets."""

import asyncio
import socket
import struct
import time
import unicodedata

import pytest

from jobserver import FrameLoop, Room, Server
from jobserver.wire import text_packet
from tests.internals import set_limits
from tests.support import servers_end, serving, until


async def test_two_clients_chat():
    async with serving() as net:
        ann, bob = await net.connect("ann"), await net.connect("밥")
        bob.send("안녕하세요")
        assert await ann.chat(1) == await bob.chat(1) == ["<밥> 안녕하세요"]
        assert list(net.server.rooms) == ["lobby", "r1"]


@pytest.mark.parametrize(
    ("settings", "start"), [({}, b"\xff\xfd\x00* W"), ({"negotiate": False}, b"* W"), ({"no_negotiate": True}, b"* W")]
)
async def test_the_greeting_opens_with_do_binary_unless_told_not_to(settings, start):
    async with serving(**settings) as net:
        assert (await (await net.open()).raw_line()).startswith(start)


async def test_each_session_has_its_own_encoding():
    async with serving() as net:
        ann, kim = await net.connect("ann"), await net.connect("kim")
        kim.writer.write("안녕\n/encoding cp949\n안녕\n".encode("cp949"))
        assert "/encoding cp949" in await kim.line()
        await kim.through("Encoding is now")
        assert await ann.chat(1) == ["<kim> 안녕"]
        ann.send("반가워😀")
        assert await kim.raw_line() + await kim.raw_line() == "<kim> 안녕\r\n<ann> 반가워?\r\n".encode("cp949")


TYPED = "/name rené\n/join 방\ncafé 안녕\nlast\n"


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (TYPED.encode(), None),
        (TYPED.replace("\n", "\r\n").encode(), None),
        (TYPED.encode("utf-8-sig"), None),
        (unicodedata.normalize("NFD", TYPED).encode(), None),
        (TYPED.rstrip().encode(), None),
        (TYPED.encode("cp949", "ignore"), "/encoding cp949"),
        (TYPED.encode("utf-16"), "UTF-16"),
    ],
    ids=["clean", "crlf", "bom", "decomposed", "no final newline", "cp949", "utf-16"],
)
async def test_a_piped_file_gives_the_same_chat_or_an_error_that_names_the_cause(data, error):
    async with serving() as net:
        client = await net.connect(room=None)
        client.writer.write(data)
        client.writer.write_eof()
        lines = await client.rest()
        if error:
            assert [line for line in lines if line.startswith("! bad_encoding") and error in line]
        else:
            assert lines == ["* You are now rené.", "* You joined 방.", "<rené> café 안녕", "<rené> last"]


class Faulty(Room):
    def on_message(self, session, text):
        if text == "slow":
            time.sleep(0.06)
        elif text == "boom":
            raise KeyError(text)
        self.broadcast(text, sender=session)

    def on_packet(self, session, packet_id, payload):
        self.broadcast_packet(packet_id, payload[::-1])
        self.broadcast("relayed")


async def test_a_job_that_raises_is_logged_a_few_times_and_the_bystander_misses_nothing(logs):
    async with serving(Faulty) as net:
        ann, bob = await net.connect("ann"), await net.connect("bob")
        ann.send(*["boom"] * 50, "after")
        assert [line.split(":")[0] for line in await ann.through("after")][:-1] == ["! internal_error"] * 50
        assert await bob.line() == "<ann> after"
    failures = [entry for entry in logs if entry["event"] == "job failed"]
    assert len(failures) == 5
    assert (failures[0]["room"], failures[0]["session"], type(failures[0]["exc_info"])) == ("r1", "ann", KeyError)


async def test_a_slow_job_is_logged_with_its_room_and_where_it_is_defined(logs):
    async with serving(Faulty) as net:
        ann = await net.connect("ann")
        net.server.rooms["r1"].timer.after(0, time.sleep, 0.06)
        ann.send("slow")
        await ann.line()
    slow = {entry["function"]: entry for entry in logs if entry["event"] == "slow job"}
    assert slow["sleep"]["room"] == "r1"
    assert slow["Faulty.on_message"]["defined_at"] == f"{__file__}:{Faulty.on_message.__code__.co_firstlineno}"


async def test_a_slow_job_is_logged_past_its_flag_with_the_cpu_time_that_tells_work_from_waiting(logs):
    def work():
        end = time.thread_time() + 0.02
        while time.thread_time() < end:
            pass

    class Frames(Room):
        def on_admit(self, session):
            time.sleep(0.02)
            self.timer.after(0, work)
            FrameLoop(self.timer, 10, self.update, self.render)

        def update(self, dt):
            time.sleep(0.02)

        def render(self):
            work()

    def worked():
        slow = [entry for entry in logs if entry["event"] == "slow job" and __file__ in entry["defined_at"]]
        return {entry["function"].rpartition(".")[2]: entry["cpu_seconds"] > 0.015 for entry in slow}

    async with serving(Frames, slow_job=0.01) as net:
        await net.connect()
        await until(lambda: len(worked()) == 4)
    assert worked() == {"on_admit": False, "work": True, "update": False, "render": True}


async def test_a_long_flush_lets_the_loop_run():
    async with serving(Room) as net:
        await net.connect()
        ran = []
        for _ in range(100):
            net.server.rooms["r1"].push(lambda: (time.sleep(0.002), ran.append(1)))
        while (before := len(ran)) < 100:
            await asyncio.sleep(0)
            assert len(ran) - before <= 6


async def test_other_threads_and_loops_can_push_and_call():
    async with serving(Room) as net:
        ann = await net.connect()
        room = net.server.rooms["r1"]

        def elsewhere():
            room.push(room.broadcast, "pushed")
            room.timer.push(room.broadcast, "timed", after=0.01)
            return asyncio.run(room.call(len, room.sessions))

        assert await asyncio.to_thread(elsewhere) == 1
        assert await ann.through("timed") == ["pushed", "timed"]


async def read_packet(client):
    size, packet_id = struct.unpack("<HH", await client.reader.readexactly(4))
    payload = await client.reader.readexactly(size - 4)
    if packet_id != 2:
        return packet_id, payload
    return struct.unpack_from("<i", payload)[0], payload[6:].decode("utf-16-le")


async def test_packet_clients_share_rooms_with_line_clients():
    async with serving(Faulty, packet_port=0) as net:
        ann, engine = await net.connect("ann"), await net.open(net.server.packet_port)
        engine.writer.write(text_packet("/join r1") + text_packet("Hi\n! x") + bytes.fromhex("0600 0700 0102"))
        assert [await read_packet(engine) for _ in range(4)] == [
            *((0, "* You joined r1."), (2, "Hi ! x")),
            *((7, b"\x02\x01"), (0, "relayed")),
        ]
        assert await ann.through("relayed") == ["<guest-2> Hi ! x", "relayed"]
        engine.writer.write(bytes.fromhex("0300 0100"))
        assert (await read_packet(engine))[1].startswith("! bad_packet")
        assert await engine.rest() == []


async def test_tls_covers_both_ports(tls):
    settings, context = tls
    async with serving(packet_port=0, **settings) as net:
        ann, engine = await net.connect("ann", ssl=context), await net.open(net.server.packet_port, ssl=context)
        engine.writer.write(text_packet("/join r1") + text_packet("secret"))
        assert await ann.chat(1) == ["<guest-2> secret"]
        ann.send("/quit")
        assert await ann.rest() == ["* Bye."]


async def test_a_handshake_counts_as_a_session_until_it_times_out(tls, monkeypatch):
    set_limits(monkeypatch, handshake_seconds=1.5)
    settings, context = tls
    async with serving(max_sessions=1, metrics_port=0, **settings) as net:
        silent = await net.open()
        assert (await (await net.open(ssl=context)).line()).startswith("! server_full")
        assert await silent.rest() == []
        await net.until_metric("jobserver_sessions", lambda sessions: sessions == 0)
        await net.connect("ann", ssl=context)


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="Linux only")
async def test_sessions_use_keepalive_that_finds_a_dead_peer_within_a_minute():
    async with serving() as net:
        with servers_end((await net.connect()).writer.get_extra_info("socket")) as sock:
            assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
            timeout = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) / 1000
            assert 0 < 2 * timeout < 60 and sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) < timeout


@pytest.mark.parametrize(
    ("settings", "error"),
    [({"max_lines": 1}, TypeError), ({"port": "7777"}, TypeError), ({"flush_interval": 0}, ValueError)],
)
def test_a_bad_setting_is_refused_by_name(settings, error):
    with pytest.raises(error, match=next(iter(settings))):
        Server(**settings)


async def test_serve_forever_alone_starts_the_server_and_a_cancel_shuts_it_down():
    server = Server(port=0)
    task = asyncio.create_task(server.serve_forever())
    await until(lambda: server.rooms)
    task.cancel()
    await asyncio.wait([task])
    assert not server.rooms
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection("127.0.0.1", server.port)
