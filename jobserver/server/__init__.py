"""Listeners, admission, limits, shutdown and metrics: what puts the rooms on a network.

`Server` is public, as `jobserver` exports it. The other names are for the command line, the bot and `Sim`.
"""

from jobserver.server._limits import raise_descriptor_limit
from jobserver.server._loading import BUNDLED_KINDS, load_kinds
from jobserver.server._reader import ReadBudget, Reader
from jobserver.server._server import Server, report_unfinished
from jobserver.server._settings import SettingError, Settings, load_settings

__all__ = ["BUNDLED_KINDS", "ReadBudget", "Reader", "Server", "SettingError", "Settings", "load_kinds"]
__all__ += ["load_settings", "raise_descriptor_limit", "report_unfinished"]
