"""Bytes to messages and back, for telnet, packets, WebSocket and plain values. No I/O. Internal to the package."""

from typing import TYPE_CHECKING, Any

from jobserver.wire._codec import fits_in_memory, pack, split_list, unpack
from jobserver.wire._messages import Decoder, Event, Format, FramedFormat, Heard, Message, Packet, Problem, Signal, Text
from jobserver.wire._packets import CUT_SHORT, PACKET_FORMAT, PacketDecoder, game_packet, read_output, text_packet
from jobserver.wire._plain import ATOMS, MAX_DEPTH, PLAIN_TYPES, plain_copy
from jobserver.wire._telnet import DO_BINARY, ENCODINGS, LineDecoder, LineFormat, line_format
from jobserver.wire._text import composed

if TYPE_CHECKING:
    from jobserver.wire._websocket import WEB_FORMAT, WEB_PING, WebDecoder

__all__ = [
    "ATOMS",
    "CUT_SHORT",
    "DO_BINARY",
    "ENCODINGS",
    "MAX_DEPTH",
    "PACKET_FORMAT",
    "PLAIN_TYPES",
    "WEB_FORMAT",
    "WEB_PING",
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
    "WebDecoder",
    "composed",
    "fits_in_memory",
    "format_named",
    "game_packet",
    "line_format",
    "pack",
    "plain_copy",
    "read_output",
    "split_list",
    "text_packet",
    "unpack",
]


def __getattr__(name: str) -> Any:
    """`websockets` is slow to import, and a program that only wants a timer shouldn't pay for it."""
    if name not in __all__:
        raise AttributeError(name)
    from jobserver.wire import _websocket

    return getattr(_websocket, name)


def format_named(name: str) -> Format:
    if name == "web":
        format: Format = __getattr__("WEB_FORMAT")
        return format
    return PACKET_FORMAT if name == PACKET_FORMAT.name else line_format(name)
