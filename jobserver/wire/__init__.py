"""Bytes to messages and back, for telnet lines, packets and plain values. No I/O. Internal to the package."""

from jobserver.wire._codec import pack, unpack
from jobserver.wire._lines import ENCODINGS, LineFormat, line_format
from jobserver.wire._messages import Decoder, Event, Format, FramedFormat, Heard, Message, Packet, Problem, Signal, Text
from jobserver.wire._packets import CUT_SHORT, PACKET_FORMAT, PacketDecoder, game_packet, read_output, text_packet
from jobserver.wire._plain import check_plain, plain_copy
from jobserver.wire._telnet import DO_BINARY, LineDecoder

__all__ = [
    "CUT_SHORT",
    "DO_BINARY",
    "ENCODINGS",
    "PACKET_FORMAT",
    "Decoder",
    "Event",
    "Format",
    "FramedFormat",
    "Heard",
    "LineDecoder",
    "LineFormat",
    "Message",
    "Packet",
    "PacketDecoder",
    "Problem",
    "Signal",
    "Text",
    "check_plain",
    "game_packet",
    "line_format",
    "pack",
    "plain_copy",
    "read_output",
    "text_packet",
    "unpack",
]
