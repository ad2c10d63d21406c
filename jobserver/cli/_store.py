"""What the commands for saved rooms share: their flags, their targets, and how they report."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Literal, NamedTuple

import click

from jobserver.recording import harmless
from jobserver.rooms import RoomFactory
from jobserver.saved import (
    Refused,
    SaveSummary,
    Store,
    StoreError,
    check_location,
    check_state_types,
    kind_of,
    open_store,
)
from jobserver.server import SettingError, Settings, load_kinds
from jobserver.sessions import names, saved_kinds

PROGRESS_SECONDS = 2

store_option = click.option(
    "--store", default=Settings.store, envvar="JOBSERVER_STORE", metavar="FILE|URL", help="As for serve."
)
room_option = click.option(
    "--room", multiple=True, envvar="JOBSERVER_ROOM", metavar="KIND=MODULE:CLASS", help="As for serve. Repeatable."
)
max_state_option = click.option(
    "--max-state",
    default=Settings.max_state,
    envvar="JOBSERVER_MAX_STATE",
    type=click.IntRange(1),
    metavar="BYTES",
    help="As for serve.",
)


@contextmanager
def opened(location: str, to: Literal["edit", "read"]) -> Iterator[Store]:
    """Whatever goes wrong with the store meanwhile ends the command with one line."""
    try:
        check_location(location)
    except ValueError as error:
        raise click.UsageError(f"--store {error}") from None
    try:
        with closing(open_store(location, to)) as store:
            yield store
    except (StoreError, Refused) as error:
        raise click.ClickException(f"{error}" or "the store has refused that; try again") from None


def load_rooms(specs: Sequence[str]) -> dict[str, RoomFactory]:
    try:
        return load_kinds(specs)
    except SettingError as error:
        raise click.UsageError(f"--room {error.complaint}") from None


def load_game(specs: Sequence[str]) -> dict[str, RoomFactory]:
    """The kinds that `--room` names, of which some are saved."""
    try:
        kinds = load_rooms(specs)
        check_state_types(saved_kinds(kinds).values())
    except TypeError as error:
        raise click.UsageError(f"--room: {error}") from None
    if not saved_kinds(kinds):
        raise click.UsageError(
            "give the code of a saved kind, as in --room shop=shop:Shop for the class Shop in shop.py"
        )
    return kinds


class Target(NamedTuple):
    """One room, as `kind:name`, or every room of a kind, as `kind:*`."""

    kind: str
    room: str | None

    @classmethod
    def parse(cls, text: str, kinds: Sequence[str]) -> Target:
        kind, name = names.split_target(text)
        if kind not in kinds:
            raise click.UsageError(
                f"write the target as KIND:NAME or KIND:*, with a saved kind ({', '.join(kinds)}), not {text!r}"
            )
        if name == "*":
            return cls(kind, None)
        if (room := names.saved_key(kind, name)) is None:
            raise click.UsageError(f"a saved room's name is {names.SAVED_RULE}, not {name!r}")
        return cls(kind, room)

    def includes(self, room: str) -> bool:
        return kind_of(room) == self.kind and self.room in (None, room)

    def saves_in(self, store: Store) -> Iterator[SaveSummary]:
        return (each for each in store.reports.summaries() if self.includes(each.room))


class Progress:
    """A line on stderr every few seconds, so that it also shows in a log. A short run has none."""

    def __init__(self, verb: str, total: int | None = None) -> None:
        self._verb, self._total, self._shown = verb, total, time.monotonic()
        self.done = 0

    def advance(self, count: int = 1) -> None:
        self.done += count
        if time.monotonic() > self._shown + PROGRESS_SECONDS:
            self._shown = time.monotonic()
            of_total = "" if self._total is None else f" of {self._total:,}"
            click.echo(f"{self._verb} {self.done:,}{of_total}...", err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def echo_line(text: str) -> None:
    """For a line with an error or an argument in it, where a player's words may be."""
    click.echo(harmless(text))
