"""The link of a WebSocket, which is pinged while it is silent, and dropped if it stays so."""

from __future__ import annotations

from collections.abc import Generator
from operator import methodcaller
from typing import Any

from jobserver._tasks import in_batches
from jobserver.server._context import ServerContext
from jobserver.server._link import TransportLink
from jobserver.server._transport import Handler
from jobserver.wire import WEB_PING, Format

# Silence is counted in sweeps, not in seconds, so that a stall of the server is nobody's silence.
SWEEP_SECONDS, SWEEPS_TO_PING, SWEEPS_TO_DROP = 4, 3, 7
# A client that speaks JSON is watched more closely if its game minds a silent drop, which then shows within 5 s.
QUICK_SWEEP_SECONDS, QUICK_SWEEPS_TO_PING, QUICK_SWEEPS_TO_DROP = 0.75, 3, 6


class WebLink(TransportLink):
    __slots__ = ("_is_watched_closely", "_silent_sweeps")

    ping = WEB_PING

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._silent_sweeps, self._is_watched_closely = 0, False
        context = self._context
        context.silence_watch = context.silence_watch or context.hub.timer.script(_sweep(context))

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
            self.reply(self.ping)
        elif self._silent_sweeps >= (QUICK_SWEEPS_TO_DROP if closely else SWEEPS_TO_DROP):
            self.abort("dropped")


def _sweep(context: ServerContext) -> Generator[float, None, None]:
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
