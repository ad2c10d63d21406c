import asyncio
import json
import subprocess

import pytest
import trustme

from jobserver import Room, bot
from tests.support import JOBSERVER, ServerProcess, run

LOAD = ("--clients", 6, "--rooms", 2, "--rate", 10, "--duration", 1)


class Tampering(Room):
    """Wrongs the first member, once."""

    lines = 0

    def on_message(self, session, text):
        self.lines += 1
        if self.lines in (10, 11):
            self.broadcast(text, sender=session, skip=self.sessions[0])
            self.tamper(self.sessions[0], f"<{session.name}> {text}")
        else:
            self.broadcast(text, sender=session)


class Drops(Tampering):
    def tamper(self, victim, line):
        if self.lines == 11:
            victim.send(line)


class Repeats(Tampering):
    def tamper(self, victim, line):
        for _ in range(self.lines - 9):
            victim.send(line)


class Swaps(Tampering):
    def tamper(self, victim, line):
        if self.lines == 11:
            victim.send(line)
            victim.send(self.held)
        self.held = line


def test_two_bots_and_a_person_share_a_server():
    with ServerProcess() as server:
        command = [*JOBSERVER, "bot", "--port", str(server.port), *map(str, LOAD)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as other:
            assert other.stderr.readline().startswith("joining")
            ann = server.connect("ann")
            room = ann.ask("/rooms", "rooms").split(", ")[1].split()[0]
            ann.send(f"/join {room}", "hello 1", "/after 0.3 hello 2")
            result = run("bot", "--port", server.port, *LOAD, "--json")
            text = other.communicate()[0]
    report = json.loads(result.stdout)
    assert (result.returncode, report["sent"], report["delivered"], report["lost"]) == (0, 60, 180, 0)
    assert 0 <= report["p50_ms"] <= report["p99_ms"]
    assert other.returncode == 0 and "p99" in text and "###" in text and "OK" in text


@pytest.mark.parametrize(("room", "count"), [("Drops", "lost"), ("Repeats", "repeated"), ("Swaps", "out_of_order")])
def test_the_bot_catches_a_server_that_tampers(room, count):
    with ServerProcess("--room", f"bad=tests.bot.test_bot:{room}") as server:
        result = run("bot", "--port", server.port, "--clients", 3, "--rate", 10, "--duration", 1, "--json")
    report = json.loads(result.stdout)
    assert result.returncode == 1
    assert {name for name in ("lost", "repeated", "out_of_order") if report[name]} == {count}


@pytest.mark.parametrize(
    ("action", "arguments", "status", "refusals"),
    [
        ("add", '{"number": 1}', 0, {}),
        ("do", """{"code": "raise CallError('no')"}""", 0, {"no": 30}),
        ("add", "{}", 1, {"bad_arguments": 30}),
    ],
)
def test_the_bot_calls_an_action_and_counts_the_refusals(action, arguments, status, refusals):
    with ServerProcess("--web-port", 0, "--room", "board=tests.views.stage:Board") as server:
        load = "--clients", 3, "--rate", 20, "--duration", 0.5, "--json"
        result = run("bot", "--port", server.web_port, *load, "--call", action, "--args", arguments)
    report = json.loads(result.stdout)
    assert (result.returncode, report["sent"], report["delivered"], report["refusals"]) == (status, 30, 30, refusals)


def test_the_bot_speaks_packets_and_tls(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with ServerProcess("--packet-port", 0, "--tls-cert", tmp_path / "server.pem") as server:
        flags = ("bot", "--port", server.packet_port, "--packets", "--tls", *LOAD, "--json")
        assert json.loads(run(*flags, "--tls-ca", tmp_path / "ca.pem").stdout)["delivered"] == 180
        untrusted = run(*flags)
        assert untrusted.returncode == 1 and "--tls-ca" in untrusted.stderr


async def test_runs_made_together_send_only_while_all_are_there():
    steps, both = [], asyncio.Barrier(2)

    async def play(clients, seconds):
        plan = bot.Plan("127.0.0.1", server.port, clients, 1, 5, seconds)
        await bot.run(plan, lambda progress: steps.append(progress.split()[0].rstrip(":")), both)
        steps.append("left")

    with ServerProcess() as server:
        await asyncio.gather(play(1, 0.1), play(20, 1.5))
    assert steps[:22] == ["joining"] * 21 + ["sending"]
    assert steps[-2:] == ["left", "left"]


def test_the_bot_says_why_it_cannot_run():
    with ServerProcess("--max-sessions", 2) as server:
        assert "server_full" in run("bot", "--port", server.port, "--json").stderr
    result = run("bot", "--port", server.port, "--json")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "refused" in result.stderr


@pytest.mark.parametrize(("flag", "port"), [("--websocket", "web_port"), ("--packets", "packet_port")])
def test_bots_that_cut_their_connections_resume_and_miss_nothing(flag, port):
    with ServerProcess("--packet-port", 0, "--web-port", 0) as server:
        result = run("bot", "--port", getattr(server, port), flag, "--drop-rate", 5, *LOAD, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["delivered"], report["resumed"] > 0) == (0, 180, True)


def test_a_bot_that_cant_resume_fails_the_run():
    with ServerProcess("--web-port", 0, "--resume-timeout", 0) as server:
        result = run("bot", "--port", server.web_port, "--websocket", "--drop-rate", 5, *LOAD, "--json")
        assert (result.returncode, json.loads(result.stdout)["disconnected"] > 0) == (1, True)
        assert "--websocket and --tls match" in run("bot", "--port", server.port, "--websocket").stderr
        assert "needs --websocket or --packets" in run("bot", "--drop-rate", 1).stderr
