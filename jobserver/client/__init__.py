"""A client in Python, for bots, tools and tests against a real server. It connects to the web port."""

from jobserver.client._client import Client
from jobserver.rooms import CallError
from jobserver.wire import Countdown

__all__ = ["CallError", "Client", "Countdown"]
