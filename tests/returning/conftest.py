import contextlib

import pytest

from tests.framed import PacketClient, WebClient
from tests.returning.stage import FLAGS
from tests.support import ServerProcess


@pytest.fixture(params=[WebClient, PacketClient], ids=["web", "packets"])
def kind(request):
    return request.param


@pytest.fixture(params=["uvloop", "asyncio", "cluster"])
def start(request):
    """Gives three nodes: of a cluster, or one server three times."""
    with contextlib.ExitStack() as stack:

        def start(*flags):
            if request.param == "cluster":
                return [request.getfixturevalue("cluster").bare_node(*FLAGS, *flags, lease=10) for _ in range(3)]
            return [stack.enter_context(ServerProcess(*FLAGS, "--loop", request.param, *flags))] * 3

        yield start
