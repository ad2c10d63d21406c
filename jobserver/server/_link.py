"""A client's link over a transport. It holds the session's permit, and decides when the connection ends.

What has been read still runs after the transport has closed, so a link can outlive its transport.
"""

from __future__ import annotations

from functools import partial
from time import monotonic

from jobserver.server._context import ServerContext
from jobserver.server._limits import SERVER_FULL, Permit
from jobserver.server._reader import Reader
from jobserver.server._transport import Handler, Transport
from jobserver.sessions import Receiver, Writer
from jobserver.wire import ROOM_ID, STALE, Decoder, Format, FramedFormat, Problem


class TransportLink(Reader, Handler):
    __slots__ = ("_context", "_is_lost", "_was_throttled", "is_closing", "permit", "transport")

    def __init__(
        self, context: ServerContext, transport: Transport, decoder: Decoder, address: str, permit: Permit
    ) -> None:
        super().__init__(decoder, address, context.hub.timer, context.read_budget, context.shedder)
        self._context, self.transport, self.permit = context, transport, permit
        self.is_closing = self._is_lost = self._was_throttled = False
        context.attach(transport, self)

    # Output

    @property
    def writer(self) -> Writer:
        return self.transport

    def write(self, data: bytes, /) -> None:
        self.transport.write(data)

    def reply(self, data: bytes) -> None:
        self.transport.reply(data)

    def use_format(self, format: Format) -> None:
        super().use_format(format)
        if format.has_json:
            self.transport.keep_queue_short()

    def thinned_out(self, data: bytes) -> bytes:
        """Patches give way to a short note, at which the client asks for the views as they are by then."""
        if not isinstance(self.format, FramedFormat):
            return data
        ids, rest = self.format.split_views(data)
        return self.format.encode(STALE) + rest if ids and ROOM_ID not in ids else data

    # Input

    @property
    def peer_has_closed(self) -> bool:
        return self.ended or self._is_lost

    def _pause_reading(self) -> None:
        self.transport.pause_reading()

    def _resume_reading(self) -> None:
        self.transport.resume_reading()

    def _throttled(self, receiver: Receiver) -> None:
        if not self._was_throttled:
            self._was_throttled = True
            self._context.count_throttled(receiver)
            self._charge_address()  # it may have closed already, behind the input that waits

    def input_ended(self) -> None:
        self._note_peer_closed()
        self.end_of_input()

    def watch_idleness(self) -> None:
        if seconds := self._context.settings.idle_timeout:
            self.idle_deadline = self._context.hub.timeouts.deadline(seconds, self._time_out, seconds)

    def _time_out(self, seconds: float) -> None:
        assert self.receiver is not None and self.idle_deadline is not None
        if self.is_waiting_for_us:
            self.idle_deadline.restart()
        else:
            text = f"nothing came from you for {seconds:g} s; send /ping to stay"
            self.receiver.handle(Problem("idle_timeout", text, fatal=True, only_connection=True))

    def inherit_place(self) -> None:
        if self.permit.on_standby and self._context.limits.is_full:  # the place that it has freed is on another node
            self.reply_line(SERVER_FULL.line)
            self._hang_up(SERVER_FULL.code)
        else:
            self.permit.confirm()

    # The end

    def turn_away(self, cause: str, line: str) -> None:
        self.reply_line(line)
        self.close(cause)

    def shut_down(self, notice: str) -> None:
        if self.is_closing:
            return
        if self.receiver is None:
            self.turn_away("shutdown", notice)
            return
        # Its session is on another node, and goes on.
        if not isinstance(self.format, FramedFormat):  # else the client might count it
            self.reply_line(notice)
        self.cut("shutdown")

    def cut(self, cause: str) -> None:
        self._hang_up(cause)
        self._disconnect()

    def close(self, cause: str) -> None:
        self._hang_up(cause)
        self._drop_input()
        self.permit.release()

    def abort(self, cause: str) -> None:
        self._disconnect() if self._is_lost else self.transport.abort(cause)

    def transport_closed(self, cause: str) -> None:
        self._is_lost = True
        self.begin_closing(cause)
        if not self.has_input:
            self._disconnect()
        elif not self.ended:  # else the receiver comes to the end by itself
            self._note_peer_closed()
            self.after_input(self._disconnect)

    def _hang_up(self, cause: str) -> None:
        if not self.is_closing:
            if farewell := self.decoder.farewell(cause):
                self.reply(farewell)
            self.begin_closing(cause)
            self.transport.close()

    def begin_closing(self, cause: str) -> None:
        if self.is_closing:
            return
        self.is_closing = True
        if self.idle_deadline is not None:
            self.idle_deadline.cancel()
        if self.receiver is None:  # else the session keeps its place until it closes the link
            self.permit.release()
        self._context.count_disconnect(cause, self.receiver)
        self._charge_address()

    def _disconnect(self) -> None:
        receiver = self.receiver
        self._drop_input()
        if receiver is not None:
            receiver.disconnected()

    def _drop_input(self) -> None:
        self.stop()
        if self._is_lost:
            self._context.handlers.pop(self.transport, None)

    # What a session has used of its rate stays with its address

    def _note_peer_closed(self) -> None:
        if not (self.ended or self._context.stopping):
            self._charge_address()
            self.spend = partial(self._context.address_rate.spend_after_close, self.permit.group, monotonic())

    def _charge_address(self) -> None:
        if self.receiver is not None and self.receiver.bucket:
            self._context.address_rate.leave(self.permit.group, self.receiver.bucket, monotonic())
