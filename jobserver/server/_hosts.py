"""Which host names in an HTTP request can be believed."""

from __future__ import annotations

import ipaddress
from urllib.parse import urlsplit


def is_localhost_or_address(url: str) -> bool:
    """Any other name proves nothing, as its owner can point it at this machine."""
    try:
        if (hostname := urlsplit(url).hostname) != "localhost":
            ipaddress.ip_address(hostname or "")
    except ValueError:
        return False
    return True
