import asyncio
import importlib.util

import pytest
import structlog
from hypothesis import settings

from jobserver.testing import Sim
from tests.two_nodes import RemoteSim

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


def pytest_asyncio_loop_factories(config, item):
    """Every async test runs on both loops."""
    loops = {"asyncio": asyncio.new_event_loop}
    if importlib.util.find_spec("uvloop"):
        loops["uvloop"] = importlib.import_module("uvloop").new_event_loop
    return loops


@pytest.fixture(params=[Sim, RemoteSim], ids=["local", "remote"], scope="session")
def new_sim(request):
    """A test that makes its `Sim` with this runs a second time with the rooms on another node."""
    return request.param


@pytest.fixture
def logs():
    with structlog.testing.capture_logs() as entries:
        yield entries
