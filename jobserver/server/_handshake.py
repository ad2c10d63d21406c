"""A WebSocket's request, as the game's `identify` sees it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl


class Handshake:
    """`headers`, `cookies` and `query` map names to strings. `scope` is the ASGI one, or None on the web port.

    A header's name is in any letter case. Of cookies or parameters with one name, the last counts.
    """

    def __init__(self, headers: Iterable[tuple[str, str]], query: str, scope: Mapping[str, Any] | None = None) -> None:
        self.headers: Mapping[str, str] = _Headers(headers)
        self._query, self.scope = query, scope

    @property
    def query(self) -> Mapping[str, str]:
        return dict(parse_qsl(self._query, keep_blank_values=True))

    @property
    def cookies(self) -> Mapping[str, str]:
        from http.cookies import SimpleCookie  # here, so that `import jobserver` need not pay for it

        # `SimpleCookie.load` would drop them all for one that it dislikes, such as another script's JSON.
        pairs = [pair.partition("=") for pair in self.headers.get("cookie", "").split(";")]
        unquote = SimpleCookie().value_decode
        return {name.strip(): unquote(value.strip())[0] for name, equals, value in pairs if equals}


class _Headers(Mapping[str, str]):
    """The lines of a repeated header are joined."""

    def __init__(self, lines: Iterable[tuple[str, str]]) -> None:
        self._values: dict[str, list[str]] = {}
        for name, value in lines:
            self._values.setdefault(name.lower(), []).append(value)

    def __getitem__(self, name: str) -> str:
        return ("; " if name.lower() == "cookie" else ", ").join(self._values[name.lower()])

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)
