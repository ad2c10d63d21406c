"""Rooms with spectators, match options and listings."""

from jobserver import CallError, Room, SavedRoom, action, private_view, shared_view


class Seated:
    """It notes each hook that runs. `do` runs Python, as an action or as a `call_room`."""

    max_sessions = 2
    max_spectators = 2
    quick_match = True
    open_on_join = True

    def __init__(self, name):
        super().__init__(name)
        self.hooks, self.options_at_first = [], dict(self.options)

    @shared_view
    def audience(self):
        return [session.name for session in self.spectators]

    @shared_view
    def mode(self):
        return self.options

    @private_view
    def secret(self, session):
        return f"secret of {session.name}"

    @action
    def do(self, session, code: str):
        return self.run(code, session)

    def run(self, code, session=None):
        exec(code, names := {"room": self, "me": session, "CallError": CallError})
        return names.get("result")

    def on_admit(self, session):
        self.hooks.append(("admit", session.name, session.spectator))
        return "not you" if session.name == "eve" else None

    def on_join(self, session):
        self.hooks.append(("join", session.name))

    def on_message(self, session, text):
        self.hooks.append(("message", session.name))
        self.broadcast(text, sender=session)

    def on_packet(self, session, packet_id, payload):
        self.hooks.append(("packet", session.name))

    def on_name_changed(self, session, old_name):
        self.hooks.append(("name", session.name))

    def on_connection_lost(self, session):
        self.hooks.append(("lost", session.name))

    def on_connection_restored(self, session, fresh):
        self.hooks.append(("restored", session.name))

    def on_leave(self, session, reason):
        self.hooks.append(("leave", session.name))


class Table(Seated, Room):
    pass


class Hall(Seated, SavedRoom):
    pass


KINDS = {"table": Table, "hall": Hall}
FLAGS = (
    *("--room", f"table={__name__}:Table", "--room", f"hall={__name__}:Hall", "--web-port", 0, "--max-rate", 0),
    *("--authenticate", "tests.sessions.returning.stage:authenticate", "--flush-interval", 0.02),
)
