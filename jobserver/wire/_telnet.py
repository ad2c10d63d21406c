"""Lines, in the encodings that a client may choose. Telnet's commands are taken out of the input, and answered.

The decoder's invariants:
- Each `next` reads up to a line end, or a command that needs an answer or more bytes. Its cost is linear in that.
- The unfinished line never holds more than `max_line` bytes, and subnegotiations are not kept.
- A refusal is answered only if it ends an option that was on, so negotiation can't loop.
"""

from __future__ import annotations

import re

from jobserver.wire._messages import Decoder, Event, Format, Message, Problem, Signal, Text
from jobserver.wire._opening import foreign_opening, may_become_foreign
from jobserver.wire._text import clean

# In each of these, ASCII is itself and no other character contains CR, LF or NUL.
ENCODINGS = (
    *("utf-8", "cp949", "euc-kr", "cp932", "shift-jis", "euc-jp", "gbk", "gb18030", "big5", "cp950"),
    *("latin-1", "cp1252", "cp437", "cp850", "cp1251", "cp866", "koi8-r", "ascii"),
)
# Other names for them. The numbers are Windows', as `chcp` prints them.
_ALIASES = {
    "utf-8": ["65001"],
    "cp949": ["uhc"],
    "euc-kr": ["51949"],
    "shift-jis": ["sjis"],
    "euc-jp": ["20932"],
    "gbk": ["936", "gb2312"],
    "gb18030": ["54936"],
    "latin-1": ["28591", "iso88591"],
    "koi8-r": ["20866"],
    "ascii": ["20127"],
}

BINARY, CTRL_D = 0, 4
EOF, SE, ARE_YOU_THERE, ERASE_CHARACTER, ERASE_LINE = 236, 240, 246, 247, 248
SB, WILL, WONT, DO, DONT, IAC = range(250, 256)

# Without this, telnet takes some UTF-8 bytes for control keys.
DO_BINARY = bytes([IAC, DO, BINARY])
YES_HERE = b"* Yes, the server is here.\r\n"

# A state is one of these, or the command byte that is waiting for what follows it.
OPENING, TEXT, AFTER_CR, SB_IAC = range(-4, 0)

_CLEAN_LINE = re.compile(rb"([ -~]*+)\r?\n")
_SPECIAL = re.compile(rb"\r[\n\0]?|[\n\x04\xff]")

# Whole commands that only type a byte, or do nothing. They are read with the text, as one step each would be slow.
_QUIET = rb"\xff(?:[^\xec\xf6\xf8\xfa-\xfe]|\xfe.|\xfc[^\0]|\xfa(?:[^\xff]|\xff[^\xf0])*+\xff\xf0)"
_LINE_START = re.compile(rb"(?:[^\r\n\x04\xff]++|%s)*+" % _QUIET, re.DOTALL)
_LINE_REST = re.compile(rb"(?:[^\r\n\xff]++|%s|\xff\xec)*+" % _QUIET, re.DOTALL)  # where Ctrl-D does nothing either
_COMMAND = re.compile(rb"%s|\xff\xec" % _QUIET, re.DOTALL)
_TYPED = {bytes([IAC, IAC]): b"\xff", bytes([IAC, ERASE_CHARACTER]): b"\b"}

# ff fe also reads as IAC DONT, so it counts as a byte-order mark only before Latin or Hangul text.
_UTF16_OPENING = re.compile(rb"\xfe\xff|\xff\xfe(?:.\0|[\x28-\xff][\xac-\xd7])", re.DOTALL)
_MAYBE_UTF16_OPENING = re.compile(rb"\xfe|\xff(?:\xfe.?)?", re.DOTALL)
_UTF16_LINE = re.compile(rb"\A\0?(?:[^\0]\0){2,3}\Z|(?:[^\0]\0){4}")
_UTF16 = "that looks like UTF-16, which /encoding can't select; save or send it as UTF-8"


class LineFormat(Format):
    def __init__(self, encoding: str) -> None:
        self.name = encoding

    def with_encoding(self, encoding: str) -> LineFormat:
        return line_format(encoding)

    def encode(self, message: Message) -> bytes:
        if not isinstance(message, Text):
            return b""
        text, _, sender = message
        if not text.isprintable():
            text = (f"\r\n<{sender}> " if sender else "\r\n").join(message.lines())
        line = f"<{sender}> {text}\r\n" if sender else f"{text}\r\n"
        return line.encode(self.name, "replace").replace(b"\xff", b"\xff\xff")


def _spelling(name: str) -> str:
    return re.sub(r"^(?:cp|ms|windows)(?=\d)", "", re.sub(r"[-_ ]", "", name.lower()))


_FORMATS = {_spelling(name): LineFormat(name) for name in ENCODINGS}
_FORMATS |= {alias: _FORMATS[_spelling(name)] for name, aliases in _ALIASES.items() for alias in aliases}


