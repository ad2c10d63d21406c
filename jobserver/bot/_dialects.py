"""How the bot speaks on each port."""

from __future__ import annotations

import base64
import secrets
from typing import NamedTuple

from jobserver.wire import PACKET_FORMAT, read_output, text_packet


class Read(NamedTuple):
    messages: list[str]  # the whole ones; one that is no text is empty
    rest: bytes
    answer: bytes = b""  # to send back


class Lines:
    def request(self, host: str, port: int) -> bytes:
        """An HTTP request to send first, if any."""
        return b""

    def encode(self, text: str) -> bytes:
        return f"{text}\n".encode()

    def split(self, data: bytes) -> Read:
        end = data.rfind(b"\n") + 1
        return Read([data[:end].decode(errors="replace")], data[end:])  # as one, since nothing counts them


class Packets(Lines):
    def encode(self, text: str) -> bytes:
        return text_packet(text)

    def split(self, data: bytes) -> Read:
        end = max(PACKET_FORMAT.ends(data), default=0)
        try:
            return Read([each if isinstance(each, str) else "" for each in read_output(data[:end])], data[end:])
        except UnicodeDecodeError:  # it is some other port
            return Read([], b"")


class WebSocket(Lines):
    def __init__(self) -> None:
        from websockets import frames

        from jobserver.wire import WEB_FORMAT

        self._frames, self._ends = frames, WEB_FORMAT.ends

    def request(self, host: str, port: int) -> bytes:
        return (
            f"GET / HTTP/1.1\r\nHost: {f'[{host}]' if ':' in host else host}:{port}\r\n"
            "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Key: {base64.b64encode(secrets.token_bytes(16)).decode()}\r\n\r\n"
        ).encode()

    def encode(self, text: str) -> bytes:
        return self._frames.Frame(self._frames.TEXT, text.encode()).serialize(mask=True)

    def split(self, data: bytes) -> Read:
        frames, messages, answer, at = self._frames, [], b"", 0
        for end in self._ends(data):
            opcode, payload = data[at] & 0x0F, data[at + {126: 4, 127: 10}.get(data[at + 1], 2) : end]
            if opcode < frames.CLOSE:
                messages.append(payload.decode(errors="replace") if opcode == frames.TEXT else "")
            elif opcode == frames.PING:
                answer = frames.Frame(frames.PONG, payload).serialize(mask=True)
            at = end
        return Read(messages, data[at:], answer)
