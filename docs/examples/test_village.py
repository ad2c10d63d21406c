"""The village's tests: `pytest` in this folder. Days pass in milliseconds."""

import asyncio
from datetime import UTC, datetime

import pytest
import village as game
from village import Auction, Village

from jobserver import CallError
from jobserver.testing import Sim


@pytest.fixture
def sim():
    with Sim({"village": Village, "auction": Auction}, start=datetime(2030, 1, 1, 12, tzinfo=UTC)) as sim:
        yield sim


def test_queued_upgrades_finish_at_their_own_times_while_the_server_is_down(sim):
    sim.call_room("village:ann", "upgrade", "farm")
    sim.call_room("village:ann", "upgrade", "mine")
    sim.restart(down=3600)
    news = sim.call_room("village:ann", "look")["news"]
    assert news == ["12:02:00 UTC: the farm reached level 2", "12:04:00 UTC: the mine reached level 2"]


def test_stamina_runs_out_and_comes_back(sim):
    ann = sim.connect("ann", "village:ann")
    ann.send("work\n" * 6)
    sim.advance(0.25)
    assert ann.read()[-1] == "! tired: rest for 60 s"
    sim.restart(down=130)
    assert sim.call_room("village:ann", "look")["stamina"] == 2
    sim.advance(3600)
    assert sim.call_room("village:ann", "look")["stamina"] == 5


def test_each_morning_in_seoul_pays_once(sim):
    sim.call_room("village:ann", "look")
    sim.restart(down=3 * 86400)
    village = sim.call_room("village:ann", "look")
    assert (village["gold"], village["news"]) == (250, ["20:00:00 UTC: a new day"] * 3)


def test_the_highest_bid_wins_and_the_others_get_their_gold_back(sim):
    for name, gold in (("ann", 30), ("bob", 40), ("하늘", 40)):
        sim.call_room(f"village:{name}", "bid", gold)
    with pytest.raises(CallError, match="no_gold"):
        sim.call_room("village:ann", "bid", 1000)
    sim.restart()
    sim.advance(61)
    villages = [sim.call_room(f"village:{name}", "look") for name in ("ann", "bob", "하늘")]
    assert [(village["gold"], village["relics"]) for village in villages] == [(100, 0), (60, 1), (100, 0)]


def test_a_request_that_is_sent_twice_is_paid_for_once(sim):
    for _ in range(2):
        sim.call_room("village:ann", "upgrade", "farm", request_id="tap 1")
        sim.restart()
    assert sim.call_room("village:ann", "look")["gold"] == 80


def test_a_building_that_doesnt_exist_is_refused(sim):
    with pytest.raises(CallError, match="bad_arguments"):
        sim.call_room("village:ann", "upgrade", "castle")


def test_a_notice_is_sent_once_the_phone_service_is_back(sim, monkeypatch):
    async def push_notice(player, text):
        if not is_up:
            raise ConnectionError
        sent.append((player, text))

    is_up, sent = False, []
    monkeypatch.setattr(game, "push_notice", push_notice)
    sim.call_room("village:ann", "upgrade", "mine")
    sim.advance(121)
    with pytest.raises(ConnectionError):
        asyncio.run(sim.settle())
    is_up = True
    sim.advance(2)
    asyncio.run(sim.settle())
    assert sent == [("ann", "Your mine is done.")]
