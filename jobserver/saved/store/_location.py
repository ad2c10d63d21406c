"""Tells a file's path from a way to reach PostgreSQL.

What is meant for a database server must never become a file's name, or be repeated in an error, as it may hold a
password. It is either understood or refused.
"""

from __future__ import annotations

import os
import re

MEMORY = ":memory:"

_KEYWORDS = "host|hostaddr|port|dbname|user|password|passfile|service|sslmode"  # libpq's usual ones
_FOREIGN_KEYWORDS = "server|database|data source|user id|username|uid"
_SETTING = re.compile(rf"(^|[\s;,&?])({_KEYWORDS}|{_FOREIGN_KEYWORDS})\s*=", re.IGNORECASE)
_LIBPQ_STRING = re.compile(r"[a-z_]+\s*=(?!\S*(://|;\w+=))")
_URL_START = re.compile(r"(jdbc:)?postgres(ql)?(\+\w+)?://", re.IGNORECASE)  # JDBC's and SQLAlchemy's too
_MISTYPED_URL = re.compile(r"^(jdbc|postgres(ql)?(\+\w+)?):|:[^\\]*@", re.IGNORECASE)
_PLAIN_PATH = re.compile(r"[./\\~]|[A-Za-z]:[/\\]")
PASSWORD_SETTING = re.compile(r"(password|pwd)\s*=", re.IGNORECASE)


def check_location(location: str) -> None:
    """Raises `ValueError`, which doesn't repeat the location."""
    postgres_address(location)


def postgres_address(location: str) -> str | None:
    """The location as libpq takes it, or None if it is a file."""
    text = _unquoted(location)
    # A file that is there already may hold saves, whatever its name.
    if text and (not _is_for_a_server(text) or os.path.isfile(location)):
        return None
    if start := _URL_START.match(text):
        return f"postgresql://{text[start.end() :]}"
    if _LIBPQ_STRING.match(text) and _SETTING.search(text):
        return text
    if _SETTING.match(text):
        raise ValueError(
            "looks like a connection string, but not libpq's; write host=HOST dbname=NAME user=USER password=PASSWORD, "
            "in lower case and with spaces between, or begin a file's path with ./"
        )
    raise ValueError("must be an SQLite file's path, or a URL that begins postgresql://")


def describe_file(path: str) -> str:
    """Its absolute path, unless that may hold a password."""
    if path == MEMORY:
        return path
    if _is_for_a_server(_unquoted(path)):
        return "(an SQLite file that is named like a connection string)"
    return os.path.abspath(path)


def _unquoted(location: str) -> str:
    """Some files of environment variables keep the quotes around a value."""
    text = location.strip()
    return text[1:-1].strip() if text[:1] in ("'", '"') and text.endswith(text[0]) else text


def _is_for_a_server(text: str) -> bool:
    if "://" in text or PASSWORD_SETTING.search(text):
        return True
    return not _PLAIN_PATH.match(text) and bool(_SETTING.search(text) or _MISTYPED_URL.search(text))
