"""The bundled kinds of room."""

from jobserver.games.arena import Arena
from jobserver.games.chat import Chat

__all__ = ["Arena", "Chat"]
