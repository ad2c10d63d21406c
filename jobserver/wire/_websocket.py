"""WebSocket messages: a text one is a line, and a binary one is a u16 packet id (little-endian) and a payload.

`websockets` reads, checks and writes each frame. Its `Protocol` is not used, as that takes in all that it is fed, and
can only close on a long message. Here input waits as bytes, and such a message is skipped as a long line is.

Invariants:
- A frame's length is judged from its header, so no more is held than one message within its limit.
- A message is one event, even a refused one. That comes as soon as the refusal is certain.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from io import BytesIO

from websockets import frames
from websockets.exceptions import ProtocolError
from websockets.frames import BINARY, CLOSE, CONT, PING, PONG, TEXT, Close, CloseCode, Frame

from jobserver.wire._messages import JSON_ID, Decoder, Event, FramedFormat, Message, Packet, Problem, Signal
from jobserver.wire._packets import GAME_IDS, MAX_PAYLOAD
from jobserver.wire._text import clean

MAX_FRAGMENTS = 1024
MAX_SKIPPED = 2**20  # of a refused message; past that, or twice the fragments, the connection is closed
MAX_CONTROL = 125
_ID_SIZE, _MASK_SIZE = 2, 4
_FINAL = _MASKED = 0x80  # in a frame's first and second byte

_unmask: Callable[[bytes, bytes], bytes] = frames.apply_mask  # type: ignore[attr-defined]

WEB_PING = Frame(PING, b"").serialize(mask=False)


def _payload_span(data: bytes, at: int) -> tuple[int, int] | None:
    """Where that frame's payload starts, and its length. None if its header is unfinished."""
    if at + 2 > len(data):
        return None
    second = data[at + 1]
    start, length = at + 2, second & 0x7F
    if length > MAX_CONTROL:
        start += 2 if length == 126 else 8
        length = int.from_bytes(data[at + 2 : start], "big")
    if second & 0x80:
        start += _MASK_SIZE
    return (start, length) if start <= len(data) else None


def _parse(whole_frame: bytes) -> Frame:
    def read_exact(size: int) -> Generator[None, None, bytes]:
        return read(size)
        yield

    read = BytesIO(whole_frame).read
    try:
        next(Frame.parse(read_exact, mask=True))
    except StopIteration as finished:
        frame: Frame = finished.value
    return frame


