"""Recordings that a release has made. Every later one must replay them, so these files never change."""

from pathlib import Path

import pytest

from jobserver.testing import Diverged, replay
from tests.recording.formats.gallery import Auction, Hall, Theatre, Till, Vault
from tests.recording.studio import RecordedSim, lines

FOLDER = Path(__file__).parent / "formats"

pytestmark = pytest.mark.filterwarnings("error")


def test_the_current_format_has_its_files(tmp_path):
    with RecordedSim(Hall, tmp_path) as sim:
        sim.connect()
    first_lines = {file.read_bytes().partition(b"\n")[0] for file in FOLDER.glob("*.rec")}
    assert sim.file.read_bytes().partition(b"\n")[0] in first_lines


def test_a_room_of_format_1():
    with pytest.warns(RuntimeWarning, match="a job fails: RuntimeError: no lift"):
        run = replay(FOLDER / "1.hall.rec", Hall)
    assert (run.room.name, lines(run, "bob")) == ("전시", ["* You joined 전시."])
    expected = ["<하늘> 안녕", (6, b"\0\xff"), "from outside", "{'heard': ['called']}", "lost: no map", "cancelled"]
    expected += ["again False 127.0.0.1 True", "* Room 전시 closed: for the night"]
    assert [message for message in lines(run, "ann") if message in expected] == expected
    assert lines(run, "하늘")[-1] == "! kicked: goodbye"


def test_a_room_of_format_1_that_was_driven_from_outside_its_jobs():
    with pytest.warns(RuntimeWarning, match="a job fails: TypeError"):  # a call without its argument
        run = replay(FOLDER / "1.annex.rec", Hall)
    assert lines(run, "ann")[1:4] == ["<ann> from ann", (7, b"\0\xff"), "fetched"]
    assert (lines(run, "ann")[-1], lines(run, "bob")) == ("! kicked: time to go", ["fetched"])
    assert lines(run, "cat")[-1] == "* Room annex closed: for repairs"
    assert run.room.timer.utcnow.hour == 1  # the system's date was set forward


def test_a_saved_room_of_format_1():
    run = replay(FOLDER / "1.vault.rec", Vault)
    assert [session.data["tickets"] for session in replay(FOLDER / "1.vault.rec", Vault, 0.1).room.sessions] == [{1, 2}]
    assert [line.split()[0] for line in lines(run, "ann") if isinstance(line, str) and "똑딱" not in line] == [
        *("coin", "from", "pushed", "no_room:")
    ]


def test_a_recording_of_format_1_says_where_a_rollback_makes_it_differ():
    with pytest.raises(Diverged, match=r"(?s)at 1.000 s.*recorded  to ann: sale 2.*recorded by jobserver 0.2.0"):
        replay(FOLDER / "1.till.rec", Till)
    with pytest.warns(RuntimeWarning, match="a job fails: KeyError"):
        assert replay(FOLDER / "1.till.rec", Till, check=False).room.state == {"sales": 2}


def test_a_saved_room_of_format_2():
    with pytest.warns(RuntimeWarning, match="a job fails: KeyError"):
        run = replay(FOLDER / "2.till.rec", Till)
    assert [line[:16] for line in lines(run, "ann")] == ["sale 1", "! internal_error", "sale 2", "3 more", "5 more"]


def test_views_actions_and_events_of_format_2():
    run = replay(FOLDER / "2.auction.rec", Auction)
    assert (run.room.bids, lines(run, "ann")) == ([("ann", 1), ("하늘", 2), ("ann", 3)], ["* 3", ("sold", 3)])


def test_options_a_listing_and_a_spectator_of_format_2():
    """It begins with a save of format 3 that has all three."""
    assert replay(FOLDER / "2.theatre.rec", Theatre, 0).room.listing == {"play": "춘향전"}
    run = replay(FOLDER / "2.theatre.rec", Theatre)
    assert (run.room.listing, lines(run, "wes")) == ({"play": "Hamlet"}, ["small: Hamlet"])
