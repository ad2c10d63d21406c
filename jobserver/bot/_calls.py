"""A run of the bot that calls an action, with the bundled client. It checks that each call is answered."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack
from time import monotonic
from typing import Any

from websockets.exceptions import WebSocketException

from jobserver.bot._ledger import Verdict
from jobserver.bot._player import MISMATCH
from jobserver.bot._report import Report
from jobserver.bot._run import JOINS_AT_ONCE, SEND_EVERY, BotError, Plan, check_descriptors
from jobserver.client import CallError, Client

ANSWER_SECONDS = 15.0


async def run_calls(plan: Plan, action: str, arguments: dict[str, Any], show: Callable[[str], None]) -> Report:
    check_descriptors(plan)
    latencies, refusals = Counter[int](), Counter[str]()

    async def call(client: Client) -> None:
        began = monotonic()
        try:
            await client.call(action, **arguments)
        except CallError as error:
            refusals[error.code] += 1
        latencies[int((monotonic() - began) * 1000)] += 1

    async with AsyncExitStack() as stack:
        clients = await _join(plan, stack, show)
        per_second, calls, started = plan.clients * plan.rate, set[asyncio.Task[None]](), monotonic()
        total, sent = max(round(per_second * plan.duration), 1), 0
        while sent < total:
            while sent < min((monotonic() - started) * per_second, total):
                calls.add(task := asyncio.create_task(call(clients[sent % plan.clients])))
                task.add_done_callback(calls.discard)
                sent += 1
            show(f"calling {action}: {sent:,} sent, {sent - len(calls):,} answered")
            await asyncio.sleep(SEND_EVERY)
        seconds = monotonic() - started
        if calls:
            await asyncio.wait(calls, timeout=ANSWER_SECONDS)
        verdict = Verdict(delivered=sent - len(calls), lost=len(calls))
        for task in calls:
            task.cancel()
        disconnected = sum(client.closed for client in clients)
    return Report(plan.clients, plan.rooms, seconds, sent, verdict, disconnected, latencies, refusals=refusals)


async def _join(plan: Plan, stack: AsyncExitStack, show: Callable[[str], None]) -> list[Client]:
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