def split_frames(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The opcode and the payload of each frame that the server has written."""
    at = 0
    while span := _payload_span(data, at):
        opcode, (start, length) = data[at] & 0x0F, span
        yield opcode, data[start : (at := start + length)]


def _line(message: bytes) -> str | Signal:
    return clean(message.decode().replace("\r\n", "\n")) or Signal.BLANK


class WebFormat(FramedFormat):
    port = "web"

    def encode(self, message: Message) -> bytes:
        if isinstance(message, Packet):
            if message.id >= JSON_ID and not self.has_json:
                return b""
            return Frame(BINARY, message.id.to_bytes(_ID_SIZE, "little") + message.payload).serialize(mask=False)
        prefix = f"<{message.sender_name}> " if message.sender_name else ""
        lines = [(prefix + line).encode(errors="replace") for line in message.lines()]
        return b"".join([Frame(TEXT, line).serialize(mask=False) for line in lines])

    def with_encoding(self, encoding: str) -> WebFormat:
        raise ValueError("text on a WebSocket is always UTF-8")

    def ends(self, data: bytes) -> list[int]:
        ends, at = [], 0
        while (span := _payload_span(data, at)) and (at := span[0] + span[1]) <= len(data):
            ends.append(at)
        return ends

    def packet_id(self, data: bytes, at: int) -> int:
        span = _payload_span(data, at) if data[at] == _FINAL | BINARY else None
        return int.from_bytes(data[span[0] : span[0] + _ID_SIZE], "little") if span else 0


WEB_FORMAT = WebFormat()


class WebDecoder(Decoder):
    __slots__ = ("_close", "_fragments", "_is_text", "_last_event", "_message", "_size", "_to_skip")

    def __init__(self, max_line: int) -> None:
        super().__init__(max_line)
        self.format = WEB_FORMAT
        self._message: bytes | None = b""  # so far; None once it is refused
        self._is_text = False
        self._fragments = self._size = self._to_skip = 0
        self._close: bytes | None = None  # what to close with, once the peer has closed or erred
        self._last_event: Event = Signal.END

    def farewell(self, cause: str) -> bytes:
        usual = Close(CloseCode.GOING_AWAY if cause == "shutdown" else CloseCode.NORMAL_CLOSURE, cause).serialize()
        return Frame(CLOSE, usual if self._close is None else self._close).serialize(mask=False)

    def is_keepalive(self, data: bytes) -> bool:
        return len(data) == 2 + _MASK_SIZE and data[0] == _FINAL | PONG

    def next(self) -> Event | None:
        if self._close is not None:
            self.used = 0
            return self._last_event
        try:
            return self._skip() if self._to_skip else self._read()
        except ProtocolError as error:
            return self._fail(CloseCode.PROTOCOL_ERROR, f"{error}")
        except UnicodeDecodeError:
            return self._fail(CloseCode.INVALID_DATA, "that text is not valid UTF-8")

    def _starved(self) -> Signal | None:
        self.used = 0
        return Signal.END if self.ended else None

    def _skip(self) -> Event | None:
        if not (size := min(self._to_skip, self.waiting)):
            return self._starved()
        self._to_skip -= size
        self._use(self._at + size)
        return Signal.SKIPPED

    def _read(self) -> Event | None:
        data, at = self.data, self._at
        if (span := _payload_span(data, at)) is None:
            return self._starved()
        (start, length), opcode = span, data[at] & 0x0F
        if opcode >= CLOSE:
            if length > MAX_CONTROL:
                raise ProtocolError("control frame too long")
        elif self._message is None or self._fragments >= MAX_FRAGMENTS or self._size + length > self._limit(opcode):
            return self._refuse(_parse(bytes([data[at], data[at + 1] & _MASKED]) + bytes(_MASK_SIZE)), start, length)
        if start + length > len(data):
            return self._starved()
        self._use(start + length)
        if data[at] == _FINAL | TEXT and data[at + 1] & _MASKED and not self._fragments:  # it has nothing to check
            return _line(_unmask(data[start : start + length], data[start - _MASK_SIZE : start]))
        frame = _parse(data[at : start + length])
        return self._control(frame) if opcode >= CLOSE else self._gather(frame)

    def _limit(self, opcode: int) -> int:
        return self._max_line if (self._is_text if self._fragments else opcode == TEXT) else _ID_SIZE + MAX_PAYLOAD

    def _control(self, frame: Frame) -> Event:
        if frame.opcode is PING:
            return Frame(PONG, frame.data).serialize(mask=False)
        if frame.opcode is not CLOSE:
            return Signal.SKIPPED
        Close.parse(frame.data)
        self._close = bytes(frame.data[:2])
        return Signal.END

    def _count(self, frame: Frame, length: int) -> None:
        if (frame.opcode is CONT) != (self._fragments > 0):
            raise ProtocolError("expected a continuation frame" if self._fragments else "unexpected continuation frame")
        if not self._fragments:
            self._is_text = frame.opcode is TEXT
        self._fragments += 1
        self._size += length

    def _begin_anew(self) -> None:
        self._message, self._fragments, self._size = b"", 0, 0

    def _gather(self, frame: Frame) -> Event:
        self._count(frame, len(frame.data))
        message = self._message = (self._message or b"") + frame.data
        if not frame.fin:
            return Signal.SKIPPED
        self._begin_anew()
        if self._is_text:
            return _line(message)
        if len(message) < _ID_SIZE:
            return Problem("bad_packet", "can't read that packet: a binary message begins with a 2-byte id", fatal=True)
        if (packet_id := int.from_bytes(message[:_ID_SIZE], "little")) not in GAME_IDS and packet_id != JSON_ID:
            return Problem("unknown_command", f"packet id {packet_id} is the server's; use 3 to 0xfeff")
        return Packet(packet_id, message[_ID_SIZE:])

    def _refuse(self, header: Frame, start: int, length: int) -> Event:
        self._count(header, length)
        limit, is_news = self._limit(header.opcode), self._message is not None
        excess = f"{limit} bytes" if self._size > limit else f"{MAX_FRAGMENTS} fragments"
        self._message, self._to_skip = None, length
        if self._size > limit + MAX_SKIPPED or self._fragments > 2 * MAX_FRAGMENTS:
            self._fail(CloseCode.MESSAGE_TOO_BIG, f"that message is far over {excess}")
            self.used = 0  # the header is left for the next event, which ends the connection
        else:
            self._use(start)
            if header.fin:
                self._begin_anew()
        problem = Problem("line_too_long", f"that message is over {excess} and was dropped; split it")
        return problem if is_news else Signal.SKIPPED

    def _fail(self, code: CloseCode, reason: str) -> Event:
        """The close frame has the cause, so no line does."""
        self._close = Close(code, reason).serialize()
        self._last_event = Problem("bad_packet", "", fatal=True, only_connection=True)
        return self._last_event
