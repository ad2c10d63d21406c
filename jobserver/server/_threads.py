"""Background threads."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable


def start_daemon(name: str, work: Callable[[], object]) -> None:
    def run() -> None:
        # Python runs handlers on the main thread, which a signal that lands here would not wake.
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        work()

    threading.Thread(target=run, name=name, daemon=True).start()
