"""Actions, events and views in a recording."""

import pytest

from jobserver import CallError, shared_view
from jobserver.testing import Diverged, replay
from tests.recording.studio import RecordedSim, lines
from tests.support import run
from tests.views.stage import Cards


@pytest.fixture
def file(tmp_path):
    with RecordedSim({"cards": Cards}, tmp_path) as sim:
        ann, bob = (sim.connect(name, "cards:t", user_id=name) for name in ("ann", "bob"))
        ann.call("play", card=7)
        bob.disconnect()
        with pytest.raises(CallError):
            ann.call("play", card=7)
        ann.send("/play 3\n/view")
        bob.reconnect()
        sim.advance(31)
    return sim.file


def test_a_game_of_actions_replays(file):
    replayed = replay(file, Cards)
    assert replayed.room.state.scores == {"ann": 10}
    assert lines(replayed, "bob") == [("played", 7), ("played", 3)]


def test_a_view_that_differs_is_a_difference(file):
    class Doubled(Cards):
        @shared_view
        def scores(self):
            return {user: 2 * score for user, score in self.state.scores.items()}

    with pytest.raises(Diverged, match=r'(?s)recorded  to ann: views \{"scores":\{"ann":7\}.*replayed.*"ann":14'):
        replay(file, Doubled)


def test_the_command_tells_of_them(file):
    printed = run("replay", file, "--room", "cards=tests.views.stage:Cards").stdout
    for text in (
        'ann calls play with {"card":7}',
        '"name":"played"',
        '"code":"not_yours"',
        'to all: patch {"clock":[null]}',
    ):
        assert text in printed
