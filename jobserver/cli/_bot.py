"""`jobserver bot`."""

from __future__ import annotations

import json
import ssl
import sys
from math import inf, isnan
from time import monotonic
from typing import Any

import click

from jobserver.bot import BotError, Lines, Packets, Plan, WebSocket, run_calls
from jobserver.bot import run as run_bot
from jobserver.cli._loop import run
from jobserver.server import Settings

_POSITIVE = click.FloatRange(0, inf, min_open=True, max_open=True)


@click.command(context_settings={"show_default": True})
@click.option("--host", default=Settings.host)
@click.option("--port", type=click.IntRange(1, 65535), default=Settings.port)
@click.option("--clients", type=click.IntRange(1), default=10)
@click.option("--rooms", type=click.IntRange(1), default=1, help="The clients are spread over this many.")
@click.option("--rate", type=_POSITIVE, default=1.0, help="Lines or calls a second, from each client.")
@click.option("--duration", type=_POSITIVE, default=10.0, help="Seconds to send for.")
@click.option("--packets", is_flag=True, help="Speak packets; --port is then the server's packet port.")
@click.option("--websocket", is_flag=True, help="Speak WebSocket; --port is then the server's web port.")
@click.option(
    "--drop-rate",
    type=click.FloatRange(0, 100),
    default=0.0,
    help="How many times a second each client cuts its connection, and resumes.",
)
@click.option(
    "--call", "action", metavar="NAME", help="Call this action of the first kind; --port is then the web port."
)
@click.option("--args", "arguments", metavar="JSON", default="{}", help="The action's arguments, as an object.")
@click.option("--tls", is_flag=True)
@click.option("--tls-ca", type=click.Path(exists=True, dir_okay=False), help="Trust this CA; implies --tls.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def bot(packets: bool, websocket: bool, tls: bool, tls_ca: str | None, as_json: bool, **options: Any) -> int:
    """Load a server, and check that every member gets every line once and in order. Exits 1 if not."""
    if options["rooms"] > options["clients"]:
        raise click.UsageError("--rooms can't be more than --clients")
    if isnan(options["rate"] * options["duration"] * options["drop_rate"]):
        raise click.UsageError("--rate, --duration and --drop-rate must be numbers")
    action, arguments = options.pop("action"), _json_object(options.pop("arguments"))
    if arguments and not action:
        raise click.UsageError("--args needs --call")
    if action and (packets or options["drop_rate"]):
        raise click.UsageError(f"--call can't be used with {'--packets' if packets else '--drop-rate'}")
    if packets and websocket:
        raise click.UsageError("give --packets or --websocket, not both")
    if options["drop_rate"] and not (packets or websocket):
        raise click.UsageError("--drop-rate needs --websocket or --packets, as the line port has no resume")
    options |= {
        "dialect": (WebSocket if websocket else Packets if packets else Lines)(),
        "tokens": options["drop_rate"] > 0,
    }
    try:
        context = ssl.create_default_context(cafile=tls_ca) if tls or tls_ca else None
    except ssl.SSLError:
        raise click.UsageError(f"--tls-ca {tls_ca} holds no PEM certificate") from None
    progress = _Progress(silent=as_json and not sys.stderr.isatty())
    try:
        plan, show = Plan(tls=context, **options), progress.show
        report = run(lambda: run_calls(plan, action, arguments, show) if action else run_bot(plan, show))
    except BotError as error:
        raise click.ClickException(str(error)) from None
    finally:
        progress.clear()
    click.echo(json.dumps(report.as_dict()) if as_json else report.as_text())
    return 0 if report.ok else 1


def _json_object(text: str) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(text), dict):
            return value
    except ValueError:
        pass
    raise click.UsageError("""--args must be a JSON object, as in --args '{"card": 7}'""")


class _Progress:
    """On stderr: one line that is rewritten on a terminal, and a line a second elsewhere."""

    def __init__(self, *, silent: bool) -> None:
        self._terminal = sys.stderr.isatty()
        self._next = inf if silent else 0.0
        self._width = 0

    def show(self, text: str) -> None:
        if monotonic() < self._next:
            return
        self._next = monotonic() + (0.05 if self._terminal else 1.0)
        if self._terminal:
            self._width = max(self._width, len(text))
            click.echo(f"\r{text:<{self._width}}", nl=False, err=True)
        else:
            click.echo(text, err=True)

    def clear(self) -> None:
        if self._width:
            click.echo("\r" + " " * self._width + "\r", nl=False, err=True)
