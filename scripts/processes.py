"""Server processes for the benchmarks and the soak test. They listen on loopback only."""

from __future__ import annotations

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
def running(module: str, *arguments: object) -> Iterator[Running]:
    """The module's first line of output must end with its port."""
    with subprocess.Popen([sys.executable, "-m", module, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            yield Running(psutil.Process(process.pid), int(process.stdout.readline().rpartition(b":")[2]))
        finally:
            process.kill()


@contextmanager
def jobserver(*flags: object) -> Iterator[Running]:
    with running("jobserver", "serve", "--host", HOST, "--port", 0, "--log-level", "warning", *flags) as server:
        yield server
