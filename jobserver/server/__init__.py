"""Listeners, limits, shutdown and metrics: what puts the rooms on a network."""

from jobserver.server._server import Server

__all__ = ["Server"]
