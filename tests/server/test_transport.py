"""Anything that moves bytes can carry a session: here, a list."""

from jobserver.server._admission import Opening
from jobserver.server._transport import Transport
from tests.support import serving, until


class InMemory(Transport):
    def __init__(self, server):
        self.received, self.is_closed = [], False
        self.write = self.received.append
        context = server._context
        Opening(context, self, context.settings.new_decoder(packets=False), "127.0.0.1").begin()

    def lines(self):
        return b"".join(self.received).decode(errors="ignore").splitlines()

    def reply(self, data):
        self.write(data)

    def pause_reading(self):
        pass

    resume_reading = discard_input = pause_reading

    def close(self):
        self.abort("dropped")

    def abort(self, cause):
        if not self.is_closed:
            self.is_closed = True
            self.handler.transport_closed(cause)


async def test_another_transport_shares_the_rooms_the_limits_and_the_shutdown(logs):
    async with serving(max_sessions=2) as net:
        ann, bob = await net.connect("ann"), InMemory(net.server)
        bob.handler.receive("/name 하늘\n/join r1\n안녕\n".encode())
        assert await ann.chat(1) == ["<하늘> 안녕"]
        await until(lambda: "<하늘> 안녕" in bob.lines())
        refused = InMemory(net.server)
        assert (refused.lines(), refused.is_closed) == (["! server_full: the server is full; try again later"], True)
    assert "Welcome" in bob.lines()[0]
    assert (bob.lines()[-1], bob.is_closed) == ("* Server is shutting down.", True)
    assert [entry for entry in logs if entry["log_level"] in ("warning", "error")] == []
