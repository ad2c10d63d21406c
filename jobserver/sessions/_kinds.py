"""The kinds of room that a server offers, and the lobby that it has if the game doesn't give one."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto
from functools import partial

from jobserver.games import Arena, Chat
from jobserver.rooms import Room, RoomFactory, Session, opens_on_join, prepare_kinds, saved_class, takes_matches
from jobserver.sessions import _names
from jobserver.wire import Problem


class MayOpen(Enum):
    """Whether looking for a room that isn't open may open it."""

    NOR_WAKE = auto()  # never, and a saved room is not even loaded
    NEVER = auto()
    IF_PUBLIC = auto()  # see `is_public`
    ALWAYS = auto()

    def allows(self, factory: RoomFactory | None, name: str) -> bool:
        return self is MayOpen.ALWAYS or (
            self is MayOpen.IF_PUBLIC and factory is not None and is_public(factory, name)
        )


def checked_kinds(rooms: RoomFactory | Mapping[str, RoomFactory]) -> dict[str, RoomFactory]:
    """Kinds by name. A lone factory's kind is its own name, in lower case."""
    if not isinstance(rooms, Mapping):
        name = getattr(rooms, "__name__", "")
        rooms = {name if _names.is_valid(name) and _names.key(name) != _names.LOBBY else "room": rooms}
    if not rooms:
        raise ValueError("rooms must name at least one kind")
    for kind, factory in rooms.items():
        if not isinstance(kind, str) or not _names.is_valid(kind):
            raise ValueError(f"the name of a kind is {_names.RULE}, not {kind!r}")
        if not callable(factory):
            raise TypeError(f"rooms must be Room classes or factories, not {type(factory).__name__}")
        if _names.key(kind) == _names.LOBBY and saved_class(factory):
            raise ValueError("the lobby can't be saved; make it a Room, which can call a saved one")
    prepare_kinds(rooms.values())
    return {_names.key(kind): factory for kind, factory in rooms.items()}


def is_match(factory: RoomFactory, name: str) -> bool:
    return takes_matches(factory) and _names.is_match(name)


def is_public(factory: RoomFactory, name: str) -> bool:
    """Whether `/join` may open it, and `/rooms` shows it."""
    return opens_on_join(factory) and not is_match(factory, name)


def is_closed_to_joins(factory: RoomFactory) -> bool:
    """Whether it is saved, and doesn't say who may enter. Such a room may be meant only for calls."""
    cls = saved_class(factory)
    return cls is not None and cls.on_admit is Room.on_admit and not (opens_on_join(cls) or takes_matches(cls))


def saved_kinds(kinds: Mapping[str, RoomFactory]) -> dict[str, type]:
    return {kind: cls for kind, factory in kinds.items() if (cls := saved_class(factory))}


class QuietLobby(Room):
    """It passes nothing between players, so a line that was meant for a game reaches no stranger."""

    max_rate = 20

    def __init__(self, name: str, advice: str) -> None:
        super().__init__(name)
        self._answer = Problem("not_in_game", f"you are in the lobby, where nobody hears you; {advice}").line

    def on_message(self, session: Session, text: str) -> None:
        session.send(self._answer)

    def on_packet(self, session: Session, packet_id: int, payload: bytes) -> None:
        session.send(self._answer)


def lobby_for(kinds: Mapping[str, RoomFactory]) -> tuple[str, RoomFactory]:
    """Its kind and its factory."""
    if _names.LOBBY in kinds:
        return _names.LOBBY, kinds[_names.LOBBY]
    if all(factory in (Chat, Arena) for factory in kinds.values()):
        return "chat", Chat
    return _names.LOBBY, partial(QuietLobby, advice=_advice(kinds))


def _advice(kinds: Mapping[str, RoomFactory]) -> str:
    ways = [f"/match {kind}" for kind, factory in kinds.items() if takes_matches(factory)]
    ways += [f"/join {kind}:NAME" for kind, factory in kinds.items() if opens_on_join(factory)]
    return f"type {' or '.join(ways)}" if ways else "type /join with the name of your room"
