"""Reads a command that was typed with an input method switched on. Otherwise a login could become chat."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Container

_SLASHES = "/／⁄∕"
_MARKS = "・･、"  # what the slash key gives in Japanese and Chinese; ordinary text may begin with them too
_INVISIBLE = "\u200b\u200c\u200d\u2060\u3164"  # which comes along when a command is pasted
COMMAND_STARTS = frozenset(_SLASHES + _MARKS + _INVISIBLE)

_COMMAND = re.compile(rf"[{_INVISIBLE}]*+([{_SLASHES}{_MARKS}])(\s*+)(\S++)(.*)", re.DOTALL)
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0x3000: 0x20}
_LONGEST_WORD = 16

# The keys of the standard Korean keyboard, by the Unicode name of the letter that they type.
_KEYS = {
    unicodedata.name(letter).split()[-1]: keys
    for letter, keys in zip(
        "ㅂㅈㄷㄱㅅㅛㅕㅑㅐㅔㅁㄴㅇㄹㅎㅗㅓㅏㅣㅋㅌㅊㅍㅠㅜㅡㅘㅙㅚㅝㅞㅟㅢ",
        [*"qwertyuiopasdfghjklzxcvbnm", "hk", "ho", "hl", "nj", "np", "nl", "ml"],
        strict=True,
    )
}


def as_meant(line: str, built_in: Container[str]) -> str:
    """The command as an English keyboard would have typed it. Any other line is given back as it is."""
    if (found := _COMMAND.fullmatch(line)) is None:
        return line
    slash, gap, typed, rest = found.groups()
    word = narrow(typed) if narrow(typed).isascii() else typed
    if word != typed:  # the input method was in full-width mode, so the arguments are too
        rest = narrow(rest)
    for name in (word.lower(), _korean_keys(word)):
        if f"/{name}" in built_in:
            return f"/{name}{rest}"
    is_games_command = slash in _SLASHES and not gap and word[0].isalpha()
    return f"/{word}{rest}" if is_games_command and not line.startswith(f"/{word}") else line


def is_word(typed: str, word: str) -> bool:
    """Whether those keys would have typed this English word."""
    return word in (narrow(typed).lower(), _korean_keys(typed))


def narrow(text: str) -> str:
    """With ASCII in place of its full-width forms."""
    return text.translate(_NARROW)


def _korean_keys(word: str) -> str:
    """The keys that type this Hangul, as "login" types ㅣㅐ햐ㅜ."""
    letters = unicodedata.normalize("NFKD", word[:_LONGEST_WORD])
    names = [unicodedata.name(letter, "?").split()[-1] for letter in letters]
    return "".join(_KEYS.get(part, "?") for name in names for part in name.split("-"))
