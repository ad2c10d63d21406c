"""Test a game without sockets or sleeping. `Sim` runs the server's own room, session and command code."""

from jobserver.testing._client import SimClient as SimClient
from jobserver.testing._sim import Sim

__all__ = ["Sim"]
