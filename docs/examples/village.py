"""An idle game. In this folder: `jobserver serve --room village=village:Village --room auction=village:Auction`.

Then telnet in, `/join ann` and `/help`. Kill the server whenever you like. village_web.py serves it over HTTP too.
"""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from pydantic import PositiveInt

from jobserver import CallError, SavedRoom, Session, Timer

UPGRADE_SECONDS, UPGRADE_PRICE = 120, 20
FULL_STAMINA, STAMINA_SECONDS = 5, 60
DAILY_GOLD, AUCTION_SECONDS = 50, 60


class Building(StrEnum):
    FARM = "farm"
    MINE = "mine"


@dataclass
class Holdings:
    gold: int = 100
    stamina: int = FULL_STAMINA
    relics: int = 0
    levels: Counter[Building] = field(default_factory=lambda: Counter(Building))
    queue: list[Building] = field(default_factory=list)
    news: list[str] = field(default_factory=list)


async def push_notice(player: str, text: str) -> None:
    """A real game would send this to the player's phone."""
    print(f"to {player}'s phone: {text}")


class Village(SavedRoom[Holdings]):
    open_on_join = True  # a real game would check in `on_admit` whose village this is
    help = "look, work, upgrade farm, upgrade mine, bid GOLD"

    def on_create(self) -> None:
        self._chores.wakes = False  # nobody needs these jobs until somebody looks, so 05:00 wakes no village
        self._chores.cron("0 5 * * *", self._new_day, tz="Asia/Seoul", key="day")

    @property
    def _chores(self) -> Timer:
        return self.timer.child("chores")

    def on_message(self, session: Session, text: str) -> None:
        try:
            match text.lower().split():
                case ["work"]:
                    self.work()
                case ["upgrade", "farm" | "mine" as building]:
                    self.upgrade(Building(building))
                case ["bid", gold] if gold.isdecimal():
                    self.bid(int(gold))
                case words if words != ["look"]:
                    raise CallError("unknown", f"try: {self.help}")
        except CallError as error:  # an error that is caught undoes nothing, so these three check before they change
            session.send(f"! {error}")
        else:
            state = self.state
            levels = ", ".join(f"{building} {level}" for building, level in state.levels.items())
            session.send(f"* gold {state.gold}, stamina {state.stamina}, relics {state.relics}, {levels}")

    # What players do

    def look(self) -> dict[str, Any]:
        return vars(self.state) | {"seconds_left": round(self.timer.remaining("building"))}

    def work(self) -> None:
        if not self.state.stamina:
            raise CallError("tired", f"rest for {max(self._chores.remaining('rest'), 1):.0f} s")
        self.state.stamina -= 1
        self.state.gold += self.state.levels.total()
        self._chores.every(STAMINA_SECONDS, self._rest, key="rest")  # if it is running, it keeps its beat

    def upgrade(self, building: Building) -> None:
        self._pay(UPGRADE_PRICE)
        self.state.queue.append(building)
        if len(self.state.queue) == 1:
            self.timer.after(UPGRADE_SECONDS, self._finish, key="building")

    def bid(self, gold: int) -> None:
        self._pay(gold)
        self.post("auction:relics", "offer", self.name, gold)

    def _pay(self, gold: int) -> None:
        if not 0 < gold <= self.state.gold:
            raise CallError("no_gold", f"you can spend from 1 to {self.state.gold}")
        self.state.gold -= gold

    # What comes back from the auction

    def on_post_failed(self, target: str, method: str, args: list[Any], code: str) -> None:
        self.refund(args[1])

    def refund(self, gold: PositiveInt) -> None:
        self.state.gold += gold
        self._tell(f"your bid of {gold} was too low")

    def win(self) -> None:
        self.state.relics += 1
        self._tell("you won a relic")

    # Its jobs, and its task

    def _finish(self) -> None:
        building = self.state.queue.pop(0)
        self.state.levels[building] += 1
        self._tell(f"the {building} reached level {self.state.levels[building]}")
        self.run_task(self._notify, building)
        if self.state.queue:
            self.timer.after(UPGRADE_SECONDS, self._finish, key="building")

    async def _notify(self, building: Building) -> None:
        await push_notice(self.name, f"Your {building} is done.")

    def _rest(self) -> None:
        self.state.stamina += 1
        if self.state.stamina == FULL_STAMINA:
            self._chores.cancel("rest")

    def _new_day(self) -> None:
        self.state.gold += DAILY_GOLD
        self._tell("a new day")

    def _tell(self, event: str) -> None:
        news = f"{self.timer.utcnow:%H:%M:%S} UTC: {event}"  # for a timer, when it was due, however late it runs
        self.state.news = [*self.state.news[-2:], news]
        self.broadcast(f"* {news}")


@dataclass
class Bidding:
    leader: str | None = None
    gold: int = 0


class Auction(SavedRoom[Bidding]):
    """The first bid starts the clock. It is woken to end, with nobody in it."""

    def offer(self, village: str, gold: PositiveInt) -> None:
        if gold <= self.state.gold:
            raise CallError("too_low")  # so the post goes back to the village's `on_post_failed`
        if self.state.leader is None:
            self.timer.after(AUCTION_SECONDS, self._end)
        else:
            self.post(f"village:{self.state.leader}", "refund", self.state.gold)
        self.state.leader, self.state.gold = village, gold

    def _end(self) -> None:
        self.post(f"village:{self.state.leader}", "win")
        self.delete()
