"""The rules for the names of sessions and rooms."""

from __future__ import annotations

import re
import unicodedata

from jobserver.wire import composed

LOBBY = "lobby"
MAX_LENGTH = 32
MAX_SAVED_LENGTH = 64  # room for an account's id
RULE = f"up to {MAX_LENGTH} letters, digits, _ or -"
SAVED_RULE = f"up to {MAX_SAVED_LENGTH} letters, digits, _ or -"

# Unicode counts these as letters or marks, yet they show nothing: Hangul fillers, variation selectors...
_INVISIBLE = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_GUEST = re.compile(r"guest-\d+")
_MATCH = re.compile(r"match-[0-9a-f]{20}")


def is_valid(name: str, longest: int = MAX_LENGTH) -> bool:
    return (
        0 < len(name) <= longest
        and all(c in "_-" or c.isdecimal() or unicodedata.category(c)[0] in "LM" for c in name)
        and not unicodedata.category(name[0]).startswith("M")  # it would sit on the character before the name
        and not _INVISIBLE.search(name)
    )


def made_legal(name: str) -> str:
    """The nearest valid name that is not a guest's."""
    words = _INVISIBLE.sub("", composed(name[:1000])).split()
    kept = ["".join(c for c in word if is_valid(f"_{c}")) for word in words]
    name = "_".join(filter(None, kept))[:MAX_LENGTH] or "player"
    return name if is_valid(name) and not is_guest(name) else f"_{name}"[:MAX_LENGTH]


def with_suffix(name: str, number: int) -> str:
    return f"{name[: MAX_LENGTH - len(f'_{number}')]}_{number}"


def key(name: str) -> str:
    """Equal for names that differ only in letter case or Unicode form."""
    if len(name) > 4 * MAX_LENGTH:  # no form of a valid name is that long, and normalising it could be slow
        return name
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())


def saved_key(kind: str, name: str) -> str | None:
    """What a saved room is known by, if the name is valid. Its letter case counts, as that of an account's id may."""
    name = composed(name)
    return f"{kind}:{name}" if is_valid(name, MAX_SAVED_LENGTH) else None


def room_key(name: str) -> str | None:
    """For a name as `server.rooms` gives it, where only a saved room's has its kind."""
    return saved_key(*split_target(name)) if has_kind(name) else key(name)


def split_target(target: str) -> tuple[str, str]:
    """The kind, if any, and the name in `kind:name`."""
    kind, _, name = target.rpartition(":")
    return key(kind.strip()), name.strip()


def bare(name: str) -> str:
    """What players are told that a room is called."""
    return split_target(name)[1]


def target(kind: str, name: str) -> str:
    return f"{kind}:{bare(name)}"


def has_kind(target: str) -> bool:
    return bool(split_target(target)[0])


def new_match(seed: int) -> str:
    return f"match-{seed % 16**20:020x}"


def is_match(name: str) -> bool:
    """Its name alone says that `/match` opened a room, so every node knows, and so does one that loads it later."""
    return _MATCH.fullmatch(bare(name)) is not None


def is_guest(name: str) -> bool:
    return _GUEST.fullmatch(key(name)) is not None
