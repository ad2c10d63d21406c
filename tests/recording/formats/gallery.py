"""The game that the recordings here are of. It must never change what it does."""

import asyncio

from jobserver import CallError, Room, SavedRoom, User, action, private_view, shared_view


async def authenticate(credential):
    return User(credential, credential, {"tickets": {1, 2}})


class Visits:
    max_sessions = 2
    help = "guide, lost, late, broken, coin, out, away, shut"

    def __init__(self, name):
        super().__init__(name)
        self.push(lambda: self.broadcast("the doors open"))

    def on_admit(self, session):
        return "closed to you" if session.name == "thief" else None

    def on_join(self, session):
        session.data["seen"] = (self.name, self.timer.utcnow)
        self.broadcast(f"welcome {session.name} {session.user_id} {self.rng.random():.3f}", skip=session)
        self.timer.every(1, self.chime, "똑딱", key="chime")

    def on_name_changed(self, session, old_name):
        self.broadcast(f"{old_name} is {session.name}")

    def on_connection_restored(self, session, fresh):
        session.send(f"again {fresh} {session.address} {session.afford('x')}")

    def on_packet(self, session, packet_id, payload):
        session.send_packet(packet_id + 1, payload)
        self.broadcast_packet(packet_id + 2, payload)

    def on_message(self, session, text):
        match text:
            case "guide" | "lost" | "late" | "broken":
                self.spawn(self._errand(text, session), self.told)
            case "coin":
                self.post("vault:bank", "chime", "coin")
            case "out":
                session.kick("goodbye")
            case "away":
                session.move("lobby")
            case "shut":
                self.close("for the night")
            case _:
                self.broadcast(text, sender=session)

    async def _errand(self, text, session):
        if text == "lost":
            raise CallError("lost", "no map")
        if text == "broken":
            raise OSError("no lift")
        if text == "late":
            raise asyncio.CancelledError
        session.send("from outside")
        self.broadcast_packet(9, b"outside")
        self.push(self.chime, "pushed")
        self.stop_matching()
        return await self.call_room(f"hall:{self.name}", "chime", "called")

    def told(self, task):
        if not task.cancelled() and not isinstance(task.exception(), CallError | None):
            task.result()
        self.broadcast("cancelled" if task.cancelled() else f"{task.exception() or task.result()}")

    def chime(self, text):
        self.broadcast(f"{text} at {self.timer.now:.3f}")
        return {"heard": [text]}


class Hall(Visits, Room):
    pass


class Vault(Visits, SavedRoom):
    open_on_join = True
    while_asleep = "catch_up"


class Till(SavedRoom):
    def on_message(self, session, text):
        self.state["sales"] = self.state.get("sales", 0) + 1
        session.send(f"sale {self.state['sales']}")
        if text == "jam":
            raise KeyError(text)
        if text == "order":
            self.post(f"till:{self.name}", "stock", 3)
            self.run_task(self.phone, "supplier")

    def stock(self, count):
        self.broadcast(f"{count} more")

    async def phone(self, whom):
        await self.call_room(f"till:{self.name}", "stock", 5, request_id=whom)


class Auction(Room):
    def __init__(self, name):
        super().__init__(name)
        self.bids = []

    @shared_view
    def lot(self):
        return {"bids": self.bids[-2:], "$hammer": self.timer.job("hammer")}

    @private_view
    def is_ahead(self, session):
        return bool(self.bids) and self.bids[-1][0] == session.name

    @action
    def bid(self, session, gold: int):
        if self.bids and gold <= self.bids[-1][1]:
            raise CallError("too_low")
        self.bids.append((session.name, gold))
        self.timer.after(5, self.emit, "sold", gold, key="hammer")
        return len(self.bids)


class Theatre(SavedRoom):
    quick_match = True
    max_spectators = 1

    def on_message(self, session, text):
        self.listing = {"play": text}
        self.broadcast(f"{self.options['stage']}: {text}")
