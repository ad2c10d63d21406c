"""A room's side of `/match`."""

from __future__ import annotations

from jobserver.rooms._records import Vacancy


class MatchOffer:
    """Whether the room wants more players, and what it has last said about that."""

    __slots__ = ("_told", "applies", "options", "wanted")

    def __init__(self) -> None:
        self.applies = False  # only to a room that /match has opened
        self.options: dict[str, str] = {}  # what that asked for
        self.wanted = True
        self._told: Vacancy | None = None

    def has_seat(self, taken: int, limit: object) -> bool:
        return self.wanted and (limit is None or (isinstance(limit, int | float) and taken < limit))

    def news(self, taken: int, limit: object) -> list[Vacancy]:
        before, self._told = self._told, Vacancy(taken if self.has_seat(taken, limit) else None)
        return [] if self._told == before else [self._told]

    def tell_again(self) -> None:
        self._told = None
