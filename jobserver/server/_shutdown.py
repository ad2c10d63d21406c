"""Ends a server that has stopped accepting. The order:

1. Take no more input, and flush every room now, so that all queued jobs run and their output is written.
2. Have each client leave its room, tell it, and close its connection.
3. Close the rooms that are left: the lobby, and those with members on other nodes.
4. Wait for spawned work, and for the last bytes to leave.

When time runs out, what is left is aborted.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from jobserver._log import log
from jobserver.clients import Hub
from jobserver.rooms import records
from jobserver.server._connection import Shared
from jobserver.wire import Text

NOTICE = "* Server is shutting down."
ROOM_NOTICE = "* Room {room} closed: its server is shutting down."
POLL_SECONDS = 0.005
CLIENTS_PER_TURN = 256
EXIT_SECONDS = 0.3  # kept back from the timeout, so that the process is gone within it


async def shut_down(shared: Shared) -> None:
    hub, timeout = shared.hub, shared.settings.shutdown_timeout
    try:
        async with asyncio.timeout(timeout - min(EXIT_SECONDS, timeout / 5)):
            await _run_queued_jobs(hub, patience=timeout / 5)
            await _dismiss_clients(hub, patience=timeout / 3)
            hub.close_rooms(ROOM_NOTICE)
            await _until(lambda: not (hub.rooms or hub.tasks or shared.connections))
    except TimeoutError:
        log("warning", "shutdown timed out", connections=len(shared.connections), tasks=len(hub.tasks))
    finally:
        for connection in list(shared.connections):
            connection.abort("shutdown")
        hub.scheduler.finish()
        hub.close_rooms(ROOM_NOTICE)
        for task in hub.tasks:
            task.cancel()
        await asyncio.sleep(POLL_SECONDS)  # for the aborts and cancellations to land


async def _run_queued_jobs(hub: Hub, patience: float) -> None:
    hub.stopping, give_up = True, hub.timer.now + patience
    for host, _ in list(hub.rooms.values()):
        host.post(records.Flush())
    # Lines that wait behind a command follow once it is done.
    await _until(lambda: not any(client.procedures for client in hub.clients.values()) or hub.timer.now > give_up)


async def _dismiss_clients(hub: Hub, patience: float) -> None:
    for count, client in enumerate(list(hub.clients.values()), 1):
        client.end(records.LeaveReason.CLOSED, "shutdown", NOTICE, settle=True)
        if count % CLIENTS_PER_TURN == 0:
            await asyncio.sleep(0)
    give_up = hub.timer.now + patience
    await _until(lambda: not hub.clients or hub.timer.now > give_up)
    for client in list(hub.clients.values()):  # its room's node doesn't answer
        client.send_now(Text(NOTICE))
        client.link.close("shutdown")


async def _until(done: Callable[[], bool]) -> None:
    while not done():
        await asyncio.sleep(POLL_SECONDS)
