"""Opens a store, and brings its tables up to date. They are a stored format: docs/store.md gives it."""

from __future__ import annotations

import os
from typing import Literal

from jobserver.saved.store._database import Database, Refused, StoreError
from jobserver.saved.store._location import MEMORY, describe_file, postgres_address
from jobserver.saved.store._store import Store

# Each makes the next format from the one before. A new store goes through them all.
# A step first drops its own tables, as restoring an older PostgreSQL dump leaves those of the store that it replaces.
_STEPS = (
    """
CREATE TABLE jobserver_format (format INTEGER NOT NULL);
CREATE TABLE jobserver_holders (id BIGINT PRIMARY KEY, beat BIGINT NOT NULL, alive BOOLEAN NOT NULL);
CREATE TABLE jobserver_saves (
    room TEXT PRIMARY KEY NOT NULL, kind TEXT NOT NULL, revision BIGINT NOT NULL, holder BIGINT, wake_at BIGINT,
    saved_at BIGINT NOT NULL, version BIGINT NOT NULL, save {blob} NOT NULL
);
CREATE INDEX jobserver_saves_due ON jobserver_saves (wake_at, room) WHERE wake_at IS NOT NULL;
CREATE INDEX jobserver_saves_held ON jobserver_saves (holder) WHERE holder IS NOT NULL;
CREATE TABLE jobserver_posts (id {serial}, room TEXT NOT NULL, kind TEXT NOT NULL, post {blob} NOT NULL);
CREATE INDEX jobserver_posts_room ON jobserver_posts (room, id);
INSERT INTO jobserver_format VALUES (1)
""",
    """
DROP TABLE IF EXISTS jobserver_members;
CREATE TABLE jobserver_members (room TEXT NOT NULL, member TEXT NOT NULL, PRIMARY KEY (room, member));
CREATE INDEX jobserver_members_member ON jobserver_members (member)
""",
    """
ALTER TABLE jobserver_holders ADD COLUMN clock BIGINT;
ALTER TABLE jobserver_posts ADD COLUMN sender TEXT NOT NULL DEFAULT '';
ALTER TABLE jobserver_posts ADD COLUMN retry_at BIGINT;
ALTER TABLE jobserver_posts ADD COLUMN tries BIGINT NOT NULL DEFAULT 0;
ALTER TABLE jobserver_posts ADD COLUMN error TEXT;
DROP INDEX jobserver_posts_room;
CREATE INDEX jobserver_posts_room ON jobserver_posts (room, id) WHERE retry_at IS NULL;
CREATE INDEX jobserver_posts_held ON jobserver_posts (room, sender, id) WHERE retry_at IS NOT NULL;
CREATE INDEX jobserver_posts_retry ON jobserver_posts (retry_at, id) WHERE retry_at IS NOT NULL;
DROP TABLE IF EXISTS jobserver_tasks;
CREATE TABLE jobserver_tasks (
    id {serial}, room TEXT NOT NULL, kind TEXT NOT NULL, task {blob} NOT NULL, due_at BIGINT NOT NULL, holder BIGINT,
    tries BIGINT NOT NULL DEFAULT 0, error TEXT
);
CREATE INDEX jobserver_tasks_due ON jobserver_tasks (due_at, id);
DROP TABLE IF EXISTS jobserver_requests;
CREATE TABLE jobserver_requests (
    room TEXT NOT NULL, id {blob} NOT NULL, digest {blob} NOT NULL, result {blob} NOT NULL, made_at BIGINT NOT NULL,
    PRIMARY KEY (room, id)
);
CREATE INDEX jobserver_requests_age ON jobserver_requests (made_at)
""",
    """
ALTER TABLE jobserver_holders ADD COLUMN last_session BIGINT NOT NULL DEFAULT 0;
DROP TABLE IF EXISTS jobserver_failing;
CREATE TABLE jobserver_failing (room TEXT PRIMARY KEY NOT NULL, jobs BIGINT NOT NULL);
CREATE INDEX jobserver_posts_failing ON jobserver_posts (id) WHERE tries > 0;
CREATE INDEX jobserver_tasks_failing ON jobserver_tasks (id) WHERE tries > 0
""",
)
FORMAT = len(_STEPS)


def open_store(location: str | os.PathLike[str], to: Literal["serve", "edit", "read"] = "serve") -> Store:
    """Raises `StoreError`, with one line. What is not our store is left as it was.

    Only a server creates a store or brings one up to date, as servers of an older release may be using it.
    """
    database, location = None, os.fspath(location)
    try:
        address = postgres_address(location)
    except ValueError as error:
        raise StoreError(f"the store {error}") from None
    title = describe_file(location) if address is None else "in PostgreSQL"
    try:
        database = _open_file(location, to == "serve") if address is None else _open_postgres(address, to != "read")
        found = _format_of(database, may_be_empty=to == "serve")
        if to == "edit" and found < FORMAT:
            raise StoreError(f"it is of the older format {found}; start a server of this release on it first")
        store = Store(database, found if to == "read" else FORMAT)
        if to != "read":
            database.prepare()
        if to == "serve":
            _migrate(database)
            store.holders.read_last_session()
            store.beat()
    except (StoreError, Refused) as error:
        if database is not None:
            database.close()
        raise StoreError(f"can't use the store {title}: {error}") from None
    return store


def _open_file(path: str, create: bool) -> Database:
    from jobserver.saved.store._sqlite import SQLite

    return SQLite(None if path == MEMORY else path, create=create)


def _open_postgres(address: str, writing: bool) -> Database:
    try:
        from jobserver.saved.store._postgres import Postgres
    except ImportError as error:
        raise StoreError(
            f'it needs the extra "postgres" ({error.name or "libpq"} is missing); '
            'in a clone, run pip install ".[postgres]"'
        ) from None
    return Postgres(address, writing=writing)


def _format_of(database: Database, *, may_be_empty: bool) -> int:
    """0 if it has none of our tables."""
    foreign = database.is_foreign()  # asked first, as another server may be making the tables
    if not database.has_table("jobserver_format"):
        if foreign:
            raise StoreError("it is not a jobserver store; give --store a file of its own")
        if not may_be_empty:
            raise StoreError("no server has saved anything in it yet")
        return 0
    match database.run("SELECT format FROM jobserver_format").rows:
        case [(int(found),)] if 1 <= found <= FORMAT:
            return found
        case [(int(found),)] if found > FORMAT:
            raise StoreError(f"it is of format {found}, and this release reads up to {FORMAT}; upgrade jobserver")
    raise StoreError("jobserver_format must have one row, with a number; was a backup loaded over old tables?")


def _migrate(database: Database) -> None:
    with database.transaction():
        database.lock_schema()
        found = _format_of(database, may_be_empty=True)
        for step in _STEPS[found:]:
            for statement in step.format(blob=database.blob, serial=database.serial).split(";"):
                database.run(statement)
        if found < FORMAT:
            database.allow_updates("jobserver_format")
            database.run(f"UPDATE jobserver_format SET format = {FORMAT}")
