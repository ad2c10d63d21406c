"""An idle game. In this folder: `jobserver serve --room village=village:Village --room auction=village:Auction`.

Then telnet in, `/join ann` and `/help`. Kill the server whenever you like. village_web.py serves it over HTTP too.
"""

from typing import Any

from jobserver import CallError, SavedRoom, Session

UPGRADE_SECONDS, UPGRADE_PRICE = 120, 20
FULL_STAMINA, STAMINA_SECONDS = 5, 60
DAILY_GOLD, AUCTION_SECONDS = 50, 60


class Village(SavedRoom):
    while_asleep = "catch_up"  # nobody needs its jobs until somebody looks, so 05:00 wakes no village
    open_on_join = True  # a real game would check in `on_admit` whose village this is
    help = "look, work, upgrade farm, upgrade mine, bid GOLD"

    def on_create(self) -> None:
        self.state.update(gold=100, stamina=FULL_STAMINA, relics=0, levels={"farm": 1, "mine": 1}, queue=[], news=[])
        self.timer.cron("0 5 * * *", self._new_day, tz="Asia/Seoul", key="day")

    def on_message(self, session: Session, text: str) -> None:
        try:
            match text.lower().split():
                case ["work"]:
                    self.work()
                case ["upgrade", building]:
                    self.upgrade(building)
                case ["bid", gold] if gold.isdecimal():
                    self.bid(int(gold))
                case words if words != ["look"]:
                    raise CallError("unknown", f"try: {self.help}")
        except CallError as error:
            session.send(f"! {error}")
        else:
            session.send("* " + ", ".join(f"{name} {value}" for name, value in self.look().items()))

    # What players do. A method that raises is not rolled back, so each one checks first.

    def look(self) -> dict[str, Any]:
        return self.state | {"seconds_left": round(self.timer.remaining("building"))}

    def work(self) -> None:
        if not self.state["stamina"]:
            raise CallError("tired", f"rest for {max(self.timer.remaining('rest'), 1):.0f} s")
        self.state["stamina"] -= 1
        self.state["gold"] += sum(self.state["levels"].values())
        self.timer.every(STAMINA_SECONDS, self._rest, key="rest")  # if it is running, it keeps its beat

    def upgrade(self, building: str) -> None:
        if building not in self.state["levels"]:
            raise CallError("no_building", "there is a farm and a mine")
        self._pay(UPGRADE_PRICE)
        self.state["queue"].append(building)
        if len(self.state["queue"]) == 1:
            self.timer.after(UPGRADE_SECONDS, self._finish, key="building")

    def bid(self, gold: int) -> None:
        self._pay(gold)
        self.post("auction:relics", "offer", self.name, gold)

    def _pay(self, gold: int) -> None:
        if not 0 < gold <= self.state["gold"]:
            raise CallError("no_gold", f"you can spend from 1 to {self.state['gold']}")
        self.state["gold"] -= gold

    # What the auction posts back

    def refund(self, gold: int) -> None:
        self.state["gold"] += gold
        self._tell(f"your bid of {gold} was too low")

    def win(self) -> None:
        self.state["relics"] += 1
        self._tell("you won a relic")

    # Its jobs

    def _finish(self) -> None:
        building = self.state["queue"].pop(0)
        self.state["levels"][building] += 1
        self._tell(f"the {building} reached level {self.state['levels'][building]}")
        if self.state["queue"]:
            self.timer.after(UPGRADE_SECONDS, self._finish, key="building")

    def _rest(self) -> None:
        self.state["stamina"] += 1
        if self.state["stamina"] == FULL_STAMINA:
            self.timer.cancel("rest")

    def _new_day(self) -> None:
        self.state["gold"] += DAILY_GOLD
        self._tell("a new day")

    def _tell(self, event: str) -> None:
        news = f"{self.timer.utcnow:%H:%M:%S} UTC: {event}"  # for a timer, when it was due, however late it runs
        self.state["news"] = [*self.state["news"][-2:], news]
        self.broadcast(f"* {news}")


class Auction(SavedRoom):
    """The first bid starts the clock. It is woken to end, with nobody in it."""

    def offer(self, village: str, gold: int) -> None:
        if not self.state:
            self.timer.after(AUCTION_SECONDS, self._end)
        elif gold <= self.state["gold"]:
            self.post(f"village:{village}", "refund", gold)
            return
        else:
            self.post(f"village:{self.state['leader']}", "refund", self.state["gold"])
        self.state.update(leader=village, gold=gold)

    def _end(self) -> None:
        self.post(f"village:{self.state['leader']}", "win")
        self.delete()
