"""How a connection becomes a session: its place within the limits, its id, its greeting and the lobby."""

from __future__ import annotations

from contextvars import Context
from time import monotonic
from typing import NamedTuple

from jobserver.server._context import ServerContext
from jobserver.server._handshake import Handshake
from jobserver.server._limits import Permit, address_group
from jobserver.server._link import TransportLink
from jobserver.server._transport import Handler, Transport
from jobserver.sessions import Client, identify, joining, start
from jobserver.wire import PACKET_FORMAT, Decoder, Problem, Text

HANDSHAKE_SECONDS, REFUSAL_HANDSHAKE_SECONDS = 10.0, 2.0
STANDBY_SECONDS = 15.0  # enough for a slow login

NOT_IDENTIFIED = Problem("login_required", "log in on this game's site first, and connect from there")


class Identity(NamedTuple):
    """What the game's `identify` is given, and the context variables of the app's request, which it runs with."""

    handshake: Handshake
    context: Context


class Opening(Handler):
    """A connection that has no link yet. It counts toward the limits already, as handshakes take time and memory."""

    link_type: type[TransportLink] = TransportLink

    def __init__(self, context: ServerContext, transport: Transport, decoder: Decoder, address: str) -> None:
        self._context, self.transport, self._decoder = context, transport, decoder
        self._permit, self._is_closed = Permit(context.limits), False
        self.claim_place(address)
        context.attach(transport, self)
        if context.stopping:
            transport.discard_input()

    def claim_place(self, address: str) -> None:
        """Claim a place for a client at this address. A proxy may name another address later."""
        context, self.address = self._context, address
        group = None if context.settings.trusts(address) else address_group(address)
        self._permit.claim(group, standby=context.hub.directory.expects_returns(self._decoder.format))

    @property
    def handshake_seconds(self) -> float:
        """For each of a PROXY header, TLS and an HTTP request."""
        return REFUSAL_HANDSHAKE_SECONDS if self._permit.is_refused else HANDSHAKE_SECONDS

    def begin(self) -> None:
        """The transport can move bytes now."""
        self.admit()

    def admit(self, identity: Identity | None = None) -> TransportLink:
        """Give the transport to a link, which gets a client, or is told why not."""
        context = self._context
        link = self.link_type(context, self.transport, self._decoder, self.address, self._permit)

        def fail(error: BaseException) -> None:
            context.hub.report_fault(error)
            link.abort("dropped")

        if self._permit.is_refused and (refusal := self._permit.refusal):
            link.turn_away(refusal.code, refusal.line)
        else:
            start(_start_session(context, link, identity), fail)
        return link

    def receive(self, data: bytes) -> None:
        raise AssertionError("nothing is read before `begin`")

    def input_ended(self) -> None:
        self.close("dropped")

    def shut_down(self, notice: str) -> None:
        self.close("shutdown")

    def close(self, cause: str) -> None:
        self.begin_closing(cause)
        self.transport.close()

    def abort(self, cause: str) -> None:
        self.transport.abort(cause)

    def transport_closed(self, cause: str) -> None:
        self.begin_closing(cause)
        del self._context.handlers[self.transport]

    def begin_closing(self, cause: str) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._permit.release()
            self._context.count_disconnect(cause)


async def _start_session(context: ServerContext, link: TransportLink, identity: Identity | None) -> None:
    session_id = await context.hub.directory.new_id()
    if link.is_closing:
        return
    if isinstance(session_id, Problem):
        link.turn_away(session_id.code, session_id.line)
        return
    client = Client(context.hub, link, session_id, context.address_rate.new_bucket(link.permit.group, monotonic()))
    link.serve(client)
    if refusal := link.permit.refusal:
        client.bar(refusal._replace(fatal=True), STANDBY_SECONDS)
    link.watch_idleness()
    client.do(_welcome, client, link, identity)


async def _welcome(client: Client, link: TransportLink, identity: Identity | None) -> None:
    hub = client.hub
    if hub.identifier and identity and await identify(client, hub.identifier, *identity):
        return
    if hub.auth.require_login and not hub.authenticator:
        client.expel(NOT_IDENTIFIED)
        return
    if link.format is not PACKET_FORMAT:
        link.reply(link.decoder.opening() + link.format.encode(Text(_greeting(client))))
    await joining.arrive(client)


def _greeting(client: Client) -> str:
    if client.barrier is None:
        return f"* Welcome, {client.name}. You are in the lobby; type /help for commands."
    if client.barrier.fatal:
        return f"* Welcome, {client.name}. There is no place for you, unless you have a session to go back to."
    return f"* Welcome, {client.name}. Log in with /login CREDENTIAL."
