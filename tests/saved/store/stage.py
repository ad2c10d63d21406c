from tests.saved.kit import Stage


class Open(Stage):
    open_on_join = True


class Fleeting(Open):
    """It is woken for its jobs, and is no more once it has closed."""

    empty_timeout = 0

    def on_close(self):
        self.delete()


class Match(Open):
    """Its turn timer stands still while it is away. It tells each member what it has come with."""

    while_asleep = "pause"

    def on_join(self, session):
        session.send(f"joined with {session.data}")

    def on_leave(self, session, reason):
        self.state["left"] = reason

    def on_close(self):
        self.state["closed"] = True
