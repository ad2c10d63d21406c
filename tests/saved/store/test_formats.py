"""Stores that earlier releases wrote. The files in `formats` are never changed, and every release must open them."""

import shutil
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import pytest

from jobserver.saved import unseal
from jobserver.saved.store import open_store
from jobserver.testing import Sim
from tests.saved.store.formats.museum import START, VALUES, Museum
from tests.support import run


def opened_copy(store, format):
    original = Path(__file__).parent / "formats" / f"{format}.sqlite"
    if "://" not in store.url:
        shutil.copy(original, store.url)
    else:
        tables = [("saves", "*"), ("posts (room, kind, post)", "room, kind, post"), ("members", "*")]
        with closing(sqlite3.connect(f"{original.as_uri()}?immutable=1", uri=True)) as source:
            store.sql((original.parent / f"{format}.postgres.sql").read_text())
            for table, columns in tables[: 1 + format]:
                for row in source.execute(f"SELECT {columns} FROM jobserver_{table.split()[0]}"):
                    store.sql(f"INSERT INTO jobserver_{table} VALUES ({', '.join(['%s'] * len(row))})", row)
    assert "museum:하늘" in run("saves", "--store", store.url).stdout  # which migrates nothing
    return closing(open_store(store.url))


@pytest.mark.parametrize("format", [1, 2])
def test_a_store_of_each_format_opens_whole(store, format):
    """The file was left by a `Sim` that was shut down 10 s after `fill`, with a member in the room and a post out."""
    with opened_copy(store, format) as opened, Sim(Museum, start=START + timedelta(seconds=400)) as sim:
        save = unseal(opened.load(["museum:하늘"])[0].save)
        (member,) = save.members
        assert (member.name, member.data) == ("ann", {"gold": 3})
        assert (member.user_id, save.matching) == {1: (None, True), 2: ("42", False)}[format]
        sim._store = opened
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
        assert sim.connect(user_id="42").read() == {1: [], 2: ["* Room 하늘 was restored."]}[format]
