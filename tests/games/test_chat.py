import asyncio
import socket

import pytest

from jobserver.games import Chat, chat
from jobserver.testing import Sim
from tests.framed import PacketClient
from tests.support import serving, until


@pytest.fixture
def sim():
    with Sim(Chat) as sim:
        yield sim


def chat_of(client):
    return [line for line in client.read() if line.startswith("<")]


def test_everyone_hears_a_line_and_joins_and_leaves_are_announced(sim):
    ann, bob = sim.connect("ann"), sim.connect("bob")
    bob.send("안녕\n/quit")
    sim.advance(0.25)
    assert ann.read() == ["* bob joined.", "<bob> 안녕", "* bob left."]
    assert bob.read() == ["<bob> 안녕", "* Bye."]


def test_a_crowd_is_not_announced_and_a_room_holds_a_thousand(sim):
    clients = [sim.connect() for _ in range(1001)]
    clients[500].close()
    sim.advance(0.25)
    assert len(clients[0].read()) == 99
    assert clients[-1].read()[0].startswith("! room_full")


def test_a_crowded_lobby_refuses_chat(sim):
    clients = [sim.connect(room="lobby") for _ in range(1001)]
    clients[-1].send("hello")
    sim.advance(0.25)
    assert clients[-1].read()[0].startswith("! lobby_crowded")


@pytest.mark.parametrize(
    ("duration", "seconds"),
    [("2", 2), ("1.5", 1.5), ("1,5", 1.5), ("500ms", 0.5), ("2S", 2), ("3m", 180), ("1h", 3600)],
)
def test_after_speaks_when_due(sim, duration, seconds):
    ann = sim.connect("ann")
    ann.send(f"/After {duration} hi  there")
    sim.advance(seconds - 0.25)
    assert chat_of(ann) == []
    sim.advance(0.25)
    assert chat_of(ann) == ["<ann> hi  there"]


@pytest.mark.parametrize(
    "line",
    [f"/after {word} hi" for word in ("soon", "-1", "nan", "inf", "1e3", "1,500", "2d", "9" * 400)]
    + ["/after", "/after 2", "/every 999ms hi"],
)
def test_a_bad_duration_is_refused(sim, line):
    ann = sim.connect("ann")
    ann.send(line)
    sim.advance(0.25)
    assert ann.read()[0].startswith("! bad_duration:")


def answers(sim, *lines):
    ann = sim.connect("ann")
    ann.send("\n".join(lines))
    sim.advance(0.25)
    return ann.read()


@pytest.mark.parametrize(
    ("seconds", "shown", "spellings"),
    [
        (0.5, "0.5 s", [".5", "500 ms", "500 milliseconds", "0,5초"]),
        (5, "5 s", ["５", "5 s", "5 secs", "5초", "5 초 뒤에"]),
        (90, "1 min 30 s", ["90", "90 seconds", "1m30s", "1.5 min", "1분 30초", "1분 반"]),
        (300, "5 min", ["5 min", "5min", "5 Mins.", "5 minutes,", "5 m:", "５ ｍｉｎ", "5\u3000min", "5\xa0min"]),
        (300, "5 min", ["5분", "5 분", "５분", "5분 후에", "5분후", "5분 뒤", "5분마다"]),
        (3960, "1 h 6 min", ["1.1h"]),
        (5400, "1 h 30 min", ["1h 30m", "1h30m", "1 h 30 min", "1 hr. 30 min.", "1 hour and a half"]),
        (5400, "1 h 30 min", ["1시간 30분", "1시간30분 후에", "1시간 반", "1시간반 뒤에"]),
        (7500, "2 h 5 min", ["2 hours and 5 minutes", "2 hours, 5 minutes", "2 hours, and 5 minutes"]),
        (360_001.5, "100 h 1.5 s", ["100h 1s 500ms"]),
    ],
)
def test_a_duration_is_read_as_people_type_it(sim, seconds, shown, spellings):
    ann = sim.connect("ann")
    for spelling in spellings:
        ann.send(f"/after {spelling} Ｔea 차")
    sim.advance(seconds - 0.25)
    assert ann.read() == [f"* Timer {n} is set, after {shown}." for n in range(1, len(spellings) + 1)]
    sim.advance(0.25)
    assert ann.read() == ["<ann> Ｔea 차"] * len(spellings)


