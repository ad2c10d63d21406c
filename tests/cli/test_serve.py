import os
import shutil
import socket
import sys

import pexpect
import pytest

from tests.internals import COMPILED
from tests.support import TIMEOUT, ServerProcess, run


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--prot 1", "--port"),
        ("--port many", "--port"),
        ("--port 70000", "--port must be from 0 to 65535"),
        ("--flush-interval nan", "--flush-interval"),
        ("--encoding utf-16", "--encoding must be one of"),
        ("--room duel", "KIND=module:Class"),
        ("--room duel=nowhere:Duel", "No module named 'nowhere'"),
        ("--room duel=json:Duel", "json has no Duel"),
        ("--room duel=json:JSONDecoder", "subclass of Room"),
        ("--room duel=broken:Duel", "ZeroDivisionError: division by zero (broken.py, line 2)"),
        ("--tls-cert missing.pem", "missing.pem is not a file"),
        ("--tls-cert broken.py", "PEM"),
        ("--reuse-port", "--reuse-port needs --cluster"),
        ("--cluster http://:hunter2@localhost", "--cluster must look like redis://"),
        ("--cluster redis://me:1/hunter2@localhost", "percent-encoded"),
        ("--cluster redis://:hunter2@127.0.0.1:1/eu", "--cluster must name its database by a number"),
        ("--cluster redis://127.0.0.1:1/1/2", "--cluster must name its database by a number"),
    ],
)
def test_a_bad_flag_gets_one_line_that_names_the_cause(flags, cause, tmp_path):
    (tmp_path / "broken.py").write_text("\n1 / 0\n")
    result = run("serve", "--port", 0, "--log-level", "warning", *flags.split(), cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert cause in result.stderr and "hunter2" not in result.stderr


@pytest.mark.parametrize("flag", ["--port", "--packet-port", "--metrics-port"])
def test_a_port_in_use_gets_one_line(flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run("serve", "--port", 0, flag, port)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert f"127.0.0.1:{port}: Address already in use" in result.stderr


def test_it_says_how_to_connect_reads_variables_and_logs_json_but_no_chat():
    with ServerProcess(env=os.environ | {"JOBSERVER_MAX_LINE": "20", "JOBSERVER_NO_NEGOTIATE": "1"}) as server:
        assert f"telnet 127.0.0.1 {server.port}" in server.banner
        ann = server.connect("ann", "r1")
        assert ann.greeting.startswith(b"* Welcome")
        ann.ask("hello", "hello")
        ann.ask("x" * 21, "line_too_long")
        assert server.logs()[-1]["event"] == "listening"
        assert server.logs()[-1]["timer"] == ("compiled" if COMPILED else "uncompiled")
        assert server.logs()[-1]["loop"] == "uvloop"


def without(module):
    return [sys.executable, "-c", f"import sys; sys.modules['{module}'] = None; from jobserver.cli import main; main()"]


def test_without_uvloop_it_runs_on_asyncio():
    with ServerProcess(launcher=without("uvloop")) as server:
        assert server.connect().ask("/ping", "pong") == "* pong"
        assert server.logs()[-1]["loop"] == "asyncio"


def test_without_the_cluster_extra_the_flag_says_how_to_install_it():
    with pytest.raises(AssertionError, match=r'pip install "\.\[cluster\]"'):
        ServerProcess("--cluster", "redis://127.0.0.1:1", launcher=without("redis"))


def test_on_a_terminal_the_log_is_for_people():
    with pexpect.spawn(sys.executable, ["-m", "jobserver", "serve", "--port", "0"], timeout=TIMEOUT) as process:
        process.expect("Connect with")
        assert b"listening" in process.before and b'"event"' not in process.before
        process.sendintr()
        process.expect(pexpect.EOF)
    assert process.exitstatus == 0


@pytest.mark.skipif(not shutil.which("telnet"), reason="telnet is not installed")
def test_real_telnet_types_korean_and_survives_ctrl_c():
    with ServerProcess() as server:
        bob = server.connect("bob")
        with pexpect.spawn(f"telnet 127.0.0.1 {server.port}", encoding="utf-8", timeout=TIMEOUT) as telnet:
            telnet.expect("Welcome")
            telnet.sendline("/name ann")
            telnet.expect("You are now ann")
            telnet.sendline("안녕하세요 이상")
            telnet.expect("<ann> 안녕하세요 이상")
            assert bob.chat(1) == ["<ann> 안녕하세요 이상"]
            for n in range(2):
                telnet.sendintr()
                telnet.sendline(f"after {n}")
                telnet.expect(f"<ann> after {n}")
            for command in ("send synch", "send ayt"):
                telnet.sendcontrol("]")
                telnet.expect("telnet> ")
                telnet.sendline(command)
                telnet.expect(command)
                telnet.sendline(f"did {command[5:]}")
                assert bob.through("did")[-1] == f"<ann> did {command[5:]}"
                telnet.expect("<ann> did")
            assert "* Yes, the server is here." in telnet.before
            telnet.sendeof()
            telnet.expect("Bye")


@pytest.mark.parametrize("flag", ["--record", "--store", "--host"])
def test_the_next_flag_is_not_taken_for_a_missing_value(flag, tmp_path):
    refused = run("serve", flag, "--inspect", "--port", 0, cwd=tmp_path)
    assert (refused.returncode, list(tmp_path.iterdir())) == (2, [])
    assert f"{flag} needs a value, and --inspect is another flag" in refused.stderr


def test_the_variables_of_kubernetes_services_are_ignored_with_a_warning():
    links = {f"JOBSERVER_{name}": "tcp://10.96.0.7:7777" for name in ("WEB_PORT", "METRICS_PORT")}
    with ServerProcess(env=os.environ | links) as server:
        warned = {entry["variable"]: entry["value"] for entry in server.logs() if entry["level"] == "warning"}
        assert (warned, server.web_port, server.metrics_port) == (links, 0, 0)


def test_a_flag_wins_over_its_variable_and_a_bad_variable_is_named():
    with ServerProcess("--max-line", 30, env=os.environ | {"JOBSERVER_MAX_LINE": "many"}) as server:
        assert "over 30 bytes" in server.connect().ask("x" * 31, "line_too_long")
    refused = run("serve", "--port", 0, env=os.environ | {"JOBSERVER_MAX_LINE": "many"})
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert "--max-line must be a whole number, not 'many' (it comes from JOBSERVER_MAX_LINE)" in refused.stderr
