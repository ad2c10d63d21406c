"""The manual's commands for a backup and a restore, on PostgreSQL."""

import os
import re
import subprocess

from tests.support import ROOT, ServerProcess


def follow_the_manual(program, postgres, folder):
    command = re.search(rf"^{program} .*", (ROOT / "docs" / "saves.md").read_text(), re.MULTILINE)[0]
    variables = {"JOBSERVER_STORE": postgres.url, "PATH": f"{postgres.programs()}:{os.environ['PATH']}"}
    subprocess.run(command, shell=True, check=True, cwd=folder, env=os.environ | variables, capture_output=True)


def test_a_backup_from_a_running_server_can_be_put_back_over_the_store(postgres, tmp_path):
    flags = ("--room", "s=tests.store.stage:Open", "--store", postgres.url, "--flush-interval", 0.02)
    with ServerProcess(*flags) as server:
        ann = server.connect(room="1")
        ann.ask("room.note('before'); me.send('ok')", "ok")
        follow_the_manual("pg_dump", postgres, tmp_path)
        ann.ask("room.note('after'); me.send('ok')", "ok")
    follow_the_manual("psql", postgres, tmp_path)
    with ServerProcess(*flags) as server:
        ann = server.connect(room="1")
        ann.send("room.post('s:1', 'run', 'room.broadcast(str([note[0] for note in room.notes()]))')")
        assert ann.line() == "['before']"
