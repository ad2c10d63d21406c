"""Turns a cron spec, as people write it, into the fields that cronsim takes. What is bad is left for it to refuse."""

from __future__ import annotations

import re
import unicodedata

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}

WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
SECOND, MINUTE, HOUR, DAY, MONTH, WEEKDAY = range(6)
VALUES = [range(60), range(60), range(24), range(1, 32), range(1, 13), range(7)]  # of each of those
NAMES = {
    MONTH: {name: number for number, name in enumerate(MONTHS, 1)},
    WEEKDAY: {name: number for number, name in enumerate(WEEKDAYS)},
}


def fields_of(spec: str) -> tuple[str, ...]:
    spec = re.sub(r"\s*,\s*", ",", unicodedata.normalize("NFKC", spec).strip())
    fields = NICKNAMES.get(spec.lower(), spec).upper().split()
    if len(fields) not in (5, 6):
        return tuple(fields)
    return tuple(_rewritten(text, field) for field, text in enumerate(fields, 6 - len(fields)))


def _rewritten(text: str, field: int) -> str:
    if text == "?" and field in (DAY, WEEKDAY):
        return "*"
    return ",".join(_unwrapped(term, field) for term in text.split(","))


def _unwrapped(term: str, field: int) -> str:
    """A range that wraps, as 22-2 does, becomes a list."""
    if not (match := re.fullmatch(r"(\w+)-(\w+)(?:/([1-9]\d?))?", term, re.ASCII)):
        return term
    first, last = (int(word) if word.isdigit() else NAMES.get(field, {}).get(word) for word in match.group(1, 2))
    values = [*VALUES[field]]
    if first is None or last is None or first <= last:
        return term
    if field == WEEKDAY and first == 7:  # Sunday too
        first = 0
    if first not in values or last not in values:
        return term
    values = values[values.index(first) :] + values[: values.index(first)]
    return ",".join(map(str, values[: values.index(last) + 1 : int(match[3] or 1)]))
