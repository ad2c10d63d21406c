"""Ends a server that has stopped accepting. The order:

1. Read no more. Let the input that was held back through, and flush now each room that has jobs queued.
2. Have each client leave its room, and give the work that `on_leave` spawned a moment: it may call another room.
3. Close the rooms that are left, and give the work that `on_close` spawned a head start.
4. Tell each client, and close its connection. That takes longer than the hooks, and matters less, so it comes last.
5. Wait for spawned work, for the last bytes to leave, and for other nodes to take back the input that came too late.
   Give saved rooms' tasks a while; the next process runs those that are cut short. Then close the store, and wait
   for the recordings.

A saved room runs no hooks in 2 and 3. It commits, with its members, and leaves memory.

When time runs out, the hooks that are left still run, and the rest is aborted.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from math import inf
from time import monotonic
from typing import TypeVar

from jobserver._log import log
from jobserver.rooms import RoomRunner, records
from jobserver.saved import SavedRunner
from jobserver.server._context import ServerContext
from jobserver.server._link import TransportLink
from jobserver.sessions import Client, Hub
from jobserver.timer import SLICE_SECONDS
from jobserver.wire import Text

T = TypeVar("T")

NOTICE = "* Server is shutting down."
ROOM_NOTICE = "* Room {room} closed: its server is shutting down."
POLL_SECONDS = 0.005
EXIT_SECONDS = 0.3  # kept back from the timeout, so that the process is gone within it


async def shut_down(context: ServerContext) -> None:
    hub, timeout = context.hub, context.settings.shutdown_timeout
    hub.stopping = True
    for authenticator in filter(None, (hub.authenticator, hub.identifier)):
        authenticator.cancel_all()
    try:
        async with asyncio.timeout(timeout - min(EXIT_SECONDS, timeout / 5)):
            await _for_each(
                [room.runner for room in hub.rooms.values() if room.runner.awaits_flush], RoomRunner.flush_now
            )
            behind = [each for each in context.handlers.values() if isinstance(each, TransportLink) and each.has_input]
            await _for_each(behind, TransportLink.ignore_rate)
            await _until(lambda: not any(each.has_input for each in behind) and _is_at_rest(hub), timeout / 5)
            context.shedder.stop()
            await _for_each(hub.clients.values(), lambda client: client.leave(records.LeaveReason.CLOSED))
            await _until(lambda: _is_at_rest(hub), timeout / 3)
            await _until(lambda: not (hub.tasks or hub.saved.has_running_tasks), timeout / 10)
            hub.close_rooms(ROOM_NOTICE)
            await _until(lambda: not hub.rooms)
            if context.recordings:
                context.recordings.close()
            await _until(lambda: not hub.tasks, timeout / 10)
            await _for_each(hub.clients.values(), _dismiss)
            await _for_each(context.handlers.values(), lambda handler: handler.shut_down(NOTICE))
            await _until(lambda: not (hub.tasks or context.handlers))
            await _until(lambda: not hub.directory.has_remote_members, timeout / 5)
            await _until(lambda: not hub.saved.has_running_tasks, timeout / 3)
            hub.saved.close()
            await _until(lambda: hub.saved.closed)
            await _until(lambda: context.recordings is None or context.recordings.closed)
    except TimeoutError:
        log("warning", "shutdown timed out", connections=len(context.handlers), tasks=len(hub.tasks))
    finally:
        context.shedder.stop()
        hub.scheduler.finish()
        hub.buffers.close()
        hub.close_rooms(ROOM_NOTICE)
        report_skipped(hub)
        for task in hub.tasks:
            task.cancel()
        for handler in list(context.handlers.values()):
            handler.abort("shutdown")
        await asyncio.sleep(POLL_SECONDS)  # for the aborts and cancellations to land


def report_skipped(hub: Hub) -> None:
    """Any thread may call it."""
    everyone = [room.runner for room in list(hub.rooms.values())]
    runners = [runner for runner in everyone if not isinstance(runner, SavedRunner)]
    if unconfirmed := len(everyone) - len(runners):
        log("warning", "shutdown did not wait for some rooms' last commits", rooms=unconfirmed)
    skipped = {
        "on_leave": sum(len(runner.core.players) for runner in runners),
        "on_close": len(runners),
        "spawned": len(hub.tasks),
    }
    if any(skipped.values()):
        log("error", "shutdown skipped hooks or spawned work", **skipped)


def _is_at_rest(hub: Hub) -> bool:
    return hub.scheduler.idle and not any(client.procedures for client in hub.clients.values())


def _dismiss(client: Client) -> None:
    if client.procedures:  # its room's node doesn't answer
        client.send_now(Text(NOTICE))
        client.link.close("shutdown")
    client.end(records.LeaveReason.CLOSED, "shutdown", NOTICE)


async def _for_each(items: Iterable[T], action: Callable[[T], None]) -> None:
    pause_at = monotonic() + SLICE_SECONDS
    for item in list(items):
        action(item)
        if monotonic() > pause_at:
            await asyncio.sleep(0)
            pause_at = monotonic() + SLICE_SECONDS
    await asyncio.sleep(0)


async def _until(done: Callable[[], bool], longest: float = inf) -> None:
    give_up = monotonic() + longest
    while not done() and monotonic() < give_up:
        await asyncio.sleep(POLL_SECONDS)
