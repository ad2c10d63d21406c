"""Games that the page has never heard of."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from jobserver import CallError, FrameLoop, Room, action, private_view, shared_view
from jobserver.games import Arena


class Suit(StrEnum):
    HEARTS = "hearts"
    SPADES = "spades"


class Table(Room):
    """`do CODE` runs Python, which may set `room.shown`."""

    quick_match = True
    max_spectators = 1
    shown = None
    ticks = 0

    def __init__(self, name):
        super().__init__(name)
        self.hand, self.is_open, self.listing = [3, 7, 9], True, {"stakes": "low"}

    def on_message(self, session, text):
        exec(text.removeprefix("do "), {"room": self, "me": session})

    def tick(self):
        FrameLoop(self.timer, fps=20, update=lambda _: setattr(self, "ticks", self.ticks + 1))

    @shared_view
    def thing(self):
        return self.shown

    @shared_view
    def frames(self):
        return self.ticks

    @private_view
    def card_choices(self, session):
        return self.hand

    @private_view
    def waits(self, session):
        return {"knock": self.timer.job("knock"), "play": self.is_open}

    @action
    def knock(self, session):
        """Knock on the table."""
        if self.timer.job("knock"):
            raise CallError("too_soon", "Not so fast.")
        self.timer.after(60, key="knock")
        self.emit("knocked", {"by": session.name})

    @action
    def play(self, session, card: int):
        self.hand.remove(card)
        return f"played {card}"

    @action
    def bid(
        self,
        session,
        gold: Annotated[int, Field(ge=1, le=9)],
        suit: Suit,
        blind: bool,
        elements: list[int],
        odds: float = 0.5,
        note: str = "none",
        loud: bool = True,
    ):
        return [gold, suit, blind, elements, odds, note, loud]


class ShortArena(Arena):
    """It starts at once, and `end` ends it."""

    def get_ready(self):
        super().get_ready()
        self.match.job("clock").reschedule(0.1)

    def on_message(self, session, text):
        if text == "end":
            self.players[session].score = 99
            self.finish()
        else:
            super().on_message(session, text)


FLAGS = (
    *("--room", "table=tests.web.page_games:Table", "--room", "arena=tests.web.page_games:ShortArena"),
    *("--room", "chat=jobserver.games:Chat", "--web-port", 0, "--flush-interval", 0.02),
)
