"""Gets a `call_room` to its room, on whichever node that is, and brings the answer back."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeAlias

from jobserver.rooms import CallError, CallResult, Request, records
from jobserver.sessions import _names
from jobserver.sessions._deferred import Deferred
from jobserver.sessions._kinds import MayOpen
from jobserver.sessions._proxy import UNREACHABLE, RoomProxy
from jobserver.wire import Problem

TIMEOUT_SECONDS = 10
ATTEMPTS = 20  # at a room that closes before the call's turn

Finder: TypeAlias = Callable[[str, MayOpen], Awaitable[RoomProxy | Problem]]

# What a join would be told, as a call's code. Any other is "unavailable".
_CODES = {"no_room": "no_room", "bad_room": "no_room", "internal_error": "failed"}
NO_REQUEST_IDS = CallResult(code="bad_arguments", text="only a saved room takes a request_id")


async def deliver(request: Request, find_room: Finder) -> CallResult:
    for _ in range(ATTEMPTS):
        proxy = await find(request, find_room)
        if isinstance(proxy, Problem):
            return refusal(proxy)
        if (outcome := await ask(proxy, request)) is not None:
            return outcome
    return refusal(UNREACHABLE)


async def find(request: Request, find_room: Finder) -> RoomProxy | Problem:
    may_open = MayOpen.ALWAYS if request.create and _names.has_kind(request.target) else MayOpen.NEVER
    return await find_room(request.target, may_open)


async def ask(proxy: RoomProxy, request: Request) -> CallResult | None:
    """None if the room had closed, and has run nothing."""
    reply = await proxy.ask(records.Call, *request)
    if reply.problem == UNREACHABLE:
        return CallResult(code="unavailable", text="the room's node was lost before it answered; the call may have run")
    if reply.problem == records.ROOM_GONE:
        return None
    return refusal(reply.problem) if reply.problem else CallResult(*reply.value)


def refusal(problem: Problem) -> CallResult:
    return CallResult(code=_CODES.get(problem.code, "unavailable"), text=problem.text)


async def wait_for(
    begin: Callable[[], Deferred[CallResult]], on_servers_thread: Callable[[Callable[[], None]], None]
) -> Any:
    """Make a request from any event loop, for its result. It goes on even if the caller is cancelled."""
    outcome: Future[CallResult] = Future()
    outcome.set_running_or_notify_cancel()
    on_servers_thread(lambda: begin().then(outcome.set_result))
    return (await asyncio.wrap_future(outcome)).result()


async def with_timeout(call: Awaitable[Any]) -> Any:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            return await call
    except TimeoutError:
        raise CallError("unavailable", f"no answer came in {TIMEOUT_SECONDS} s; the call may have run") from None
