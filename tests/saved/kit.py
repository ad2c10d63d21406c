from datetime import UTC, datetime

from jobserver import CallError, SavedRoom  # noqa: F401, as the code that a stage runs uses it

START = datetime(2030, 1, 1, tzinfo=UTC)
HOUR, DAY = 3600, 86400


class Stage(SavedRoom):
    """Runs Python that a call or a line gives it. `note` is for its jobs, and `events` has its hooks."""

    events = None

    def on_create(self):
        self.state["notes"] = []
        self.event("create")

    def on_load(self):
        self.event("load")

    def on_close(self):
        self.event("close")

    def on_leave(self, session, reason):
        self.event(f"leave {reason}")

    def on_message(self, session, text):
        exec(text, {"room": self, "timer": self.timer, "me": session})

    def event(self, what):
        if self.events is not None:
            self.events.append(what)

    def run(self, code):
        exec(code, globals() | {"room": self, "timer": self.timer})

    def read(self, code):
        return eval(code, globals() | {"room": self, "timer": self.timer})

    def note(self, what):
        self.state["notes"].append((what, self.timer.now, (self.timer.utcnow - START).total_seconds()))

    def notes(self):
        return self.state["notes"]


def stage(**members):
    """A subclass with its own `events`, as the kind "s"."""
    cls = type("Stage", (Stage,), {"events": [], **members})
    return {"s": cls}, cls.events


def errors_of(action, *args, **options):
    """What a `Sim` raises from it, if anything, as a list."""
    try:
        action(*args, **options)
    except Exception as error:
        return [error]
    return []
