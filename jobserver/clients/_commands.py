"""The commands that work in every room."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from jobserver.clients import _names
from jobserver.clients._match import join_match
from jobserver.rooms import MAX_LISTED, listing, records
from jobserver.wire import Problem, Text

if TYPE_CHECKING:
    from jobserver.clients._client import Client

HELP = """\
/name NAME          change your name
/join [KIND:]ROOM   go to a room, opening it if need be
/match [KIND]       play with others who are looking for a game
/leave              go back to the lobby
/who, /rooms        who is here; which rooms are open
/encoding NAME      your terminal's encoding, such as cp949
/whoami, /ping, /help, /quit"""
_RESERVED = ("/login", "/resume")


def run(client: Client, line: str) -> bool:
    """Run the line if it is a built-in command. False if it is the room's."""
    word, *rest = line.split(maxsplit=1)
    word = word.lower()
    if word in _COMMANDS:
        _COMMANDS[word](client, rest[0] if rest else "")
    elif word in _RESERVED or word.startswith("/sys"):
        client.tell(Problem("unknown_command", "that command is kept for a later release; see /help").line)
    else:
        return False
    return True


async def _name(client: Client, name: str) -> None:
    await client.settle()
    problem = await client.rename(name)
    client.tell(problem.line if problem else f"* You are now {name}.")


async def _encoding(client: Client, name: str) -> None:
    await client.settle()
    try:
        encoding = client.use_encoding(name)
    except ValueError as error:
        client.tell(Problem("bad_encoding", f"{error}").line)
    else:
        client.tell(f"* Encoding is now {encoding}.")


async def _rooms(client: Client) -> None:
    found = await client.hub.directory.list_rooms(MAX_LISTED - 1)
    if isinstance(found, Problem):
        client.tell(found.line)
        return
    total, entries = found
    lobby = f"lobby ({client.hub.lobby_kind})"
    client.tell(listing(f"{total + 1} room{'s' if total else ''}", [lobby, *entries], total + 1))


_COMMANDS: dict[str, Callable[[Client, str], None]] = {
    "/name": lambda client, name: client.do(_name, client, name),
    "/join": lambda client, target: client.do(client.join, target),
    "/leave": lambda client, _: client.do(client.join, _names.LOBBY),
    "/match": lambda client, kind: client.do(join_match, client, kind),
    "/encoding": lambda client, name: client.do(_encoding, client, name),
    "/rooms": lambda client, _: client.do(_rooms, client),
    "/ping": lambda client, word: client.send_now(Text(f"* pong {word}".rstrip())),
    "/whoami": lambda client, _: client.tell(f"* You are {client.name}#{client.id}."),
    "/who": lambda client, _: client.say(records.Who),
    "/help": lambda client, _: client.say(records.Help, HELP),
    "/quit": lambda client, _: client.quit(),
}
