"""Bytes to messages and back, for telnet, packets, WebSocket, JSON and plain values. No I/O. Internal."""

from typing import TYPE_CHECKING, Any

from jobserver.wire._codec import fits_in_memory, pack, split_list, unpack
from jobserver.wire._json import (
    PING,
    STALE,
    BadRequest,
    cleaned,
    error_packet,
    in_pieces,
    json_packet,
    read_request,
    refusal_packet,
    request_packet,
    result_packet,
    to_json,
)
from jobserver.wire._messages import (
    JSON_ID,
    PATCH_ID,
    ROOM_ID,
    Decoder,
    Event,
    Format,
    FramedFormat,
    Heard,
    Message,
    Packet,
    Problem,
    Signal,
    Text,
)
from jobserver.wire._mirror import Countdown, Me, Mirror
from jobserver.wire._packets import (
    CUT_SHORT,
    MAX_PAYLOAD,
    PACKET_FORMAT,
    PacketDecoder,
    game_packet,
    read_output,
    text_packet,
)
from jobserver.wire._patch import COUNTDOWN_MARK, Unsendable, check_number, diff, read_value, written
from jobserver.wire._plain import ATOMS, MAX_DEPTH, PLAIN_TYPES, base_value, not_plain, plain_copy
from jobserver.wire._telnet import ENCODINGS, LineDecoder, LineFormat, line_format
from jobserver.wire._text import composed

if TYPE_CHECKING:
    from jobserver.wire._websocket import WEB_FORMAT, WEB_PING, WebDecoder, split_frames

__all__ = ["ATOMS", "COUNTDOWN_MARK", "CUT_SHORT", "ENCODINGS", "JSON_ID", "MAX_DEPTH", "MAX_PAYLOAD"]
__all__ += ["PACKET_FORMAT", "PATCH_ID", "PING", "PLAIN_TYPES", "ROOM_ID", "STALE", "WEB_FORMAT", "WEB_PING"]
__all__ += ["BadRequest", "Countdown", "Decoder", "Event", "Format", "FramedFormat", "Heard", "LineDecoder"]
__all__ += ["LineFormat", "Me", "Message", "Mirror", "Packet", "PacketDecoder", "Problem", "Signal", "Text"]
__all__ += ["Unsendable", "WebDecoder", "base_value", "check_number", "cleaned", "composed", "diff", "error_packet"]
__all__ += ["fits_in_memory", "game_packet", "in_pieces", "json_packet", "line_format", "not_plain", "pack"]
__all__ += ["plain_copy", "read_output", "read_request", "read_value", "refusal_packet", "request_packet"]
__all__ += ["result_packet", "split_frames", "split_list", "text_packet", "to_json", "unpack", "written"]


def __getattr__(name: str) -> Any:
    """`websockets` is slow to import, and a program that only wants a timer shouldn't pay for it."""
    if name not in __all__:
        raise AttributeError(name)
    from jobserver.wire import _websocket

    return getattr(_websocket, name)


def format_named(name: str) -> Format:
    port = name.removesuffix("+json")
    if port not in ("web", PACKET_FORMAT.port):
        return line_format(name)
    format: FramedFormat = __getattr__("WEB_FORMAT") if port == "web" else PACKET_FORMAT
    return format if name == port else format.with_json
