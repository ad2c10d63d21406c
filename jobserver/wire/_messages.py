"""What the wire formats carry, and what their decoders share."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

_LINE_BREAK = re.compile(r"\r\n|[\r\n]")

# The packet ids of the JSON messages. The last three are about views, which a resume neither counts nor keeps.
JSON_ID, ROOM_ID, PATCH_ID, PIECE_ID = range(0xFF00, 0xFF04)


class Text(NamedTuple):
    text: str
    sender_id: int = 0
    sender_name: str = ""

    def lines(self) -> list[str]:
        if "\n" in self.text or "\r" in self.text:
            return _LINE_BREAK.split(self.text.removesuffix("\n").removesuffix("\r"))
        return [self.text]


class Packet(NamedTuple):
    id: int
    payload: bytes


class Problem(NamedTuple):
    """An error for a client: a stable code, and a text that names the cause and the mend."""

    code: str
    text: str
    fatal: bool = False
    only_connection: bool = False  # is what it is fatal to, if the session can come back on another

    @property
    def line(self) -> str:
        return f"! {self.code}: {self.text}"

    @property
    def farewell(self) -> str:
        """One with no text ends a session without a line."""
        return self.line if self.text else ""


class Signal(Enum):
    SKIPPED = auto()  # bytes were used up, and there is nothing to do about them
    BLANK = auto()  # likewise, but they were a whole packet or message, which a resume counts
    QUIT = auto()
    END = auto()  # the peer has stopped sending, and all that it sent has been read


Message: TypeAlias = Text | Packet

# A str is a line, ready for the game. Bytes are an answer to send back as they are.
Heard: TypeAlias = str | Packet | Problem | Signal
Event: TypeAlias = Heard | bytes


class Format(ABC):
    name: str
    has_json = False  # its client has asked for the JSON messages; otherwise they are left out

    @abstractmethod
    def encode(self, message: Message) -> bytes: ...

    @abstractmethod
    def with_encoding(self, encoding: str) -> Format:
        """Raises `ValueError` if that can't be used."""


class FramedFormat(Format):
    """One whose messages both sides can count, as a resume needs."""

    port: str

    def __init__(self, without_json: FramedFormat | None = None) -> None:
        """Each port has two: a plain one, and that one's `with_json`."""
        self.has_json = without_json is not None
        self.name = f"{self.port}+json" if self.has_json else self.port
        self.with_json: FramedFormat = self if self.has_json else type(self)(self)

    @abstractmethod
    def ends(self, data: bytes) -> list[int]:
        """Where each whole message in this output ends."""

    @abstractmethod
    def packet_id(self, data: bytes, at: int) -> int:
        """Of the message that begins there. 0 if that is no packet."""

    def split_views(self, data: bytes) -> tuple[list[int], bytes]:
        """The ids of the messages about views, with which a write begins, and the rest of it."""
        ids, at = [], 0
        for end in self.ends(data) if self.has_json else ():
            if (packet_id := self.packet_id(data, at)) <= JSON_ID:
                break
            ids.append(packet_id)
            at = end
        return ids, data[at:]


class Decoder(ABC):
    """Turns bytes into events, one `next` at a time, so that input can wait as bytes.

    No input makes it raise, and however the input is split the events are the same, `SKIPPED` aside. While
    `data` is empty and it has not `ended`, it has no new event.
    """

    __slots__ = ("_at", "_max_line", "data", "ended", "format", "used")
    format: Format

    def __init__(self, max_line: int) -> None:
        self._max_line = max_line
        self.data = b""  # is empty once all that was fed is used
        self._at = 0
        self.used = 0  # how many bytes the last event took
        self.ended = False  # set this when no more will be fed

    @property
    def waiting(self) -> int:
        return len(self.data) - self._at

    def feed(self, data: bytes) -> None:
        if self.data:
            data, self._at = self.data[self._at :] + data, 0
        self.data = data

    def discard(self) -> None:
        self.data, self._at = b"", 0

    def opening(self) -> bytes:
        """What to send first. Ask before the first `next`."""
        return b""

    def farewell(self, cause: str) -> bytes:
        """What to send last."""
        return b""

    def is_keepalive(self, data: bytes) -> bool:
        """Whether the peer sends these bytes by itself, with no player behind them."""
        return False

    @abstractmethod
    def next(self) -> Event | None:
        """The next event, or None if that takes more bytes."""

    def _use(self, end: int) -> None:
        self.used = end - self._at
        if end == len(self.data):
            self.data, self._at = b"", 0
        else:
            self._at = end

    def _too_long(self) -> Problem:
        return Problem("line_too_long", f"that line is over {self._max_line} bytes and was dropped; split it")
