"""The rooms that the inspector is measured on."""

from math import inf

from jobserver import Room, Session


class Idle(Room):
    """It stays open, with a timer. A number gives it that many more."""

    empty_timeout = inf

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.timer.every(3600, self.broadcast, "an hour has passed")

    def on_message(self, session: Session, text: str) -> None:
        for number in range(int(text)):
            self.timer.after(3600 + number % 997, key=number)
        session.send("* Done.")
