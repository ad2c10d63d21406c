"""What jobs, posts and tasks that fail have in common."""

from __future__ import annotations

from jobserver.rooms import CallError, attempt

LONGEST_PAUSE_SECONDS = 3600
LONGEST_ERROR = 200


class BadArguments(CallError):
    """A typed method can't take these. It is a bug in the job that gave them, which has not chosen to give up."""


def gives_up(error: BaseException) -> bool:
    return isinstance(error, CallError) and not isinstance(error, BadArguments)


def pause_after(tries: int) -> int:
    """In microseconds: 2 s after the first failure, then 4 s, and so on."""
    return min(1 << min(tries, 20), LONGEST_PAUSE_SECONDS) * 10**6


def error_text(error: BaseException) -> str:
    """Short, and with no character that a database would refuse."""
    text = f"{type(error).__name__}: {attempt(str, error)[0]}"[:LONGEST_ERROR]
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")
