"""A load bot that checks every delivery. Internal to the package: run it as `jobserver bot`."""

from jobserver.bot._report import Report
from jobserver.bot._run import BotError, Plan, run

__all__ = ["BotError", "Plan", "Report", "run"]