def line_format(encoding: str) -> LineFormat:
    """The one format of that encoding, however its name is spelled."""
    try:
        return _FORMATS[_spelling(encoding)]
    except KeyError:
        raise ValueError(f"encoding must be one of {', '.join(ENCODINGS)}") from None


class LineDecoder(Decoder):
    __slots__ = ("_binary", "_line", "_state")

    def __init__(self, max_line: int, format: LineFormat, *, negotiated: bool = True) -> None:
        super().__init__(max_line)
        self.format = format
        self._binary: bool | None = None if negotiated else False  # None while DO BINARY has no answer
        self._state = OPENING
        self._line: bytes | None = b""  # None while the rest of a long line is dropped

    def opening(self) -> bytes:
        return DO_BINARY if self._binary is None else b""

    def next(self) -> Event | None:
        data, at = self.data, self._at
        if not data:
            return self._finish() if self.ended else None
        if self._state == TEXT:
            # Plain ASCII needs neither telnet's rules nor cleaning.
            if self._line == b"" and (found := _CLEAN_LINE.match(data, at)) and len(found[1]) <= self._max_line:
                self._use(found.end())
                return found[1].decode().strip() or Signal.SKIPPED
            return self._read_text()
        if self._state == OPENING:
            return self._open()
        if self._state == AFTER_CR:
            self._state = TEXT
            self._use(at + (data[at] in b"\n\0"))
        elif self._state == SB:
            end = data.find(IAC, at)
            self._state = SB if end < 0 else SB_IAC
            self._use(len(data) if end < 0 else end + 1)
        else:
            self._use(at + 1)
            return self._read_command(data[at])
        return Signal.SKIPPED

    def _open(self) -> Event | None:
        if foreign := foreign_opening(self.data):
            return foreign
        if not self.ended and (_MAYBE_UTF16_OPENING.fullmatch(self.data) or may_become_foreign(self.data)):
            return None
        self._state = TEXT
        if _UTF16_OPENING.match(self.data):
            self.used = 0
            return Problem("bad_encoding", _UTF16, fatal=True)
        return self.next()

    def _finish(self) -> Event:
        self.used = 0
        return self._end_line() if self._line else Signal.END

    def _read_text(self) -> Event:
        data, at = self.data, self._at
        span = (_LINE_START if self._line == b"" else _LINE_REST).match(data, at)
        assert span is not None
        part, end = span[0], span.end()
        if IAC in part:
            part = _COMMAND.sub(lambda command: _TYPED.get(command[0], b""), part)
        problem, found = self._append(part.replace(b"\x04", b"")), _SPECIAL.match(data, end)
        if problem or not found:
            self._use(end)
            return problem or Signal.SKIPPED
        self._use(found.end())
        if data[end] == IAC:
            self._state = IAC
            return Signal.SKIPPED
        if data[end] == CTRL_D:
            return self._ctrl_d()
        if found[0] == b"\r":
            self._state = AFTER_CR
        return self._end_line()

    def _read_command(self, byte: int) -> Event:
        command, self._state = self._state, TEXT
        if command == SB_IAC:
            self._state = TEXT if byte == SE else SB
        elif command == DO:
            return bytes([IAC, WONT, byte])  # also the answer that Ctrl-C waits for
        elif command == WILL and byte != BINARY:
            return bytes([IAC, DONT, byte])
        elif command in (WILL, WONT) and byte == BINARY:
            before, self._binary = self._binary, command == WILL
            if before not in (None, self._binary):
                return bytes([IAC, DO if self._binary else DONT, BINARY])
        elif command == IAC:
            if byte in (SB, WILL, WONT, DO, DONT):
                self._state = byte
            elif typed := _TYPED.get(bytes([IAC, byte])):
                return self._append(typed) or Signal.SKIPPED
            elif byte == ARE_YOU_THERE:
                return YES_HERE
            elif byte == ERASE_LINE:
                self._line = b""
            elif byte == EOF:
                return self._ctrl_d()
        return Signal.SKIPPED

    def _ctrl_d(self) -> Signal:
        return Signal.QUIT if self._line == b"" else Signal.SKIPPED

    def _append(self, part: bytes) -> Problem | None:
        if self._line is None:
            return None
        if len(self._line) + len(part) > self._max_line:
            self._line = None
            return self._too_long()
        self._line += part
        return None

    def _end_line(self) -> Event:
        line, self._line = self._line, b""
        if not line:
            return Signal.SKIPPED
        if 0 in line and _UTF16_LINE.search(line):
            return Problem("bad_encoding", _UTF16)
        encoding = self.format.name
        try:
            return clean(line.decode(encoding), terminal=True) or Signal.SKIPPED
        except UnicodeDecodeError:
            example = "cp949" if encoding == "utf-8" else "utf-8"
            mend = f"if your terminal uses another encoding, name it, as in /encoding {example}"
            if 0 in line:
                mend = _UTF16
            return Problem("bad_encoding", f"that line is not valid {encoding} and was dropped; {mend}")
