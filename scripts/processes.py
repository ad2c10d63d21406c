"""Server processes for the benchmarks and the soak test. They listen on loopback only."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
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
def running_program(command: list[object], env: dict[str, str] | None = None) -> Iterator[Running]:
    """Its first line of output must end with its port."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=env) as process:
        try:
            assert process.stdout is not None
            yield Running(psutil.Process(process.pid), int(process.stdout.readline().rpartition(b":")[2]))
        finally:
            process.kill()


def running(module: str, *arguments: object, code: str | None = None) -> AbstractContextManager[Running]:
    """`code` is a folder with another `jobserver` in it."""
    path = os.pathsep.join(filter(None, [code, ".", os.environ.get("PYTHONPATH")]))
    return running_program([sys.executable, "-P", "-m", module, *arguments], os.environ | {"PYTHONPATH": path})


@contextmanager
def jobserver(*flags: object, code: str | None = None) -> Iterator[Running]:
    quiet = "--log-level", "warning"
    with running("jobserver", "serve", "--host", HOST, "--port", 0, *quiet, *flags, code=code) as server:
        yield server
