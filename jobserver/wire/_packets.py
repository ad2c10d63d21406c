"""Packets for game engines. Little-endian: u16 size (header included), u16 id, payload."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from jobserver.wire._messages import JSON_ID, Decoder, Event, FramedFormat, Message, Packet, Problem, Signal
from jobserver.wire._opening import foreign_opening, may_become_foreign
from jobserver.wire._text import clean

TEXT_IN, TEXT_OUT = 1, 2
GAME_IDS = range(3, JSON_ID)

_HEADER = struct.Struct("<HH")
_TEXT_IN_HEADER = struct.Struct("<HHH")  # then the text's length in bytes
_TEXT_OUT_HEADER = struct.Struct("<HHiH")  # then the sender's id and the text's length
MAX_PAYLOAD = 0xFFFF - _HEADER.size
_CHARACTERS_PER_PACKET = (0xFFFF - _TEXT_OUT_HEADER.size) // 4


def game_packet(packet_id: int, payload: bytes) -> Packet:
    """Check what a game wants to send."""
    if not isinstance(packet_id, int):
        raise TypeError(f"packet_id must be an int, not {type(packet_id).__name__}")
    if not GAME_IDS.start <= packet_id < GAME_IDS.stop:
        raise ValueError(f"packet_id must be from 3 to 0xfeff, not {packet_id}; the others are the server's")
    if not isinstance(payload, (bytes, bytearray, memoryview)):
        raise TypeError(f"payload must be bytes, not {type(payload).__name__}")
    payload = bytes(payload)
    if len(payload) > MAX_PAYLOAD:
        raise ValueError(f"payload is {len(payload)} bytes, and a packet holds at most {MAX_PAYLOAD}")
    return Packet(int(packet_id), payload)


def text_packet(text: str) -> bytes:
    """A line as a client sends it."""
    data = text.encode("utf-16-le")
    if _TEXT_IN_HEADER.size + len(data) > 0xFFFF:
        raise ValueError(f"text is {len(data)} bytes, and a packet holds at most {0xFFFF - _TEXT_IN_HEADER.size}")
    return _TEXT_IN_HEADER.pack(_TEXT_IN_HEADER.size + len(data), TEXT_IN, len(data)) + data


def read_output(data: bytes) -> Iterator[str | Packet]:
    """The lines and game packets in whole packets from a server, as a client reads them."""
    at = 0
    while at < len(data):
        size, packet_id = _HEADER.unpack_from(data, at)
        if packet_id == TEXT_OUT:
            yield data[at + _TEXT_OUT_HEADER.size : at + size].decode("utf-16-le")
        else:
            yield Packet(packet_id, data[at + _HEADER.size : at + size])
        at += size


class PacketFormat(FramedFormat):
    port = "packets"

    def with_encoding(self, encoding: str) -> PacketFormat:
        raise ValueError("text in packets is always UTF-16LE")

    def ends(self, data: bytes) -> list[int]:
        ends, at = [], 0
        while at + _HEADER.size <= len(data) and (at := at + max(data[at] | data[at + 1] << 8, 4)) <= len(data):
            ends.append(at)
        return ends

    def packet_id(self, data: bytes, at: int) -> int:
        return data[at + 2] | data[at + 3] << 8

    def encode(self, message: Message) -> bytes:
        if isinstance(message, Packet):
            if message.id >= JSON_ID and not self.has_json:
                return b""
            return _HEADER.pack(_HEADER.size + len(message.payload), message.id) + message.payload
        return b"".join([self._text(line, message.sender_id) for line in message.lines()])

    def _text(self, text: str, sender_id: int) -> bytes:
        data = text.encode("utf-16-le", "replace")
        size = _TEXT_OUT_HEADER.size + len(data)
        if size <= 0xFFFF:
            return _TEXT_OUT_HEADER.pack(size, TEXT_OUT, sender_id, len(data)) + data
        step = _CHARACTERS_PER_PACKET
        return b"".join([self._text(text[at : at + step], sender_id) for at in range(0, len(text), step)])


PACKET_FORMAT = PacketFormat()


class PacketDecoder(Decoder):
    """Holds at most one unfinished packet, so under 64 KiB."""

    __slots__ = ("_opening",)

    def __init__(self, max_line: int) -> None:
        super().__init__(max_line)
        self.format, self._opening = PACKET_FORMAT, True

    def next(self) -> Event | None:
        data, at, waiting = self.data, self._at, self.waiting
        if self._opening:
            if foreign := foreign_opening(data):
                return foreign
            self._opening = may_become_foreign(data)
        if waiting >= _HEADER.size:
            size, packet_id = _HEADER.unpack_from(data, at)
            if size < _HEADER.size:
                return _bad_packet(f"its size is {size}, but the size includes the 4-byte header")
            if size <= waiting:
                self._use(at + size)
                return self._read(packet_id, data[at + _HEADER.size : at + size])
        if not self.ended:
            return None
        return CUT_SHORT if waiting else Signal.END

    def _read(self, packet_id: int, payload: bytes) -> Event:
        if packet_id in GAME_IDS or packet_id == JSON_ID:
            return Packet(packet_id, payload)
        if packet_id != TEXT_IN:
            return Problem("unknown_command", f"packet id {packet_id} is the server's; use 1, or 3 to 0xfeff")
        length, text = int.from_bytes(payload[:2], "little"), payload[2:]
        if len(payload) != length + 2:
            return _bad_packet(f"its size is {len(payload) + 4}, but a text of {length} bytes needs {length + 6}")
        if length > self._max_line:
            return self._too_long()
        try:
            return clean(text.decode("utf-16-le")) or Signal.BLANK
        except UnicodeDecodeError:
            return Problem("bad_encoding", "that text is not valid UTF-16LE and was dropped")


def _bad_packet(cause: str) -> Problem:
    return Problem("bad_packet", f"can't read that packet: {cause}", fatal=True)


CUT_SHORT = _bad_packet("the input ended in the middle of it")
