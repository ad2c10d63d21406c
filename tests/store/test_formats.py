"""Stores that earlier releases wrote. The files in `formats` are never changed, and every release must open them."""

import shutil
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import pytest

from jobserver.rooms import unseal
from jobserver.store import open_store
from jobserver.testing import Sim
from tests.store.formats.museum import START, VALUES, Museum


@pytest.fixture
def format_1(store):
    """The file was left by a `Sim` that was shut down 10 s after `fill`, with a member in the room and a post out."""
    original = Path(__file__).parent / "formats" / "1.sqlite"
    if "://" not in store.url:
        shutil.copy(original, store.url)
    else:
        with closing(sqlite3.connect(f"{original.as_uri()}?immutable=1", uri=True)) as source:
            store.sql((original.parent / "1.postgres.sql").read_text())
            for table, columns in (("saves", "*"), ("posts (room, kind, post)", "room, kind, post")):
                for row in source.execute(f"SELECT {columns} FROM jobserver_{table.split()[0]}"):
                    store.sql(f"INSERT INTO jobserver_{table} VALUES ({', '.join(['%s'] * len(row))})", row)
    with closing(open_store(store.url)) as opened:
        yield opened


def test_format_1(format_1):
    (member,) = unseal(format_1.load(["museum:하늘"])[0].save).members
    assert (member.name, member.data) == ("ann", {"gold": 3})
    with Sim(Museum, start=START + timedelta(seconds=400)) as sim:
        sim._store = format_1
        sim.restart()
        sim.call_room("museum:하늘", "release", create=False)
        sim.advance(20)
        state, cooldown = sim.call_room("museum:하늘", "look")
        assert (repr(state["values"]), cooldown) == (repr(VALUES), 580)
        assert state["log"] == [
            *[("every", 60), ("after", 100), ("every", 120), ("at", 150), ("every", 180), ("scaled", 200)],
            *[("cron in Seoul", 240), ("cron at an offset", 300), ("fell due in a pause", 400), ("paused", 415)],
        ]
        assert sim.call_room("museum:new", "look", create=False)[0]["log"] == [(("posted", date(2030, 1, 1)), 400)]
