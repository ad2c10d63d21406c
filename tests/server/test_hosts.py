"""Inside other people's frameworks and loops, and on other systems."""

import asyncio
import os
import socket
import subprocess
import threading

import anyio
import pytest

from jobserver import JobTimer, Room, Server
from tests.internals import timer_task
from tests.support import ROOT, Client, Harness, linux_only, servers_end, serving, until


def threads():
    return [thread.name for thread in threading.enumerate() if thread.name == "metrics"]


@pytest.mark.parametrize("cancelled", ["before", "during"])
async def test_the_ordered_shutdown_survives_anyios_cancellation(cancelled):
    saved = []

    class Saving(Room):
        def on_leave(self, session, reason):
            scope.cancel()
            self.spawn(self.save(session.name))

        async def save(self, name):
            await asyncio.sleep(0.1)
            saved.append(name)

    with anyio.CancelScope() as scope:
        async with Server(Saving, port=0, metrics_port=0) as server:
            ann = await Harness(server).connect("ann")
            if cancelled == "before":
                scope.cancel()
                await server.serve_forever()
    assert (scope.cancelled_caught, saved, await ann.rest()) == (True, ["ann"], ["* Server is shutting down."])
    await until(lambda: not threads())
    ann.writer.close()


async def test_a_start_that_anyio_cancels_leaves_nothing_behind(cluster):
    server = Server(port=0, metrics_port=0, cluster=cluster.url)
    with anyio.move_on_after(0.2) as scope:  # a node on an empty engine waits for longer
        await server.serve_forever()
    await until(lambda: not threads())
    assert (scope.cancelled_caught, asyncio.all_tasks() - {timer_task()}) == (
        True,
        {asyncio.current_task()},
    )


async def test_a_timers_async_jobs_get_their_time_under_anyios_cancellation():
    saved = []

    async def save():
        scope.cancel()
        await asyncio.sleep(0.05)
        saved.append(True)

    with anyio.CancelScope() as scope:
        async with JobTimer() as timer:
            timer.after(0, save)
            await anyio.sleep_forever()
    assert saved


@pytest.mark.skipif(not hasattr(asyncio, "eager_task_factory"), reason="eager tasks came with Python 3.12")
async def test_with_eager_tasks_a_connection_that_waits_at_the_start_is_served(monkeypatch, logs):
    listen, waiting = socket.create_server, []

    def listen_and_connect(*args, **options):
        sock = listen(*args, **options)
        waiting.append(socket.create_connection(sock.getsockname()))
        return sock

    monkeypatch.setattr(socket, "create_server", listen_and_connect)
    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    async with Server(port=0) as server:
        early, later = Client(*await asyncio.open_connection(sock=waiting[0])), await Harness(server).connect()
        assert b"Welcome" in await early.raw_line()
        early.send("/join r1", "hi")
        assert await later.chat(1) == ["<guest-1> hi"]
    early.writer.close(), later.writer.close()
    assert [entry for entry in logs if entry["log_level"] == "error"] == []


@linux_only
async def test_keepalive_is_set_by_the_name_that_macos_has_for_it(monkeypatch):
    option = socket.TCP_KEEPIDLE
    monkeypatch.delattr(socket, "TCP_KEEPIDLE")
    monkeypatch.setattr(socket, "TCP_KEEPALIVE", option, raising=False)
    async with serving() as net:
        with servers_end((await net.connect()).writer.get_extra_info("socket")) as sock:
            assert sock.getsockopt(socket.IPPROTO_TCP, option) == 15


def test_reuse_port_is_refused_by_name_on_a_system_that_lacks_it(monkeypatch):
    monkeypatch.delattr(socket, "SO_REUSEPORT", raising=False)
    with pytest.raises(ValueError, match="reuse_port is not possible on this system"):
        Server(cluster="redis://127.0.0.1:1", reuse_port=True)


@pytest.mark.parametrize("folder", ["bin", "Scripts"])
def test_the_scripts_find_a_virtual_environments_programs_in_either_folder(folder, tmp_path):
    (tmp_path / folder).mkdir()
    for name in ("pip", "python", "jobserver"):
        (tmp_path / folder / name).write_text(f'#!/bin/sh\necho {name} "$1" "$2"\n')
        (tmp_path / folder / name).chmod(0o755)
    ran = subprocess.run(
        [ROOT / "scripts/run", "-h"], env=os.environ | {"VENV": f"{tmp_path}"}, capture_output=True, text=True
    )
    assert (ran.stdout, ran.stderr.splitlines()[-1]) == ("jobserver serve -h\n", "python -m pip")
