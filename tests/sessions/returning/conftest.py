import contextlib

import pytest

from tests.framed import PacketClient, WebClient
from tests.sessions.returning.stage import FLAGS
from tests.support import ServerProcess


@pytest.fixture(params=[WebClient, PacketClient], ids=["web", "packets"])
def kind(request):
    return request.param


@pytest.fixture(params=["alone", "cluster"])
def start(request):
    """Gives three nodes: of a cluster, on both loops, or one server three times."""
    with contextlib.ExitStack() as stack:

        def start(*flags):
            if request.param == "cluster":
                cluster, loops = request.getfixturevalue("cluster"), ("uvloop", "asyncio", "uvloop")
                return [cluster.bare_node(*FLAGS, *flags, "--loop", loop, lease=10) for loop in loops]
            return [stack.enter_context(ServerProcess(*FLAGS, *flags))] * 3

        yield start
