import asyncio

import pytest

from jobserver import Room, User
from jobserver.testing import Sim
from tests.two_nodes import loose_ends

NAMES = {"42": "하늘", "43": "하늘"}


async def authenticate(credential):
    if credential == "boom":
        raise KeyError(credential)
    if credential == "slow":
        await asyncio.Event().wait()
    user_id, _, name = credential.partition(" ")
    return User(user_id, name or NAMES[user_id], {"gold": 5}) if name or user_id in NAMES else None


class Diary(Room):
    def __init__(self, name):
        super().__init__(name)
        self.events = []

    def on_join(self, session):
        self.events.append(("join", session.name, session.user_id, session.connected))

    def on_message(self, session, text):
        session.data["said"] = text
        self.broadcast(text, sender=session)

    def on_connection_lost(self, session):
        self.events.append(("lost", session.connected))

    def on_connection_restored(self, session, fresh):
        self.events.append(("restored", session.connected, fresh))

    def on_leave(self, session, reason):
        self.events.append(("leave", session.user_id, reason))


class Kept(Diary):
    empty_timeout = 1000


@pytest.fixture
def sim(new_sim):
    with new_sim({"kept": Kept, "lobby": Diary}, authenticate=authenticate) as sim:
        yield sim
        sim.advance(1)
        assert loose_ends(sim) == {}


async def answers(sim, client, text):
    client.send(text)
    sim.advance(0.5)
    await sim.settle()
    sim.advance(0.5)
    return client.read()


def codes(lines):
    return [line.split(":")[0] for line in lines]


async def test_a_login_enters_the_lobby_anew_with_the_users_name_and_data(sim):
    ann = sim.connect(data={"guest": True})
    assert await answers(sim, ann, "one\n/login 42\ntwo") == [
        *("<guest-1> one", "* Logged in as 하늘.", "* You joined lobby.", "<하늘> two")
    ]
    assert sim.rooms["r1"].events == [("join", "guest-1", None, True), ("leave", None, "moved")]
    (session,) = sim.rooms["lobby"].sessions
    assert (session.id, session.user_id, session.data) == (1, "42", {"gold": 5, "said": "two"})


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("Kim  Min-su", "Kim_Min-su"),
        ("<b>\u3164하늘</b> 🙂", "b하늘b"),
        ("🙂", "player"),
        ("\u0301a", "_\u0301a"),
        ("Guest-1", "_Guest-1"),
        ("x" * 99, "x" * 32),
    ],
)
async def test_a_name_is_made_legal(sim, name, given):
    assert (await answers(sim, sim.connect(), f"/login 7 {name}"))[0] == f"* Logged in as {given}."


async def test_a_taken_name_is_suffixed(sim):
    told = [(await answers(sim, sim.connect(), f"/login {n} {'가' * 32}"))[0] for n in range(6)]
    assert [line[-4:-1] for line in told] == ["가가가", "가_2", "가_3", "가_4", "가_5", "가_6"]
    assert {len(line) for line in told} == {len("* Logged in as .") + 32}


async def test_the_fifth_failure_closes_the_connection(sim):
    ann = sim.connect()
    assert codes(await answers(sim, ann, "/login\n/login 1\n/login 2\n/login 3")) == ["! login_failed"] * 4
    assert not ann.closed
    assert (codes(await answers(sim, ann, "/login 4\n/login 42")), ann.closed) == (["! login_failed"], True)


async def test_a_second_login_and_a_new_name_are_refused(sim):
    ann, guest = sim.connect(user_id="42"), sim.connect(room="r2")
    assert codes(await answers(sim, ann, "/login 43\n/name bob")) == ["! login_failed", "! name_fixed"]
    assert codes(await answers(sim, guest, "/name bob")) == ["! name_fixed"]
    assert "/login" in (await answers(sim, guest, "/help"))[0]


async def test_a_function_that_raises_or_takes_too_long_gives_unavailable(sim):
    ann = sim.connect()
    ann.send("/login boom")
    with pytest.raises(KeyError):
        await sim.settle()
    ann.send("/login slow")
    sim.advance(9.9)
    assert codes(ann.read()) == ["! unavailable"]
    with pytest.raises(TypeError, match="no answer in 10 s"):
        sim.advance(0.2)
    assert codes(await answers(sim, ann, "/login 42"))[:2] == ["! unavailable", "* Logged in as 하늘."]


@pytest.mark.parametrize(
    ("result", "complaint"),
    [
        (lambda: True, "must return a jobserver.User or None, not bool"),
        (lambda: User(42, "ann"), "User.id must be a str, not int"),
        (lambda: User("", "ann"), "must not be empty"),
        (lambda: User("42", "ann", {"x": object()}), r"User.data\['x'\] is of the type object"),
    ],
)
async def test_a_bad_user_is_named(result, complaint):
    with Sim(Room, authenticate=lambda credential: result()) as sim:
        sim.connect().send("/login x")
        with pytest.raises(TypeError, match=complaint):
            await sim.settle()


