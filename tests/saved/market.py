"""A trading game full of bugs, whose books must balance all the same. It runs in a `Sim` and on real nodes."""

import json
import random
from dataclasses import dataclass, field
from typing import NamedTuple

from jobserver import CallError, Room, SavedRoom

TRADERS, GOLD = ["ann", "bob", "하늘"], 1000


class Gift(NamedTuple):
    id: int
    to: str
    gold: int


@dataclass
class Books:
    gold: int = GOLD
    waiting: dict[int, int] = field(default_factory=dict)  # the gold of gifts whose timers have yet to run
    given: list[int] = field(default_factory=list)
    posted: list[tuple[str, int]] = field(default_factory=list)
    received: list[tuple[str, int]] = field(default_factory=list)
    returned: list[int] = field(default_factory=list)
    announced: list[int] = field(default_factory=list)


@dataclass
class LaterBooks(Books):
    days: int = 0


class Trading:
    """Each method may raise half way, or leave a state that can't be saved."""

    bugs = 0.15
    dice = random.Random()
    empty_timeout = 0.2

    def give(self, gift: Gift, delay: float):
        self.state.gold -= gift.gold
        self.state.waiting[gift.id] = gift.gold
        self.timer.after(delay, self._send, gift) if delay else self._send(gift)
        self.run_task(self._announce, gift.id)
        self._maybe_fail()
        if self.state.gold < 0:
            raise CallError("no_gold")
        self.state.given.append(gift.id)
        return len(self.state.given)

    def _send(self, gift: Gift):
        del self.state.waiting[gift.id]
        self.post(f"trader:{gift.to}", "receive", self.name, gift, create=gift.to in TRADERS)
        self._maybe_fail()
        self.state.posted.append((gift.to, gift.id))

    def receive(self, giver: str, gift: Gift):
        self.state.gold += gift.gold
        self._maybe_fail()
        if gift.gold % 5 == 0:
            raise CallError("no_thanks")
        self.state.received.append((giver, gift.id))

    def on_post_failed(self, target, method, args, code):
        self.state.gold += args[1].gold
        self._maybe_fail()
        self.state.returned.append(args[1].id)

    async def _announce(self, id: int):
        await self.call_room(f"trader:{self.name}", "note_announced", id, request_id=f"announced {id}")
        if self.dice.random() < self.bugs:
            raise OSError("the answer was lost")

    def note_announced(self, id: int):
        self.state.announced.append(id)
        self._maybe_fail()

    def books(self):
        return self.state

    def _maybe_fail(self):
        if (roll := self.dice.random()) < self.bugs / 2:
            raise KeyError("a bug")
        if roll < self.bugs:
            self.state.glod = 1


class Trader(Trading, SavedRoom[Books]):
    pass


class LaterTrader(Trading, SavedRoom[LaterBooks]):
    """A deploy that adds a field and a job. It can be rolled back, as that job's method is the library's."""

    def on_load(self):
        self.timer.every(3600, self.broadcast, "a new day")


class MendedTrader(LaterTrader):
    bugs = 0


class Counter(Room):
    """Passes a line of JSON to `call_room`, and answers with how that ended."""

    def on_message(self, session, text):
        trader, method, args, request_id = json.loads(text)

        def answer(task):
            error = task.exception()
            session.send(json.dumps([error.code, None] if error else ["ok", task.result()]))

        self.spawn(self.call_room(f"trader:{trader}", method, *args, request_id=request_id), answer)


def is_at_rest(books):
    """Whether every timer, post and task has had its effect."""
    given, received, returned, announced = (
        sum(len(book[part]) for book in books.values()) for part in ("given", "received", "returned", "announced")
    )
    return min(received + returned, announced) >= given


def audit(books, answers):
    """`answers` has the results that each gift's id was given, with its giver."""
    assert sum(book["gold"] for book in books.values()) == GOLD * len(TRADERS)
    for name, book in books.items():
        given = book["given"]
        assert (book["waiting"], len(set(given)), sorted(book["announced"])) == ({}, len(given), sorted(given))
        arrived = {to: [id for giver, id in other["received"] if giver == name] for to, other in books.items()}
        assert sorted([*book["returned"], *(id for ids in arrived.values() for id in ids)]) == sorted(given)
        for receiver, ids in arrived.items():
            assert ids == [id for to, id in book["posted"] if to == receiver and id not in book["returned"]]
    for (giver, id), results in answers.items():
        assert set(results) == {books[giver]["given"].index(id) + 1}