@pytest.mark.parametrize(
    ("duration", "text"),
    [
        *[("5", text) for text in ("mint tea", "hi", "today", "as if", "s'mores", ":D", "wait a minute", "one more")],
        *[("5", text) for text in ("분위기 좋다", "초대할게", "시작", "일어나", "점심 시간")],
        *[("5s", text) for text in ("minutes are up", "months", "tennis", "and then", '"5 min left"')],
        *[("5초", text) for text in ("반가워", "후추 사기", "시간 됐다", "일 시작", "이사 준비")],
    ],
)
def test_a_text_that_only_looks_like_more_of_the_time_is_said_whole(sim, duration, text):
    ann = sim.connect("ann")
    ann.send(f"/after {duration} {text}")
    sim.advance(5)
    assert ann.read() == ["* Timer 1 is set, after 5 s.", f"<ann> {text}"]


HINT = "use ms, s, min or h, the largest first, as in 90s, 5 min, 1h 30m or 5분"


@pytest.mark.parametrize(
    "duration",
    [
        *("5 days", "5 Months", "1 wk", "2 d", "5 pm", "5 o'clock", "5-10 min", "five min", "an hour"),
        *("3일", "3 일", "３ 일 후에", "2 개월", "1 주일", "5 시에", "5시 30분", "5 분만", "5분쯤", "오분", "한 시간"),
    ],
)
def test_a_time_that_cannot_be_read_is_refused(sim, duration):
    assert answers(sim, f"/after {duration} tea", "/timers") == [
        f'! bad_duration: can\'t read a time at the start of "{duration} tea"; {HINT}',
        "* You have no timers.",
    ]


@pytest.mark.parametrize(
    ("start", "rest"),
    [
        *[("1", rest) for rest in ("1/2 hours", "½ h", "and a half", "to 2 min", "more minute", "work days", "000 ms")],
        *[("1h", rest) for rest in ("30", "and 30", "+ 5m", "2 days", "thirty", "five min", "and a quarter")],
        *[("1시간", rest) for rest in ("30", "삼십분", "십 분 후에", "30분쯤", "반쯤", "하고 30분")],
        *[("30s", "1m"), ("10m", "5 minutes left")],
    ],
)
def test_what_could_be_time_or_text_is_refused(sim, start, rest):
    assert answers(sim, f"/after {start} {rest} tea") == [
        f'! bad_duration: "{rest} tea" could be more of the time; {HINT}, or put the text in quotes'
    ]


@pytest.mark.parametrize(("duration", "number"), [("1:30", "1:30"), ("１：３０", "1:30"), ("1h 1,500 ms", "1,500")])
def test_a_number_that_could_mean_two_things_is_refused(sim, duration, number):
    assert answers(sim, f"/after {duration} tea") == [
        f"! bad_duration: {number} could mean two things; write it like 1500, 1.5, 1h 30m or 1m 30s"
    ]


@pytest.mark.parametrize("arguments", ["", "5 min", "1h 30m", "5분 후에"])
def test_a_timer_needs_a_text(sim, arguments):
    assert answers(sim, f"/after {arguments}") == [
        "! bad_duration: give a time and then a text, as in /after 5 min tea"
    ]


def test_long_timers_are_listed_as_people_read_them(sim):
    ann = sim.connect("ann")
    ann.send("/after 5400 tea\n/every 2분마다 물")
    sim.advance(0.75)
    ann.read()
    ann.send("/timers")
    sim.advance(0.25)
    assert ann.read() == [
        "* Timer 1, due in 1 h 29 min 59 s, after 1 h 30 min: tea",
        "* Timer 2, due in 1 min 59 s, every 2 min: 물",
    ]


def test_timers_are_listed_cancelled_and_limited(sim):
    ann = sim.connect("ann")
    ann.send("/every 2s tick\n" * 17)
    sim.advance(0.5)
    assert ann.read()[-1].startswith("! too_many_timers")
    ann.send("".join(f"/cancel {n}\n" for n in range(2, 17)) + "/cancel ²\n/timers")
    sim.advance(3.5)
    assert ann.read()[-4:] == [
        "! bad_timer: you have no timer with that id; see /timers",
        "* Timer 1, due in 1.5 s, every 2 s: tick",
        *["<ann> tick"] * 2,
    ]


def test_timers_end_when_their_owner_leaves(sim):
    ann, bob = sim.connect("ann"), sim.connect("bob")
    ann.send("/every 1 tick\n/after 1 once\n/join r2")
    sim.advance(5)
    assert (chat_of(ann), chat_of(bob), sim.rooms["r1"].timer.pending) == ([], [], 0)


