"""How a value, and a change to one, is written on the wire.

A *tree* is a value made of dicts with string keys, lists, strings, numbers, bools and None. On the wire, a key that
begins with `$` gets a second one. That leaves single ones for what is not the game's: `$countdown` and `$splices`.

A *patch* is `[value]`, which replaces; `[]`, which removes a key; or an object with the patches of the parts that have
changed. A list's parts are named by their indexes, after its `$splices` have been made.

All of this takes linear time. Only what has changed is checked, as the rest was when it was sent.
"""

from __future__ import annotations

import marshal
import secrets
from collections import Counter
from collections.abc import Callable
from math import isfinite
from typing import Any, TypeAlias

MAX_SAFE_INTEGER = 2**53 - 1
COUNTDOWN, SPLICES = "$countdown", "$splices"

COUNTDOWN_MARK = secrets.token_hex(16)  # in a tree, the one key of a countdown's dict. No player can guess it

MakeCountdown: TypeAlias = Callable[[dict[str, Any]], object]
_ABSENT = object()


class Unsendable(TypeError):
    """Its text says what is wrong with the part at `path`."""

    path = ""

    def within(self, step: object) -> Unsendable:
        self.path = (f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{step!r}]") + self.path
        return self

    def about(self, name: str) -> str:
        return f"{name}{self.path if len(self.path) < 200 else self.path[:200] + '...'} {self}"


def parts_of(value: dict[Any, Any] | list[Any], convert: Callable[[Any], Any]) -> list[Any]:
    """Converts each, and adds to the path of an error."""
    parts = []
    for step, part in value.items() if isinstance(value, dict) else enumerate(value):
        try:
            parts.append(convert(part))
        except Unsendable as error:
            raise error.within(step) from None
    return parts


def check_number(value: Any) -> Any:
    """Any other value passes."""
    if type(value) is float:
        if not isfinite(value):
            raise Unsendable(f"is {value}, which JSON can't hold")
    elif type(value) is int and abs(value) > MAX_SAFE_INTEGER:
        raise Unsendable("is an integer of 2**53 or more, which JavaScript would misread; use a string")
    return value


# Writing


def written(tree: Any) -> Any:
    """As it is on the wire. Raises `Unsendable`."""
    if type(tree) is list:
        return parts_of(tree, written)
    if type(tree) is not dict:
        return check_number(tree)
    if COUNTDOWN_MARK in tree:
        return {COUNTDOWN: tree[COUNTDOWN_MARK]}
    return dict(zip(map(_escaped, tree), parts_of(tree, written), strict=True))


def diff(old: Any, new: Any) -> Any:
    """The patch from one tree to another, or None if they are the same. Raises `Unsendable`.

    `==` is not enough for containers, as it takes True for 1.
    """
    kind = type(new)
    if kind is not type(old):
        return [written(new)]
    if kind is dict and not (COUNTDOWN_MARK in new or COUNTDOWN_MARK in old):
        return _diff_dicts(old, new)
    if kind is list:
        return None if old == new and _fingerprint(old) == _fingerprint(new) else _diff_lists(old, new)
    return None if old == new else [written(new)]


def _escaped(key: str) -> str:
    return f"${key}" if key[:1] == "$" else key


def _fingerprint(tree: Any) -> bytes:
    """It tells True from 1 at any depth. This version of the format ignores which parts are shared."""
    return marshal.dumps(tree, 2)


def _diff_dicts(old: dict[str, Any], new: dict[str, Any]) -> Any:
    patch, added = {}, 0
    try:
        for key, part in new.items():
            if (before := old.get(key, _ABSENT)) is not part and (change := diff(before, part)) is not None:
                patch[_escaped(key)] = change
                added += before is _ABSENT
    except Unsendable as error:
        raise error.within(key) from None
    if len(old) + added > len(new):
        patch |= {_escaped(key): [] for key in old if key not in new}
    return patch or None


def _diff_lists(old: list[Any], new: list[Any]) -> Any:
    splices, edits = _align(list(map(_fingerprint, old)), list(map(_fingerprint, new)))
    patch: dict[str, Any] = {}
    try:
        for start, removed, added in splices:
            patch.setdefault(SPLICES, []).append([start, removed, items := []])
            for index in range(start, start + added):
                items.append(written(new[index]))
        for old_index, index in edits:
            if (change := diff(old[old_index], new[index])) is not None:
                patch[str(index)] = change
    except Unsendable as error:
        raise error.within(index) from None
    return patch or None


def _align(old: list[bytes], new: list[bytes]) -> tuple[list[list[int]], list[tuple[int, int]]]:
    """The splices, as `[start, removed, added]`, and the indexes of the pairs of items that have changed in place.

    It goes through both lists once. Where they differ, it keeps whichever item the other list still has to come.
    """
    if len(old) == len(new):
        changed = [at for at, item in enumerate(new) if item != old[at]]
        if {old[at] for at in changed}.isdisjoint([new[at] for at in changed]):  # nothing has shifted, as is usual
            return [], [(at, at) for at in changed]
    splices: list[list[int]] = []
    edits = []
    old_to_come, new_to_come = Counter(old), Counter(new)
    i = j = 0
    while i < len(old) or j < len(new):
        if i == len(old) or j == len(new):
            removes, adds = i < len(old), j < len(new)
        elif old[i] == new[j]:
            removes = adds = False
        else:
            removes, adds = old_to_come[new[j]] > 0, new_to_come[old[i]] > 0
            if removes and adds:
                surplus = (len(old) - i) - (len(new) - j)
                removes, adds = surplus > 0, surplus < 0
        if removes or adds:
            if not splices or splices[-1][0] + splices[-1][2] != j:
                splices.append([j, 0, 0])
            splices[-1][1 if removes else 2] += 1
        elif old[i] != new[j]:
            edits.append((i, j))
        if not adds:
            old_to_come[old[i]] -= 1
            i += 1
        if not removes:
            new_to_come[new[j]] -= 1
            j += 1
    return splices, edits


# Reading


def read_value(value: Any, make_countdown: MakeCountdown) -> Any:
    """The reverse of `written`."""
    if type(value) is list:
        return [read_value(item, make_countdown) for item in value]
    if type(value) is not dict:
        return value
    if COUNTDOWN in value:
        return make_countdown(value[COUNTDOWN])
    return {key.removeprefix("$"): read_value(part, make_countdown) for key, part in value.items()}


def patched(old: Any, patch: Any, make_countdown: MakeCountdown) -> Any:
    """`old` is left as it is, and shares with the result all that has not changed."""
    if type(patch) is list:
        return read_value(patch[0], make_countdown)
    new = old.copy()
    for start, removed, items in patch.get(SPLICES, ()):
        new[start : start + removed] = read_value(items, make_countdown)
    for key, change in patch.items():
        if type(new) is dict:
            key = key.removeprefix("$")
            if change:
                new[key] = patched(new.get(key), change, make_countdown)
            else:
                del new[key]
        elif key != SPLICES:
            new[int(key)] = patched(new[int(key)], change, make_countdown)
    return new
