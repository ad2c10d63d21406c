import pytest

from jobserver import SavedRoom, User
from jobserver.games import Chat
from tests.internals import offer_match, sql


async def authenticate(credential):
    return User(credential, f"user{credential}", {"from": "account"})


class Game(SavedRoom):
    quick_match = True
    max_sessions = 2

    def on_join(self, session):
        session.send(f"{session.user_id} has {session.data}")

    def on_message(self, session, text):
        session.data["card"] = text
        if text == "begin":
            self.stop_matching()

    def look(self):
        pass


@pytest.fixture
def sim(new_sim):
    with new_sim({"chat": Chat, "game": Game}, authenticate=authenticate) as sim:
        yield sim


async def log_in(sim, user, *lines):
    client = sim.connect(room="lobby")
    client.send("\n".join([f"/login {user}", *lines]))
    await sim.settle()
    sim.advance(2)
    return client


def play(sim, user, card="ace", room="game:7"):
    client = sim.connect(room=room, user_id=user)
    client.send(card)
    sim.advance(1)
    return client


async def test_a_user_is_put_back_at_the_first_login_after_a_restart(sim):
    play(sim, "42"), play(sim, "43").disconnect()
    sim.restart(down=3600)
    sim.advance(280)
    for user in ("42", "43"):
        client = await log_in(sim, user)
        assert client.read() == [
            f"* Logged in as user{user}.",
            "* Room 7 was restored.",
            f"{user} has {{'card': 'ace'}}",
        ]
    client.send("/quit")
    assert (await log_in(sim, "43")).read()[1] == "* You joined lobby."


@pytest.mark.parametrize("woken", [False, True])
async def test_the_five_minutes_count_from_the_restart(sim, woken):
    play(sim, "42")
    sim.restart()
    sim.advance(200)
    if woken:
        sim.connect(room="game:7").close()
    sim.advance(101)
    assert (await log_in(sim, "42")).read()[1] == "* You joined lobby."
    sim.advance(100)
    assert sql(sim, "SELECT * FROM jobserver_members") == []


async def test_nobody_is_put_back_who_had_left_or_whose_room_is_deleted(sim):
    play(sim, "42").send("/leave"), play(sim, "43", room="game:8")
    sim.restart()
    sim.connect(room="game:8")
    sim.rooms["game:8"].delete()
    sim.advance(1)
    for user in ("42", "43"):
        assert (await log_in(sim, user)).read()[1] == "* You joined lobby."


def test_connect_puts_a_user_back_and_then_goes_to_a_room_that_is_named(sim):
    play(sim, "42"), play(sim, "4\0\ud800")
    sim.restart()
    first, second = sim.connect(user_id="42"), sim.connect(room="game:8", user_id="4\0\ud800")
    sim.advance(1)
    assert first.read() == ["* Room 7 was restored.", "42 has {'card': 'ace'}"]
    assert second.read()[0] == "* Room 7 was restored."
    assert [len(sim.rooms[name].sessions) for name in ("game:7", "game:8")] == [1, 1]


@pytest.mark.parametrize(("line", "rooms"), [("wait", 1), ("begin", 2)])
async def test_whether_a_room_is_matching_is_saved(sim, line, rooms):
    await log_in(sim, "42", "/match", line)
    sim.restart()
    await log_in(sim, "42"), await log_in(sim, "43", "/match")
    assert len(sim.rooms) - 1 == rooms


async def test_no_stranger_is_matched_into_the_seat_of_a_user_who_has_yet_to_come_back(sim):
    await log_in(sim, "42", "/match"), await log_in(sim, "43", "/match")
    sim.restart()
    await log_in(sim, "42"), await log_in(sim, "99", "/match")
    assert (await log_in(sim, "43")).read()[2].startswith("43 has")


async def test_a_user_who_cant_be_put_back_does_not_get_the_data_that_the_room_still_keeps(sim):
    play(sim, "42")
    sim.restart()
    sim.connect(room="game:7"), sim.connect(room="game:7")
    told = (await log_in(sim, "42")).read()
    assert [line[:11] for line in told[2:]] == ["! room_full", "* You joine"]
    assert sim.rooms["lobby"].sessions[0].data == {"from": "account"}


async def test_a_second_restart_gives_five_minutes_anew(sim):
    play(sim, "42")
    sim.restart()
    sim.connect(room="game:7")
    sim.restart(down=600)
    assert (await log_in(sim, "42")).read()[1] == "* Room 7 was restored."


@pytest.mark.parametrize("awake", [False, True])
async def test_no_stranger_is_matched_into_a_room_that_nobody_has_come_back_to(sim, awake):
    await log_in(sim, "42", "/match")
    (name,) = sim.rooms.keys() - {"lobby"}
    sim.restart()
    if awake:
        sim.call_room(name, "look")
    else:
        offer_match(sim, *name.split(":"))
    assert name.partition(":")[2] not in (await log_in(sim, "99", "/match")).read()[2]


@pytest.mark.parametrize("empty_timeout", [0, 30, 600])
@pytest.mark.parametrize("restarts", [False, True])
async def test_a_user_who_dropped_out_joins_again_at_the_next_login(sim, empty_timeout, restarts, monkeypatch):
    monkeypatch.setattr(Game, "empty_timeout", empty_timeout)
    play(sim, "42").disconnect()
    sim.advance(100)
    sim.restart(down=220) if restarts else sim.advance(220)
    back = await log_in(sim, "42")
    assert back.read() == ["* Logged in as user42.", "* You joined 7.", "42 has {'from': 'account'}"]
    back.send("/quit")
    assert (await log_in(sim, "42")).read()[1] == "* You joined lobby."


@pytest.mark.parametrize("meanwhile", ["five minutes pass", "it fills", "the game closes it"])
async def test_a_user_who_dropped_out_has_no_claim_to_a_seat(sim, meanwhile):
    play(sim, "43"), play(sim, "42").disconnect()
    sim.advance(31)
    if meanwhile == "it fills":
        assert not sim.connect(room="game:7").closed
    elif meanwhile == "the game closes it":
        sim.rooms["game:7"].close()
    sim.advance(300 if meanwhile == "five minutes pass" else 1)
    told = [line[:11] for line in (await log_in(sim, "42")).read()[1:]]
    assert told == ["! room_full"] * (meanwhile == "it fills") + ["* You joine"]
    assert "42" in [each.user_id for each in sim.rooms["lobby"].sessions]