TOUR = [
    "/after 5 min tea",
    "/join r1",
    "/every 1h bell",
    "/after 2h nap",
    "/after 3h up",
    "/cancel 2",
    "hi",
    "/join r2",
]
TOUR += ["/leave", "/after 1h late", "/quit"]
TOUR_OUTPUT = [
    "* Timer 1 is set, after 5 min.",
    "* Timer 1 is cancelled, as you left lobby (after 5 min: tea).",
    "* You joined r1.",
    "* Timer 1 is set, every 1 h.",
    "* Timer 2 is set, after 2 h.",
    "* Timer 3 is set, after 3 h.",
    "* Timer 2 is cancelled.",
    "<ann> hi",
    "* Timer 1 is cancelled, as you left r1 (every 1 h: bell).",
    "* Timer 3 is cancelled, as you left r1 (after 3 h: up).",
    "* You joined r2.",
    "* You joined lobby.",
    "* Timer 1 is set, after 1 h.",
    "* Timer 1 is cancelled, as you left lobby (after 1 h: late).",
    "* Bye.",
]


def test_a_leaver_is_told_which_timers_are_cancelled(new_sim):
    with new_sim({"chat": Chat, "lobby": Chat}) as sim:
        ann = sim.connect("ann", "lobby")
        ann.send("\n".join(TOUR))
        sim.advance(5)
        assert ann.read() == TOUR_OUTPUT


async def test_a_leaver_is_told_on_telnet():
    async with serving() as net:
        ann = await net.connect("ann", None)
        ann.send(*TOUR)
        assert await ann.rest() == TOUR_OUTPUT


def test_a_leaver_is_told_by_a_room_on_another_node(cluster):
    one, two = [cluster.node("--room", "lobby=jobserver.games:Chat") for _ in range(2)]
    one.connect("bob", "r1")
    ann = two.connect("ann")
    ann.send(*TOUR)
    assert ann.rest() == TOUR_OUTPUT


def test_a_move_that_is_refused_cancels_no_timer(sim):
    ann = sim.connect("ann")
    ann.send("/after 2 tea\n/join cards:r2")
    sim.advance(2)
    assert [line.split(":")[0] for line in ann.read()] == ["* Timer 1 is set, after 2 s.", "! bad_room", "<ann> tea"]


def test_a_rename_is_announced_to_the_others_unless_they_are_a_crowd(sim):
    ann, bob = sim.connect("ann"), sim.connect("bob")
    bob.send("/name 철수")
    sim.advance(0.25)
    assert (ann.read(), bob.read()) == (["* bob joined.", "* bob is now 철수."], ["* You are now 철수."])
    for _ in range(99):
        sim.connect()
    bob.send("/name bob")
    sim.advance(0.25)
    assert not [line for line in ann.read() if "is now" in line]


def test_the_lobby_announces_no_guest_who_is_dropped_at_once(sim):
    ann = sim.connect("ann", "lobby")
    probe = sim.connect(room="lobby")
    sim.advance(0.9)
    probe.close()
    sim.advance(5)
    assert (ann.read(), sim.rooms["lobby"].timer.pending) == ([], 0)


def test_a_guest_who_stays_is_announced_to_those_who_came_before(sim):
    ann, guest, bob = (sim.connect(name, "lobby") for name in ("ann", None, "bob"))
    sim.advance(1)
    guest.close()
    sim.advance(0.25)
    assert ann.read() == ["* bob joined.", "* guest-2 joined.", "* guest-2 left."]
    assert bob.read() == ["* guest-2 left."]


@pytest.mark.parametrize(
    ("line", "news"),
    [
        ("hi", "<guest-2> hi"),
        ("/name bob", "* guest-2 is now bob."),
        *[(line, "* guest-2 left.") for line in ("/join r1", "/quit")],
    ],
)
def test_a_guest_who_does_something_is_announced_first_and_once(sim, line, news):
    ann = sim.connect("ann", "lobby")
    sim.connect(room="lobby").send(line)
    sim.advance(0.25)
    assert ann.read() == ["* guest-2 joined.", news]
    sim.advance(5)
    assert ann.read() == []


async def test_neither_a_probe_nor_a_resume_shows_in_a_real_lobby(monkeypatch):
    monkeypatch.setattr(chat, "_ARRIVAL_SECONDS", 600)
    async with serving(packet_port=0) as net:

        def visit():
            phone = PacketClient(net.server.packet_port).get_token()
            phone.ask("/join r1", "You joined")
            socket.create_connection(("127.0.0.1", net.server.port)).close()
            again = PacketClient(net.server.packet_port)
            assert again.resume(phone).startswith("* Resumed")
            phone.close(), again.close()

        ann = await net.connect("ann", None)
        await asyncio.to_thread(visit)
        await until(lambda: len(net.server.rooms["lobby"].sessions) == 1)
        ann.send("done")
        assert await ann.through("done") == ["* guest-2 joined.", "* guest-2 left.", "<ann> done"]
