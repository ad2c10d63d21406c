"""Recordings on disk: their size, and a disk that is full or slow."""

import os
import re
import resource
import stat
import threading

import pytest

from jobserver import Server
from jobserver.games import Chat
from jobserver.testing import replay
from tests.internals import set_limits
from tests.recording.studio import RecordedSim, lines
from tests.sessions.returning.stage import Echo
from tests.support import ServerProcess, run, wait_until


def before_opening_a_recording(monkeypatch, action):
    def open_file(path, *args, open_file=os.open, **options):
        if f"{path}".endswith(".rec"):
            action()
        return open_file(path, *args, **options)

    monkeypatch.setattr(os, "open", open_file)


def test_a_slow_disk_stops_the_recording_and_not_the_game(tmp_path, monkeypatch, logs):
    disk = threading.Event()
    before_opening_a_recording(monkeypatch, disk.wait)
    set_limits(monkeypatch, unwritten_recording_bytes=2000)
    with RecordedSim(Chat, tmp_path) as sim:
        ann = sim.connect("ann")
        for number in range(100):
            ann.send(f"line {number}")
            sim.advance(1)
        sim.connect("bob", "r2")
        disk.set()
    received = ann.read()
    assert len(received) == 100
    assert [entry["event"] for entry in logs] == ["a recording has stopped", "a room is not recorded"]
    with pytest.warns(RuntimeWarning, match="waiting for the disk"):
        replayed = lines(replay(sim.file, Chat, until=100), "ann")
    assert replayed == received[: max(len(replayed), 5)] != received


def test_a_full_disk_stops_the_recording_and_not_the_game(tmp_path):
    def fill_at_8_kib():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    flags = ("--record", tmp_path, "--flush-interval", 0.01, "--max-rate", 0, "--max-byte-rate", 0)
    with ServerProcess(*flags, preexec_fn=fill_at_8_kib) as server:
        ann = server.connect("ann", "r1")
        ann.ask("first", "<ann>")
        wait_until(lambda: os.listdir(tmp_path))
        wait_until(lambda: ann.ask("x" * 1000, "<ann>") and "a recording has stopped" in server.log_text())
        assert ann.ask("still here", "<ann>") == "<ann> still here"
    result = run("replay", *tmp_path.iterdir())
    assert (result.returncode, "to all: <ann> first" in result.stdout) == (0, True)


def test_more_rooms_than_descriptors_are_recorded_in_private_files(tmp_path):
    def allow_64():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    flags = (
        "--record",
        tmp_path / "new",
        "--room",
        "echo=tests.sessions.returning.stage:Echo",
        "--flush-interval",
        0.002,
    )
    with ServerProcess(*flags, "--max-rate", 0, preexec_fn=allow_64) as server:
        ann = server.connect("ann")
        for number in range(150):
            ann.ask(f"/join r{number}", "You joined")
        server.process.terminate()
        assert server.process.wait() == 0
    files = list((tmp_path / "new").iterdir())
    assert len([file for file in files if re.fullmatch(r"echo-r\d+-\d{8}T\d{6}\.\d{6}Z\.rec", file.name)]) == 150
    assert {stat.S_IMODE(each.stat().st_mode) for each in (*files, tmp_path / "new")} == {0o600, 0o700}
    assert {replay(file, Echo).room.events[1] for file in files} == {"moved", "closed"}


def test_a_recording_waits_while_no_descriptor_is_free(tmp_path, monkeypatch):
    tries = []

    def fail_at_first():
        tries.append(1)
        if len(tries) == 1:
            raise OSError(24, "Too many open files")

    before_opening_a_recording(monkeypatch, fail_at_first)
    with RecordedSim(Chat, tmp_path) as sim:
        sim.connect("ann").send("hi")
        sim.advance(1)
        wait_until(lambda: tries)
    assert lines(replay(sim.file, Chat), "ann") == ["<ann> hi"]


async def test_a_folder_that_cannot_be_written_is_refused_at_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match=r"record must be a folder to write in; .*file: it is a file"):
        async with Server(port=0, record=tmp_path / "file"):
            pass
