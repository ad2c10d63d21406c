"""What a client needs of its connection."""

from __future__ import annotations

from typing import Protocol

from jobserver.wire import Format, line_format


class Link(Protocol):
    """No call on it waits."""

    format: Format
    address: str

    def write(self, data: bytes, /) -> None:
        """Send a flush's output. May raise `RuntimeError` if the connection has just closed."""

    def reply(self, data: bytes) -> None:
        """Send something between flushes."""

    def use_encoding(self, name: str) -> str:
        """Gives the encoding's usual name, or raises `ValueError`."""

    def resume_input(self) -> None:
        """The client is no longer busy."""

    def close(self, cause: str) -> None: ...


class NoLink:
    """That of a client whose connection is gone."""

    format: Format = line_format("utf-8")
    address = ""

    def write(self, data: bytes, /) -> None: ...
    def reply(self, data: bytes) -> None: ...
    def resume_input(self) -> None: ...
    def close(self, cause: str) -> None: ...

    def use_encoding(self, name: str) -> str:
        return name
