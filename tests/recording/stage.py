"""Rooms that call the bundled and example games, or that depend on the process that they are in."""

import time

from jobserver import CallError, Room
from jobserver.games import Chat


class Steward(Chat):
    """`call TARGET METHOD ARGUMENT...` calls another room, and `roll` names the members in a set's order."""

    def on_message(self, session, text):
        def tell(task):
            try:
                session.send(f"answer {task.result()}")
            except CallError as error:
                session.send(f"answer {error}")

        match text.split():
            case ["call", *call]:
                self.spawn(self.call_room(*call), tell)
            case ["roll"]:
                self.broadcast(f"roll {[each.name for each in set(self.sessions)]} {self.rng.random()}")
            case _:
                super().on_message(session, text)


class Careless(Room):
    def on_message(self, session, text):
        session.send(f"it is {time.time()}")
