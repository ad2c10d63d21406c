"""Reads the time at the start of a line, in English or Korean, and writes a time as people read it.

A text follows the time. If that text could be more of the time, the line is refused: a timer that is silently wrong
is worse than typing it again.
"""

import re
from math import inf

_SECONDS = {
    **dict.fromkeys(["ms", "msec", "msecs", "millisecond", "milliseconds", "밀리초"], 0.001),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds", "초"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes", "분"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours", "시간"], 3600),
}
_UNIT = "|".join(_SECONDS)
_NUMBER = r"\d{1,9}(?:[.,]\d+)?|\.\d+"
_END = r"(?:\s*(?:후에?|뒤에?|마다))?[.,:]?(?:\s+|$)"  # "5분 후에" is "after 5 minutes"

_BARE_NUMBER = re.compile(rf"({_NUMBER})(?:\s+|$)")
_PART = re.compile(rf"(?:and\s+)?({_NUMBER})\s*({_UNIT})(\s*반|\s+and a half)?(?:{_END}|(?=\d))")
_AMBIGUOUS = re.compile(r"\d+(?::\d+|,\d{3}(?!\d))")  # 1:30 and 1,500

# These are never read. They only show that a text begins like more of the time.
_OTHER_UNIT = r"[dwy]|(?:day|week|wk|month|mo|year|yr)s?|millis|\w+seconds|[ap]\.?m|o['’]?clock|시|일|주일?|달|개월|년"
_WORD_END = r"(?:[에후뒤반만쯤간]\w*|마다|동안|정도|있다가)?(?![\w'’])"  # "분만" is a unit, and "분위기" is not
_ANY_UNIT = rf"(?:{_UNIT}|{_OTHER_UNIT}){_WORD_END}"
_JOINER = r"(?:[\s&+~-]|(?:and|an?|or|to|plus|하고)\b)*"
_AMOUNTS = [
    r"[\d½¼¾]",
    rf"(?:half|quarter|ten|fifteen|twenty|thirty|forty|fifty|반){_WORD_END}",
    rf"(?:an? |one |more |[일이삼사오육칠팔구십]+ ?){_ANY_UNIT}",  # "a minute", "삼십분"
    r"[a-z]+ (?:secs|seconds|mins?|minutes|hours|days|weeks)\b",  # "five minutes", "business days"
]
_MORE_TIME = re.compile(rf"{_JOINER}(?:{'|'.join(_AMOUNTS)})")

# Capitals and full-width forms become small ASCII letters. Unlike NFKC, this keeps each character in its place.
_PLAIN = {code + offset: chr(code).lower() for code in range(0x21, 0x7F) for offset in (0, 0xFEE0)}
_HINT = "use ms, s, min or h, the largest first, as in 90s, 5 min, 1h 30m or 5분"


def split_duration(line: str) -> tuple[float, str]:
    """The seconds that a line begins with, and the text after them. A `ValueError` says what to type instead."""
    plain = line.translate(_PLAIN)
    seconds, end, last_unit = 0.0, 0, inf
    while (part := _PART.match(plain, end)) and _SECONDS[part[2]] < last_unit:
        number, unit, half = part.groups()
        end, last_unit = part.end(), _SECONDS[unit]
        seconds += (_read_number(number) + (0.5 if half else 0)) * last_unit

    if not end:
        _refuse_if_ambiguous(plain)
        bare = _BARE_NUMBER.match(plain)
        if not bare or re.match(_ANY_UNIT, plain[bare.end() :]):
            raise ValueError(f"can't read a time at the start of {_quoted(line)}; {_HINT}")
        seconds, end = _read_number(bare[1]), bare.end()

    if _MORE_TIME.match(plain, end):
        raise ValueError(f"{_quoted(line[end:])} could be more of the time; {_HINT}, or put the text in quotes")
    return seconds, line[end:]


def format_duration(seconds: float) -> str:
    """Such as `1.5 s` or `1 h 30 min`."""
    if seconds < 60:
        return f"{seconds:g} s"
    minutes, seconds = divmod(round(seconds, 3), 60)
    hours, minutes = divmod(int(minutes), 60)
    parts = (hours, f"{hours} h"), (minutes, f"{minutes} min"), (seconds, f"{seconds:g} s")
    return " ".join(text for amount, text in parts if amount)


def _read_number(digits: str) -> float:
    _refuse_if_ambiguous(digits)
    return float(digits.replace(",", "."))


def _refuse_if_ambiguous(text: str) -> None:
    if found := _AMBIGUOUS.match(text):
        raise ValueError(f"{found[0][:20]} could mean two things; write it like 1500, 1.5, 1h 30m or 1m 30s")


def _quoted(text: str) -> str:
    return f'"{text[:20]}..."' if len(text) > 20 else f'"{text}"'
