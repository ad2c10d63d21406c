"""One run of the bot: join, send at a steady rate, wait for the last lines, judge."""

from __future__ import annotations

import asyncio
import os
import random
import secrets
import ssl
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

from jobserver.bot._dialects import Lines
from jobserver.bot._ledger import BotRoom, Verdict
from jobserver.bot._player import MISMATCH, Connection, Player
from jobserver.bot._report import Report
from jobserver.server import raise_descriptor_limit

JOINS_AT_ONCE = 200
JOIN_SECONDS = 15.0
LONGEST_ABSENCE = 0.5  # after a cut
SEND_EVERY = 0.002
SILENCE_SECONDS = 3.0  # with lines missing and none arriving for this long, they are lost
REPEAT_SECONDS = 0.3  # how long to listen for a repeat of the last lines


class BotError(Exception):
    """The run could not be made."""


@dataclass(frozen=True)
class Plan:
    host: str
    port: int
    clients: int
    rooms: int
    rate: float
    duration: float
    dialect: Lines = field(default_factory=Lines)
    tokens: bool = False
    drop_rate: float = 0.0  # cuts a second, for each client; it needs tokens
    tls: ssl.SSLContext | None = None
    room_prefix: str = field(default_factory=lambda: f"bot-{secrets.token_hex(3)}")

    @property
    def total(self) -> int:
        """How many lines or calls it sends."""
        return max(round(self.clients * self.rate * self.duration), 1)

    def room_names(self) -> list[str]:
        return [f"{self.room_prefix}-{number + 1}" for number in range(self.rooms)]


async def run(plan: Plan, show: Callable[[str], None], together: asyncio.Barrier | None = None) -> Report:
    """`show` is given a line of progress, many times a second.

    Runs that are made `together` wait for each other, so that none is timed while another joins or hangs up.
    """
    together = together or asyncio.Barrier(1)
    check_descriptors(plan)
    latencies: Counter[int] = Counter()
    rooms = [
        BotRoom(name, len(range(n, plan.clients, plan.rooms)), latencies, plan.dialect)
        for n, name in enumerate(plan.room_names())
    ]
    players = []
    for room in rooms:
        players += (members := [Player(room, reader, wants_token=plan.tokens) for reader in room.ledger.readers])
        room.speakers += [member.send for member in members]
    try:
        await _join(plan, players, show)
        await together.wait()
        async with asyncio.TaskGroup() as returns:
            cutting = returns.create_task(_cut_now_and_then(plan, players, returns))
            seconds = await _send(plan, rooms, show)
            cutting.cancel()
        await _drain(rooms, show)
        await together.wait()
        disconnected = sum(not player.connected for player in players)
    finally:
        for player in players:
            if player.connected:
                player.transport.close()
        await asyncio.sleep(0.01)
    verdict = Verdict()
    for room in rooms:
        room.finish()
        room.ledger.judge(verdict)
    sent = sum(len(room.ledger.sent_at) for room in rooms)
    resumed = sum(player.resumes for player in players)
    return Report(plan.clients, plan.rooms, seconds, sent, verdict, disconnected, latencies, resumed)


def check_descriptors(plan: Plan) -> None:
    if raise_descriptor_limit(plan.clients + 64) < plan.clients:
        raise BotError(f"there are too few descriptors for {plan.clients} clients; raise ulimit -n")


async def _join(plan: Plan, players: list[Player], show: Callable[[str], None]) -> None:
    waiting = enumerate(players, 1)

    async def join_in_turn() -> None:
        for number, player in waiting:
            if failure := await _connect(plan, player):
                raise BotError(f"can't join a room on {plan.host}:{plan.port}: {failure}")
            show(f"joining: {number:,} of {plan.clients:,}")

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(JOINS_AT_ONCE):
                group.create_task(join_in_turn())
    except* BotError as errors:
        raise errors.exceptions[0] from None


async def _connect(plan: Plan, player: Player) -> str | None:
    """Join or resume. Gives why not."""
    connection = Connection(player, plan.dialect.request(plan.host, plan.port))
    try:
        async with asyncio.timeout(JOIN_SECONDS):
            await asyncio.get_running_loop().create_connection(lambda: connection, plan.host, plan.port, ssl=plan.tls)
            return await connection.opened
    except TimeoutError:
        return f"no answer in {JOIN_SECONDS:.0f} s; {MISMATCH}"
    except ssl.SSLCertVerificationError as error:
        return f"its certificate isn't trusted ({error.verify_message}); name its CA with --tls-ca"
    except ssl.SSLError as error:
        return f"TLS failed ({error.reason}); does the server use it?"
    except OSError as error:
        return os.strerror(error.errno) if (error.errno or 0) > 0 and error.errno else str(error) or "reset"


async def _cut_now_and_then(plan: Plan, players: list[Player], returns: asyncio.TaskGroup) -> None:
    """A client that fails to resume stays away, and so shows as disconnected."""

    async def come_back(player: Player) -> None:
        await asyncio.sleep(random.uniform(0, LONGEST_ABSENCE))
        await _connect(plan, player)

    due = monotonic()
    while plan.drop_rate:
        due += random.expovariate(plan.drop_rate * plan.clients)
        await asyncio.sleep(max(due - monotonic(), 0))
        if (player := random.choice(players)).connected:
            player.transport.abort()
            returns.create_task(come_back(player))


async def at_a_steady_rate(plan: Plan, send: Callable[[int], object], show: Callable[[float, int], object]) -> float:
    """Gives the seconds taken. `send` gets each client's number in turn, and `show` the time and the count so far."""
    per_second = plan.clients * plan.rate
    total, sent, started, shown = plan.total, 0, monotonic(), -1.0
    while sent < total:
        elapsed = monotonic() - started
        while sent < min(elapsed * per_second, total):
            send(sent % plan.clients)
            sent += 1
        if elapsed - shown >= 0.1:
            shown = elapsed
            show(elapsed, sent)
        await asyncio.sleep(SEND_EVERY)
    return monotonic() - started


async def _send(plan: Plan, rooms: list[BotRoom], show: Callable[[str], None]) -> float:
    def tell(elapsed: float, sent: int) -> None:
        show(f"sending in {rooms[0].name}: {elapsed:.1f} s, {sent:,} sent, {_received(rooms):,} received")

    return await at_a_steady_rate(plan, lambda client: rooms[client % plan.rooms].speak(), tell)


async def _drain(rooms: list[BotRoom], show: Callable[[str], None]) -> None:
    expected = sum(len(room.ledger.sent_at) * len(room.speakers) for room in rooms)
    received, last_news = _received(rooms), monotonic()
    while received < expected and monotonic() - last_news < SILENCE_SECONDS:
        show(f"waiting: {received:,} of {expected:,} received")
        await asyncio.sleep(0.05)
        if received != (received := _received(rooms)):
            last_news = monotonic()
    await asyncio.sleep(REPEAT_SECONDS)


def _received(rooms: list[BotRoom]) -> int:
    return sum(room.ledger.received for room in rooms)
