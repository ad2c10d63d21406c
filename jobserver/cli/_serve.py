"""`jobserver serve`. Its flags are made from the settings record."""

from __future__ import annotations

import asyncio
import gc
import itertools
import os
import signal
import threading
import time
from dataclasses import Field, fields
from typing import Any

import click
from click.core import ParameterSource

from jobserver._log import adopt_asyncio_log, log
from jobserver._tasks import start_daemon
from jobserver.cli._loop import run
from jobserver.server import Server, SettingError, Settings, load_settings, report_unfinished


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _not_a_flag(context: click.Context, option: click.Parameter, value: object) -> object:
    """Click takes whatever comes next, so `--record --inspect` would make a folder of that name."""
    if value in [_flag(setting.name) for setting in fields(Settings)]:
        raise click.UsageError(f"{option.opts[0]} needs a value, and {value} is another flag")
    return value


def _option(setting: Field[Any]) -> click.Option:
    kind, flag = setting.metadata["kind"], _flag(setting.name)
    if isinstance(kind, tuple):
        details: dict[str, Any] = {"type": click.Choice(kind, case_sensitive=False)}
    elif kind is bool:
        details = {"is_flag": True}
    else:
        details = {"type": kind if kind in (int, float) else str, "multiple": kind is list}
    return click.Option(
        [flag],
        default=setting.default,
        metavar=setting.metadata["unit"] or None,
        help=setting.metadata["help"],
        show_default=bool(setting.default),
        callback=_not_a_flag,
        **details,
    )


@click.command(params=[_option(setting) for setting in fields(Settings)])
def serve(**flags: Any) -> None:
    """Run the game server. Each flag is also a variable: --max-line is JOBSERVER_MAX_LINE."""
    source = click.get_current_context().get_parameter_source
    given = {name: value for name, value in flags.items() if source(name) is ParameterSource.COMMANDLINE}
    try:
        settings = load_settings(given)
        given["log_level"] = settings.log_level or "info"
        server = Server(**given)
        run(lambda: _serve(server, settings), settings.loop)
    except SettingError as error:
        raise click.UsageError(f"{_flag(error.name)} {error.complaint}") from None
    except OSError as error:
        raise click.ClickException(error.strerror or str(error)) from None


async def _serve(server: Server, settings: Settings) -> None:
    adopt_asyncio_log()
    stop = _stop_on_signal(server, settings.shutdown_timeout)
    async with server:
        click.echo(_banner(server, settings))
        await stop.wait()
        log("info", "shutting down")
        # With thousands of rooms a collection takes a second or more, and not even the limit can interrupt one.
        gc.disable()
        half_time = time.monotonic() + settings.shutdown_timeout / 2
    if time.monotonic() > half_time:
        gc.freeze()  # the one at exit takes about as long as the shutdown did


def _stop_on_signal(server: Server, timeout: float) -> asyncio.Event:
    loop, stop, signalled = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

    def exit_at_the_limit() -> None:
        signalled.wait()
        time.sleep(timeout)
        log("warning", "a job or a thread is still running; exiting without it")
        report_unfinished(server)
        os._exit(0)

    start_daemon("shutdown limit", exit_at_the_limit)
    earlier_signals = itertools.count()

    # Not the loop's own handlers: the second signal must work even when the loop is stuck.
    def on_signal(number: int, frame: object) -> None:
        if next(earlier_signals):  # one step, as a handler can interrupt a handler
            os._exit(128 + number)
        signalled.set()
        loop.call_soon_threadsafe(stop.set)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    return stop


def _banner(server: Server, settings: Settings) -> str:
    host, port = settings.host, server.port
    assert port is not None  # no flag can say so
    local = _local(host)
    lines = [f"Listening on {_address(host, port)}"]
    if server.packet_port is not None:
        lines.append(f"Packets on {_address(host, server.packet_port)}")
    if server.web_port is not None:
        lines.append(f"Browsers on http{'s' * bool(settings.tls_cert)}://{_address(local, server.web_port)}/")
    if server.metrics_port is not None:
        lines.append(f"Metrics on http://{_address(settings.metrics_host, server.metrics_port)}/metrics")
        if settings.inspect:
            lines.append(f"Inspector on http://{_address(_local(settings.metrics_host), server.metrics_port)}/")
    if settings.record:
        lines.append(f"Recording to {click.format_filename(settings.record)}")
    if settings.tls_cert:
        lines.append(f"Connect with: openssl s_client -quiet -connect {_address(local, port)}")
    else:
        lines.append(f"Connect with: telnet {local} {port}")
    return "\n".join(lines)


def _local(host: str) -> str:
    return {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
