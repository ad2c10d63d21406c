"""Finding the rooms that have posts, and what that costs. Work is counted, not timed."""

from contextlib import closing

import pytest

from jobserver.saved.store import Post, open_store
from tests.stores import commit

PAGE = 16


def sweep(store, **options):
    page = store.posts.addressed(["v"], None, PAGE, **options)
    rooms = page.rooms
    while page.cursor is not None:
        page = store.posts.addressed(["v"], page.cursor, PAGE, **options)
        assert len(page.rooms) <= PAGE
        rooms = rooms + page.rooms
    return rooms


def work_of(store, action):
    """The steps of SQLite's machine, or the rows that PostgreSQL reads."""
    database = store._database
    if hasattr(database._connection, "set_progress_handler"):
        steps = []
        database._connection.set_progress_handler(lambda: steps.append(1), 1)
        action()
        database._connection.set_progress_handler(None, 1)
        return len(steps)
    rows_read = (
        "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE starts_with(relname, 'jobserver')"
    )
    with database.transaction():
        before = database.run(rows_read).rows[0][0]
        action()
        return database.run(rows_read).rows[0][0] - before


def test_each_room_with_posts_is_found_once_unless_it_is_of_another_kind_or_holder(store):
    ours, theirs, new, foreign = ([f"{prefix}{n:02}" for n in range(40)] for prefix in ("v:o", "v:a", "v:n", "u:"))
    with closing(open_store(store.url)) as one, closing(open_store(store.url)) as other:
        other.write([commit(room, None, 1) for room in theirs])
        posts = [Post(room, b"") for room in ours + theirs + new + foreign] * 2
        one.write([commit("v:m", None, 1, posts=posts), *(commit(room, None, 1) for room in [*ours, "u:00"])])
        assert (sweep(one), sweep(one, only_ours=True)) == (new + ours, ours)
        assert [len(found.posts) for found in one.load(["v:m", "v:n00", "v:o00", "v:z"])] == [0, 2, 2, 0]


@pytest.mark.parametrize("room", ["'v:' || n", "'v:1'"], ids=["a room each", "one room"])
def test_a_page_costs_no_more_when_ten_times_as_many_posts_wait(store, room):
    def add_posts(first, last):
        numbers = f"WITH RECURSIVE c (n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM c WHERE n < {last})"
        store.sql(f"INSERT INTO jobserver_posts (room, kind, post) {numbers} SELECT {room}, 'v', '' FROM c")
        store.sql(
            "INSERT INTO jobserver_saves (room, kind, revision, saved_at, version, save) "
            "SELECT room, 'v', 1, 0, 1, post FROM jobserver_posts WHERE TRUE ON CONFLICT DO NOTHING"
        )

    def look():
        assert opened.posts.addressed(["v"], None, PAGE).rooms[0] == "v:1"
        assert opened.posts.addressed(["v"], None, PAGE, only_ours=True).rooms == ["v:1"]
        assert opened.load(["v:0"])[0].posts == ()

    with closing(open_store(store.url)) as opened:
        opened.write([commit("v:1", None, 1)])
        add_posts(1, 2000)
        with_few = work_of(opened, look)
        add_posts(2001, 20_000)
        assert 0 < work_of(opened, look) < 2 * with_few
