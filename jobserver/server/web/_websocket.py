"""A connection to the web port. It begins with one HTTP request, and after an upgrade is pinged while it is silent."""

from __future__ import annotations

from collections.abc import Generator
from operator import methodcaller
from typing import Any

from websockets.http11 import Request, Response

from jobserver._tasks import in_batches
from jobserver.server._admission import Opening
from jobserver.server._context import ServerContext
from jobserver.server._link import TransportLink
from jobserver.server._proxies import forwarded_address
from jobserver.server._transport import Handler, Transport
from jobserver.server.web import _http, _responses
from jobserver.sessions import Deadline
from jobserver.wire import WEB_PING, Format, Problem, WebDecoder

# Silence is counted in sweeps, not in seconds, so that a stall of the server is nobody's silence.
SWEEP_SECONDS, SWEEPS_TO_PING, SWEEPS_TO_DROP = 4, 3, 7
# A client that speaks JSON is watched more closely if its game minds a silent drop, which then shows within 5 s.
QUICK_SWEEP_SECONDS, QUICK_SWEEPS_TO_PING, QUICK_SWEEPS_TO_DROP = 0.75, 3, 6


class WebLink(TransportLink):
    __slots__ = ("_is_watched_closely", "_silent_sweeps")

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._silent_sweeps, self._is_watched_closely = 0, False

    def receive(self, data: bytes) -> None:
        self._silent_sweeps = 0
        super().receive(data)

    def use_format(self, format: Format) -> None:
        super().use_format(format)
        if format.has_json and not self.is_closing:
            context = self._context
            context.json_links[self] = None
            context.close_watch = context.close_watch or context.hub.timer.script(_sweep_closely(context))

    def begin_closing(self, cause: str) -> None:
        context = self._context
        context.json_links.pop(self, None)
        if context.close_watch is not None and not context.json_links:
            context.close_watch.cancel()
            context.close_watch = None
        super().begin_closing(cause)

    def check_silence(self, *, closely: bool) -> None:
        """Each of the two sweeps calls it, and one of them counts."""
        if self.receiver is None or self.is_closing or closely != (self.format.has_json and self.receiver.minds_drops):
            return
        if closely != self._is_watched_closely:
            self._is_watched_closely, self._silent_sweeps = closely, 0
        self._silent_sweeps = 0 if self.is_waiting_for_us else self._silent_sweeps + 1
        if self._silent_sweeps == (QUICK_SWEEPS_TO_PING if closely else SWEEPS_TO_PING):
            self.reply(WEB_PING)
        elif self._silent_sweeps >= (QUICK_SWEEPS_TO_DROP if closely else SWEEPS_TO_DROP):
            self.abort("dropped")


class WebOpening(Opening):
    """Reads the request, and answers it with a file, with an upgrade to WebSocket, or with why not."""

    link_type = WebLink

    def __init__(self, context: ServerContext, transport: Transport, address: str) -> None:
        super().__init__(context, transport, WebDecoder(context.settings.max_line), address)
        self._head = _http.RequestHead()
        self._deadline: Deadline | None = None

    @staticmethod
    def refusal(problem: Problem) -> bytes:
        return _responses.text(503 if problem.code == "server_full" else 400, problem.line).serialize()

    def begin(self) -> None:
        self._deadline = self._context.hub.timeouts.deadline(self.handshake_seconds, self._give_up)

    def receive(self, data: bytes) -> None:
        try:
            if not self._head.feed(data):
                return
            request = _http.parse(self._head.kept)
        except ValueError as error:
            self._respond(_responses.text(431 if isinstance(error, _http.TooLarge) else 400, f"{error}"), "bad_request")
            return
        if _http.wants_upgrade(request):
            self._upgrade(request)
        else:
            self._respond(_responses.page(request.method, request.path.partition("?")[0]), "")

    def shut_down(self, notice: str) -> None:
        self._respond(_responses.text(503, notice), "shutdown")

    def _upgrade(self, request: Request) -> None:
        settings = self._context.settings
        if (origin := _http.foreign_origin(request, settings.web_origin)) is not None:
            self._context.hub.log("warning", "a page may not connect; allow it with --web-origin", origin=origin[:200])
            self._respond(_responses.text(403, "pages of that origin may not connect; see --web-origin"), "bad_origin")
        elif (response := _http.upgrade(request)).status_code != 101:
            self._respond(response, "bad_request")
        else:
            self.transport.reply(response.serialize())
            self._cancel_deadline()
            self.identify(forwarded_address(self.address, request.headers.get_all("X-Forwarded-For"), settings.trusts))
            # A refusal too comes after the upgrade, as a browser can read a message, and not an HTTP error.
            link = self.admit()
            if self._head.rest and not link.is_closing:
                link.receive(self._head.rest)

    def _give_up(self) -> None:
        cause = "bad_request" if self._head.size else ""  # browsers open spare connections, and leave them unused
        self._respond(_responses.text(408, f"no whole request came in {self.handshake_seconds:g} s"), cause)

    def _respond(self, response: Response, cause: str) -> None:
        self.transport.reply(response.serialize())
        self.close(cause)

    def begin_closing(self, cause: str) -> None:
        self._cancel_deadline()
        super().begin_closing(cause)

    def _cancel_deadline(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()


def ping_silent_peers(context: ServerContext) -> Generator[float, None, None]:
    """A script that finds dead peers, which a proxy hides from TCP's own checks."""
    while True:
        yield SWEEP_SECONDS
        yield from in_batches(context.handlers.values(), _check_silence)


def _check_silence(handler: Handler) -> None:
    if isinstance(handler, WebLink):
        handler.check_silence(closely=False)


def _sweep_closely(context: ServerContext) -> Generator[float, None, None]:
    check = methodcaller("check_silence", closely=True)
    while True:
        yield QUICK_SWEEP_SECONDS
        yield from in_batches(context.json_links, check)
