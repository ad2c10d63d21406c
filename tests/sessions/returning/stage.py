import asyncio

from jobserver import Room, SavedRoom, User

used = set()


async def authenticate(credential):
    """A good one is `ID:secret`. One that begins `ID:once` is good for one check."""
    user_id, _, secret = credential.partition(":")
    if user_id == "boom":
        raise KeyError(credential)
    if user_id == "slow":
        await asyncio.Event().wait()
    if secret.startswith("once") and credential not in used:
        used.add(credential)
        secret = "secret"
    return User(user_id, f"user{user_id}") if secret == "secret" else None


class Echoes:
    """Answers each message, and keeps what has happened. `do CODE` runs Python."""

    def __init__(self, name):
        super().__init__(name)
        self.heard, self.events = [], []

    def on_message(self, session, text):
        if text.startswith("do "):
            exec(text[3:], {"room": self, "me": session})
        else:
            self.heard.append(text)
            session.send(f"echo {text}\nagain {len(self.heard)}")

    def on_packet(self, session, packet_id, payload):
        self.heard.append((packet_id, payload))
        session.send_packet(packet_id + 1, payload * 2)

    def on_join(self, session):
        self.events.append(f"{session.name} joined")

    def on_connection_lost(self, session):
        self.events.append("lost")

    def on_connection_restored(self, session, fresh):
        self.events.append("fresh" if fresh else "restored")

    def on_leave(self, session, reason):
        self.events.append(reason.value)


class Echo(Echoes, Room):
    empty_timeout = 60


class Kept(Echoes, SavedRoom):
    open_on_join = True


FLAGS = (
    *("--room", "echo=tests.sessions.returning.stage:Echo"),
    *("--authenticate", "tests.sessions.returning.stage:authenticate"),
    *("--packet-port", 0, "--web-port", 0, "--metrics-port", 0, "--flush-interval", 0.01, "--max-rate", 0),
    *("--max-byte-rate", 0, "--max-line", 600),
)


def value(client, expression):
    """As the client's room sees it."""
    return eval(client.ask(f"do me.send('value ' + repr({expression}))", "value ")[6:])
