"""A load bot that checks every delivery. Internal to the package: run it as `jobserver bot`."""

from jobserver.bot._calls import run_calls
from jobserver.bot._dialects import Lines, Packets, WebSocket
from jobserver.bot._report import Report
from jobserver.bot._run import BotError, Plan, run

__all__ = ["BotError", "Lines", "Packets", "Plan", "Report", "WebSocket", "run", "run_calls"]
