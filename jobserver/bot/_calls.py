"""A run of the bot that calls an action, with the bundled client. It checks that each call is answered."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack
from time import monotonic
from typing import TYPE_CHECKING, Any

from jobserver.bot._ledger import Verdict
from jobserver.bot._player import MISMATCH
from jobserver.bot._report import Report
from jobserver.bot._run import JOINS_AT_ONCE, BotError, Plan, at_a_steady_rate, check_descriptors
from jobserver.rooms import CallError

if TYPE_CHECKING:
    from jobserver.client import Client

ANSWER_SECONDS = 15.0


async def run_calls(plan: Plan, action: str, arguments: dict[str, Any], show: Callable[[str], None]) -> Report:
    check_descriptors(plan)
    latencies, refusals, calls = Counter[int](), Counter[str](), set[asyncio.Task[None]]()

    async def call(client: Client) -> None:
        began = monotonic()
        try:
            await client.call(action, **arguments)
        except CallError as error:
            refusals[error.code] += 1
        latencies[int((monotonic() - began) * 1000)] += 1

    def start_call(number: int) -> None:
        calls.add(task := asyncio.create_task(call(clients[number])))
        task.add_done_callback(calls.discard)

    def tell(elapsed: float, sent: int) -> None:
        show(f"calling {action}: {sent:,} sent, {sent - len(calls):,} answered")

    async with AsyncExitStack() as stack:
        clients = await _join(plan, stack, show)
        seconds = await at_a_steady_rate(plan, start_call, tell)
        if calls:
            await asyncio.wait(calls, timeout=ANSWER_SECONDS)
        verdict = Verdict(delivered=plan.total - len(calls), lost=len(calls))
        for task in calls:
            task.cancel()
        disconnected = sum(client.closed for client in clients)
    return Report(plan.clients, plan.rooms, seconds, plan.total, verdict, disconnected, latencies, refusals=refusals)


async def _join(plan: Plan, stack: AsyncExitStack, show: Callable[[str], None]) -> list[Client]:
    # Here, as `websockets` is slow to import, and every command imports the bot.
    from websockets.exceptions import WebSocketException

    from jobserver.client import Client

    url = f"{'wss' if plan.tls else 'ws'}://{f'[{plan.host}]' if ':' in plan.host else plan.host}:{plan.port}"
    clients, rooms, turns = list[Client](), plan.room_names(), asyncio.Semaphore(JOINS_AT_ONCE)
    stack.push_async_callback(lambda: asyncio.gather(*(client.__aexit__() for client in clients)))

    async def join(room: str) -> None:
        async with turns:
            clients.append(client := await Client(url, ssl=plan.tls).__aenter__())
            await client.join(room)
            show(f"joining: {len(clients):,} of {plan.clients:,}")

    try:
        async with asyncio.TaskGroup() as group:
            for number in range(plan.clients):
                group.create_task(join(rooms[number % plan.rooms]))
    except* (CallError, OSError, WebSocketException) as errors:
        error = errors.exceptions[0]
        cause = f"{error}; {MISMATCH}" if isinstance(error, WebSocketException | TimeoutError) else error
        raise BotError(f"can't join a room on {plan.host}:{plan.port}: {cause}") from None
    return clients
