"""Outgoing lines, and the encodings that a line client may choose."""

from __future__ import annotations

import re

from jobserver.wire._messages import Format, Message, Text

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


class LineFormat(Format):
    def __init__(self, encoding: str) -> None:
        self.name = encoding

    def with_encoding(self, encoding: str) -> LineFormat:
        return line_format(encoding)

    def encode(self, message: Message) -> bytes:
        if not isinstance(message, Text):
            return b""
        text, _, sender = message
        prefix = f"<{sender}> " if sender else ""
        if not text.isprintable():
            text = f"\r\n{prefix}".join(message.lines())
        return (prefix + text + "\r\n").encode(self.name, "replace").replace(b"\xff", b"\xff\xff")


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
