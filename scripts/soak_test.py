"""Rounds of checked chat, with short-lived and bad clients in the same rooms. Loopback only."""

from __future__ import annotations

import asyncio
import gc
import os
import random
import socket
import struct
import time
from collections import Counter
from contextlib import suppress

import click
from prometheus_client.parser import text_string_to_metric_families

from jobserver import Session, bot
from jobserver.cli._loop import run
from jobserver.games import Chat
from jobserver.server.monitor._metrics import DISCONNECT_REASONS
from jobserver.wire import text_packet
from scripts.processes import HOST, Running, free_port, jobserver

ROUND_SECONDS = 10
VISITORS_AT_ONCE = 60
MIN_ROUNDS = 6
ALLOWED_GROWTH = 1.05  # from the middle third of the rounds to the last
ALLOWED_BYTES = 1_000_000


class Generous(Chat):
    """Gives a client that doesn't read more than the kernel's buffers will hold, and collects on request."""

    def on_message(self, session: Session, text: str) -> None:
        if text == "/fill":
            session.send("x" * 6_000_000)
        elif text == "/collect":
            gc.collect()
            session.send("collected")
        else:
            super().on_message(session, text)


class Soak:
    def __init__(self, server: Running, packet_port: int, metrics_port: int) -> None:
        self.server, self.packet_port, self.metrics_port = server, packet_port, metrics_port
        self.rng = random.Random(1)
        self.visits: Counter[str] = Counter()

    def script(self, kind: str, room: str) -> bytes:
        rng, join = self.rng, f"/name n{self.rng.randrange(500)}\n/join {room}\n".encode()
        match kind:
            case "timers":
                return (
                    join
                    + f"/every 1 tick\n/after 1h x\n/after 0.1 안녕\n/join r{rng.random() * 1e6:.0f}\nhi\n".encode()
                )
            case "arena":
                return f"/join arena:a{rng.randrange(5)}\nhit\npoison\nrage\npause\nresume\n/who\n/rooms\n".encode()
            case "deaf":
                return join + rng.choice([b"/fill\n", (b"/ping " + b"x" * 4000 + b"\n") * 20])
            case "flood":  # few lines, since all of them still run, at the room's rate, after the client has gone
                return join + rng.choice([b"spam\n" * 40, b"\r\n" * 40, b"x" * 100_000, b"\xff\xfd\x06" * 100_000])
            case "noise":
                return join + rng.randbytes(2000)
            case _:
                return text_packet(f"/join {room}") + text_packet("hi") + rng.randbytes(rng.choice([0, 50]))

    async def visit(self, rooms: list[str]) -> None:
        rng = self.rng
        (kind,) = rng.choices(["timers", "arena", "deaf", "flood", "noise", "packets"], [10, 5, 1, 1, 1, 3])
        self.visits[kind] += 1
        reader, writer = await asyncio.open_connection(
            HOST, self.packet_port if kind == "packets" else self.server.port
        )
        with suppress(TimeoutError, OSError):
            writer.write(self.script(kind, rng.choice(rooms)))
            if kind == "deaf":
                writer.transport.pause_reading()  # type: ignore[attr-defined]
                await asyncio.sleep(4)
            elif rng.random() < 0.3:
                writer.write_eof()
            elif rng.random() < 0.3:
                writer.write(b"/quit\n")
            else:
                writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            async with asyncio.timeout(rng.choice([0, 0.01, 0.3, 1.5])):
                while await reader.read(65536):
                    pass
        writer.transport.abort()

    async def round(self) -> bot.Report:
        plan = bot.Plan(HOST, self.server.port, clients=200, rooms=10, rate=2, duration=ROUND_SECONDS)
        checked = asyncio.create_task(bot.run(plan, lambda _: None))

        async def keep_visiting() -> None:
            while not checked.done():
                await self.visit(plan.room_names())
                await asyncio.sleep(0.05)

        await asyncio.gather(*[keep_visiting() for _ in range(VISITORS_AT_ONCE)])
        return checked.result()

    async def collect_garbage(self) -> None:
        """A full collection comes by itself only after minutes. Until then, closed rooms would look like a leak."""
        reader, writer = await asyncio.open_connection(HOST, self.server.port)
        writer.write(b"/join soak\n/collect\n")
        await asyncio.wait_for(reader.readuntil(b"collected"), 10)
        writer.close()

    async def metrics(self) -> dict[str, float]:
        reader, writer = await asyncio.open_connection(HOST, self.metrics_port)
        writer.write(b"GET /metrics HTTP/1.0\r\n\r\n")
        text = (await reader.read()).decode().partition("\r\n\r\n")[2]
        writer.close()
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        return {sample.labels.get("reason", sample.name): sample.value for sample in samples}

    async def check_all_is_let_go(self) -> None:
        expected = {"sessions": 0, "rooms": 1, "pending_jobs": 0, "backlog_bytes": 0, "job_errors_total": 0}
        for _ in range(900):  # a flooder that vanished is only found once its input is read, or by keepalive
            metrics = await self.metrics()
            found = {name: metrics[f"jobserver_{name}"] for name in expected}
            if found == expected:
                print(
                    "Disconnects:", {reason: int(metrics[reason]) for reason in DISCONNECT_REASONS if metrics[reason]}
                )
                return
            await asyncio.sleep(0.1)
        raise click.ClickException(f"with every client gone, the server still has {found}")

    async def run(self, minutes: float) -> None:
        end, memory, delivered = time.monotonic() + minutes * 60, [], 0
        while time.monotonic() < end or len(memory) < MIN_ROUNDS:
            report = await self.round()
            if not report.ok:
                raise click.ClickException(report.as_text())
            delivered += report.verdict.delivered
            await self.collect_garbage()
            memory.append(self.server.memory())
            print(f"round {len(memory)}: p99 {report.percentile(0.99)} ms, {memory[-1] / 1e6:.1f} MB", flush=True)
        await self.check_all_is_let_go()
        third = len(memory) // 3
        middle, last = min(memory[third:-third]), min(memory[-third:])  # backlogs come and go above that
        summary = f"memory went from {middle / 1e6:.1f} to {last / 1e6:.1f} MB"
        if last > middle * ALLOWED_GROWTH + ALLOWED_BYTES:
            raise click.ClickException(summary)
        print(f"OK: {delivered:,} deliveries and none lost, {self.visits.total():,} visitors; {summary}.")


@click.command()
@click.argument("minutes", type=click.FloatRange(1, 24 * 60), default=10)
def main(minutes: float) -> None:
    """Churn a server of its own for MINUTES. Fails on a lost line, on growing memory, or on anything left over."""
    # Otherwise glibc keeps large freed buffers for reuse, and those tens of megabytes would hide a leak.
    os.environ["MALLOC_MMAP_THRESHOLD_"] = "65536"
    packet_port, metrics_port = free_port(), free_port()
    rooms = ("--room", "chat=scripts.soak_test:Generous", "--room", "arena=jobserver.games:Arena")
    with jobserver("--packet-port", packet_port, "--metrics-port", metrics_port, *rooms) as server:
        run(lambda: Soak(server, packet_port, metrics_port).run(minutes))


if __name__ == "__main__":
    main(prog_name="scripts/soak")
