"""The game whose saves are kept here: one of everything that a save can hold. Its methods' names must not change."""

from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

from jobserver import SavedRoom

START = datetime(2030, 1, 1, tzinfo=UTC)
VALUES = {
    "atoms": [None, True, -7, 2**70, 0.5, "하늘", b"\0\xff"],
    "times": (date(2030, 1, 2), datetime(2030, 1, 2, 5, tzinfo=ZoneInfo("Asia/Seoul")), timedelta(1, 2, 3)),
    (1, "key"): {frozenset({2}): {3}},
}


class Museum(SavedRoom):
    version = 3
    while_asleep = "catch_up"

    def on_create(self):
        self.state.update(values=VALUES, log=[])

    def fill(self):
        timer = self.timer
        timer.after(100, self.note, "after", key=("build", 1))
        timer.after(1000, key="cooldown")
        timer.every(60, self.note, "every", times=3, condition=self.is_open, missed="burst", key="beat")
        timer.at(START + timedelta(seconds=150), self.note, "at")
        timer.cron("4 9 * * *", self.note, "cron in Seoul", tz="Asia/Seoul", key="day")
        timer.cron("5 1 * * *", self.note, "cron at an offset", tz=timezone(timedelta(hours=1)))
        timer.child("fast").scale = 2
        timer.child("fast").child("inner").after(400, self.note, "scaled")
        timer.child("held").after(20, self.note, "paused", key="held")
        timer.child("held").at(START + timedelta(seconds=8), self.note, "fell due in a pause")
        timer.after(5, self.hold)

    def hold(self):
        self.timer.child("held").pause()

    def release(self):
        self.timer.child("held").resume()

    def send(self):
        self.post("museum:new", "note", ("posted", date(2030, 1, 1)))

    def is_open(self):
        return True

    def note(self, what):
        self.state["log"].append((what, (self.timer.utcnow - START).total_seconds()))

    def look(self):
        return self.state, self.timer.remaining("cooldown")