async def test_with_require_login_a_guest_is_in_no_room_and_is_closed_after_30_s():
    with Sim({"kept": Kept, "lobby": Diary}, authenticate=authenticate, require_login=True) as sim:
        ann, bob = sim.connect(packets=True), sim.connect()
        ann.send_packet(7, b"")
        for line in ("hi", "/join r1", "/who", "/help", "/match", "/name x", "/dance"):
            ann.send(line)
        assert codes(await answers(sim, ann, "/ping")) == ["! login_required"] * 8 + ["* pong"]
        assert (list(sim.rooms), sim.rooms["lobby"].events) == (["lobby"], [])
        assert await answers(sim, bob, "/encoding utf-8\n/login 42") == [
            *("* Encoding is now utf-8.", "* Logged in as 하늘.", "* You joined lobby.")
        ]
        sim.advance(28)
        assert (codes(ann.read()), ann.closed, bob.closed) == (["! login_required"], True, False)


@pytest.mark.parametrize("dropped", [False, True])
async def test_a_second_connection_takes_over_the_session_with_no_replay(sim, dropped):
    old = sim.connect("하늘", user_id="42", data={"gold": 9})
    room = sim.rooms["r1"]
    (session,) = room.sessions
    if dropped:
        old.disconnect()
        room.broadcast("missed")
    sim.advance(20)
    new = sim.connect(room="lobby", packets=True)
    assert await answers(sim, new, "/login 42") == ["* Logged in as 하늘.", "* You joined r1."]
    assert (codes(old.read()), old.closed) == ([] if dropped else ["! replaced"], True)
    old.send("ghost"), old.close()
    sim.advance(60)
    assert await answers(sim, new, "hi") == ["hi"]
    assert room.events[1:] == [("lost", False), ("restored", True, True)]
    assert (list(room.sessions), session.data) == ([session], {"gold": 9, "said": "hi"})


async def test_of_three_logins_at_once_one_session_is_left(sim):
    clients = [sim.connect(room="lobby") for _ in range(3)]
    for client in clients:
        client.send("/login 42")
    await sim.settle()
    assert [client.closed for client in clients].count(False) == 1
    assert [session.name for session in sim.rooms["lobby"].sessions] == ["하늘"]


async def test_a_login_just_after_a_quit_begins_a_new_session_with_the_same_name(sim):
    old, new = sim.connect("하늘", user_id="42"), sim.connect(room="lobby")
    old.send("bye\n/quit"), new.send("/login 42")
    await sim.settle()
    sim.advance(1)
    assert new.read() == ["* Logged in as 하늘.", "* You joined lobby."]


def test_a_resume_loses_nothing_in_either_direction(sim):
    ann, bob = sim.connect("ann"), sim.connect("bob")
    ann.send("before")
    ann.disconnect()
    ann.send("queued"), bob.send("meanwhile")
    sim.advance(29)
    assert (ann.read(), ann.closed, sim.connect("ann").closed) == ([], False, True)
    ann.reconnect()
    sim.advance(60)
    assert ann.read() == bob.read() == ["<ann> before", "<bob> meanwhile", "<ann> queued"]
    assert sim.rooms["r1"].events[2:] == [("lost", False), ("restored", True, False)]


def test_a_seat_is_kept_for_30_s(sim):
    ann = sim.connect("ann", user_id="42")
    ann.disconnect()
    sim.advance(29.9)
    assert sim.rooms["r1"].events[1:] == [("lost", False)]
    sim.advance(0.2)
    ann.reconnect()
    assert (sim.rooms["r1"].events[2:], ann.closed) == ([("leave", "42", "dropped")], True)
    assert codes(ann.read()) == ["! resume_failed"]


def test_close_is_for_good_even_after_a_login(sim):
    sim.connect("ann", user_id="42").close()
    assert sim.rooms["r1"].events[1:] == [("leave", "42", "dropped")]


def test_a_dropped_member_can_be_moved_and_kicked(sim):
    ann = sim.connect("ann")
    ann.disconnect()
    sim.rooms["r1"].sessions[0].move("r2")
    sim.advance(1)
    sim.rooms["r2"].sessions[0].kick()
    sim.advance(1)
    assert sim.rooms["r2"].events == [("join", "ann", None, False), ("lost", False), ("leave", None, "kicked")]
    assert ann.closed


async def test_a_login_that_is_being_checked_ends_with_its_connection(sim):
    ann = sim.connect(room="lobby")
    ann.send("/login slow")
    settling = asyncio.create_task(sim.settle())
    await asyncio.sleep(0)
    ann.close()
    await settling
    assert list(sim.rooms["lobby"].sessions) == []


async def test_a_move_that_was_meant_for_the_guest_does_not_move_the_user(sim):
    ann = sim.connect()
    ann.send("/login 42")
    sim.rooms["r1"].sessions[0].move("r2")
    sim.advance(1)
    assert await answers(sim, ann, "") == ["* Logged in as 하늘.", "* You joined lobby."]
