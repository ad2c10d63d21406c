"""The rules for the names of sessions and rooms."""

from __future__ import annotations

import re
import unicodedata

LOBBY = "lobby"
MAX_LENGTH = 32
RULE = f"up to {MAX_LENGTH} letters, digits, _ or -"

# Unicode counts these as letters or marks, yet they show nothing: Hangul fillers, variation selectors...
_INVISIBLE = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_GUEST = re.compile(r"guest-\d+")


def is_valid(name: str) -> bool:
    return (
        0 < len(name) <= MAX_LENGTH
        and all(c in "_-" or c.isdecimal() or unicodedata.category(c)[0] in "LM" for c in name)
        and not unicodedata.category(name[0]).startswith("M")  # it would sit on the character before the name
        and not _INVISIBLE.search(name)
    )


def key(name: str) -> str:
    """Equal for names that differ only in letter case or Unicode form."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())


def split_target(target: str) -> tuple[str, str]:
    """The kind, if any, and the name in `kind:name`."""
    kind, _, name = target.rpartition(":")
    return key(kind.strip()), name.strip()


def has_kind(target: str) -> bool:
    return bool(split_target(target)[0])


def is_guest(name: str) -> bool:
    return _GUEST.fullmatch(key(name)) is not None
