"""A command is one, whatever an input method has made of it."""

import pytest

from jobserver import Room, User
from jobserver.testing import Sim


class Square(Room):
    def on_message(self, session, text):
        self.broadcast(text)


async def authenticate(credential):
    return User("1", "ann") if credential == "secret" else None


@pytest.mark.parametrize("packets", [False, True])
@pytest.mark.parametrize(
    "line",
    [
        *("／login secret", "／ｌｏｇｉｎ\u3000ｓｅｃｒｅｔ", "/ＬＯＧＩＮ secret", "\u3000／Login\u3000secret"),
        *("・login secret", "、login secret", "∕login secret", "\u200b/login secret", "/ login secret"),
        *("/ㅣㅐ햐ㅜ secret", "/login\xa0secret"),
    ],
)
async def test_a_login_is_never_said_aloud(line, packets):
    with Sim(Square, authenticate=authenticate) as sim:
        ann, bob = sim.connect(packets=packets), sim.connect()
        ann.send(line)
        await sim.settle()
        sim.advance(1)
        assert (ann.read()[0], bob.read()) == ("* Logged in as ann.", [])


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("/ㅓㅐㅑㅜ 방", "* You joined 방."),
        ("/좨", "* 1 in r1: ann#1"),
        ("/ㅜ믇 하늘", "* You are now 하늘."),
        ("/벼ㅑㅅ", "* Bye."),
        ("／join square：ｒ２", "* You joined r2."),
        ("／encoding ｃｐ９４９", "* Encoding is now cp949."),
        ("／공격 오우거！", "/공격 오우거！"),
        ("／ｈｉｔ\u3000２", "/hit 2"),
    ],
)
def test_what_a_command_does(line, answer):
    with Sim(Square) as sim:
        ann = sim.connect("ann")
        ann.send(line)
        sim.advance(1)
        assert ann.read() == [answer]


@pytest.mark.parametrize("line", ["／(^o^)＼", "・milk", "、、、", "/ 2", "/", "／", "/Hit  ２", "/ㅋㅋ", "a／login"])
def test_other_text_reaches_the_game_as_it_was_typed(line):
    with Sim(Square) as sim:
        ann = sim.connect("ann")
        ann.send(line)
        sim.advance(1)
        assert ann.read() == [line]
