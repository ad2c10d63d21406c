"""Test a game without sockets or sleeping. `Sim` runs the server's own room, session and command code, and
`replay` plays a recorded room again.
"""

from jobserver.recording import Diverged
from jobserver.testing._client import SimClient as SimClient
from jobserver.testing._replay import replay
from jobserver.testing._sim import Sim

__all__ = ["Diverged", "Sim", "replay"]
