"""Runs a command's coroutine."""

from __future__ import annotations

import asyncio
import gc
from collections.abc import Callable, Coroutine
from importlib import import_module
from typing import Any, TypeVar

import click

T = TypeVar("T")

# Sessions live long and jobs die young, mostly without cycles, so frequent collections would find little.
GC_THRESHOLD = 50_000


def run(main: Callable[[], Coroutine[Any, Any, T]], loop: str | None = None) -> T:
    factory = None
    if loop != "asyncio":
        try:
            factory = import_module("uvloop").new_event_loop
        except ImportError:
            if loop == "uvloop":
                raise click.UsageError("--loop uvloop: uvloop is not installed here; use --loop asyncio") from None
    gc.set_threshold(GC_THRESHOLD)
    with asyncio.Runner(loop_factory=factory) as runner:
        return runner.run(main())
