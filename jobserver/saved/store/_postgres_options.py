"""Reads a URL or a libpq string. No error repeats a value from it: a mistyped one may have the password anywhere."""

from __future__ import annotations

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from jobserver.saved.store._database import StoreError
from jobserver.saved.store._location import PASSWORD_SETTING

# So that a server which has vanished is noticed. The address may say otherwise.
_DEFAULTS = {"connect_timeout": 4, "tcp_user_timeout": 5000, "keepalives_idle": 2, "keepalives_interval": 1}

_BAD_URL = "it must look like postgresql://user:password@host:port/database, with any / ? # @ % percent-encoded"
_BAD_STRING = "it must look like host=HOST port=5432 dbname=NAME user=USER password='PASSWORD', with spaces between"
_ADVICE = {  # for the parameters that other programs add to a URL
    "schema": "remove it, or choose a schema with options=-csearch_path%3DNAME",
    "currentSchema": "choose a schema with options=-csearch_path%3DNAME",
    "pgbouncer": "remove it, as a pooler needs no setting",
    "ssl": "use sslmode",
}


def read_options(address: str) -> dict[str, Any]:
    """The arguments for `psycopg.connect`."""
    malformed = _BAD_URL if address.startswith("postgresql://") else _BAD_STRING
    try:
        options = conninfo_to_dict(address)
    except (psycopg.Error, ValueError) as error:
        if name := _unknown_parameter(address, f"{error}"):
            raise StoreError(f'PostgreSQL has no parameter "{name}"; {_ADVICE.get(name, "remove it")}') from None
        raise StoreError(malformed) from None
    if any(_may_hold_the_password(name, f"{value}") for name, value in options.items()):
        raise StoreError(malformed)
    return _DEFAULTS | options | {"client_encoding": "UTF8"}


def _unknown_parameter(address: str, error: str) -> str | None:
    """The one that libpq complains of, unless it may be the tail of a password that wasn't escaped."""
    if not (found := re.match(r'invalid (?:URI query parameter:|connection option) "(\w+)"', error)):
        return None
    before, _, after = address.rpartition(found[1])
    return found[1] if found[1] in _ADVICE or not (PASSWORD_SETTING.search(before) or "@" in after) else None


def _may_hold_the_password(name: str, value: str) -> bool:
    """Errors in connecting repeat these values."""
    if name.endswith("password"):
        return False
    if name == "port":
        return not re.fullmatch(r"[0-9,\s]*", value)
    return bool(PASSWORD_SETTING.search(value)) or (name in ("host", "dbname") and "@" in value)
