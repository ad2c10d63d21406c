"""Server processes for the benchmarks and the soak test. They listen on loopback only."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Running:
    process: psutil.Process
    port: int

    def cpu(self) -> float:
        return float(sum(self.process.cpu_times()[:2]))

    def memory(self) -> int:
        return int(self.process.memory_info().rss)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def running(module: str, *arguments: object, code: str | None = None) -> Iterator[Running]:
    """The module's first line of output must end with its port. `code` is a folder with another `jobserver` in it."""
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    path = os.pathsep.join(filter(None, [code, ".", os.environ.get("PYTHONPATH")]))
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONPATH": path}) as process:
        try:
            assert process.stdout is not None
            yield Running(psutil.Process(process.pid), int(process.stdout.readline().rpartition(b":")[2]))
        finally:
            process.kill()


@contextmanager
def jobserver(*flags: object, code: str | None = None) -> Iterator[Running]:
    quiet = "--log-level", "warning"
    with running("jobserver", "serve", "--host", HOST, "--port", 0, *quiet, *flags, code=code) as server:
        yield server
