"""The manual's commands for a backup and a restore."""

import os
import re
import shutil
import subprocess
import threading
from contextlib import closing

import pytest

from jobserver.saved.store import Post, RequestResult, Task, open_store
from tests.stores import SQLiteFile, commit, copy_sample
from tests.support import ROOT, TIMEOUT, ServerProcess, wait_until


def follow_the_manual(program, folder, postgres=None):
    command = re.search(rf"^{program} .*", (ROOT / "docs" / "store.md").read_text(), re.MULTILINE)[0]
    variables = dict(os.environ)
    if postgres:
        variables |= {"JOBSERVER_STORE": postgres.url, "PATH": f"{postgres.programs()}:{os.environ['PATH']}"}
    subprocess.run(command, shell=True, check=True, cwd=folder, env=variables, capture_output=True, timeout=TIMEOUT)


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="the sqlite3 program is not installed")
def test_a_backup_of_a_file_finishes_under_constant_writes_and_is_of_one_moment(tmp_path):
    file, stop, revisions = SQLiteFile(tmp_path / "jobserver.db"), threading.Event(), [0]

    def keep_writing():
        while not stop.is_set():
            store.write([commit("v:busy", revisions[-1], revisions[-1] + 1, posts=[Post("v:0", b"")])])
            revisions.append(revisions[-1] + 1)

    with closing(open_store(file.url)) as store:
        store.write([commit("v:busy", None, 0), *(commit(f"v:{n}", None, 1, bytes(10**5)) for n in range(400))])
        store._database.run("PRAGMA synchronous = OFF")  # so that it is as busy on a slow disk
        writer = threading.Thread(target=keep_writing)
        writer.start()
        try:
            for _ in range(2):  # the second replaces the first
                before = wait_until(lambda: revisions[-1])
                follow_the_manual("rm -f backup.tmp", tmp_path)
        finally:
            stop.set()
            writer.join()
    follow_the_manual(r"rm -f \S+-wal", tmp_path)
    with closing(open_store(file.url)) as store:
        assert len(list(store.reports.summaries())) == 401
        (busy,) = store.load(["v:busy"])
    assert before <= busy.revision <= revisions[-1]
    assert file.sql("SELECT count(*) FROM jobserver_posts") == [(busy.revision,)]
    assert file.sql("PRAGMA integrity_check") == [("ok",)]


def test_a_backup_from_a_running_server_can_be_put_back_over_the_store(postgres, tmp_path):
    flags = ("--room", "s=tests.saved.store.stage:Open", "--store", postgres.url, "--flush-interval", 0.02)
    with ServerProcess(*flags) as server:
        ann = server.connect(room="1")
        ann.ask("room.note('before'); me.send('ok')", "ok")
        follow_the_manual("pg_dump", tmp_path, postgres)
        ann.ask("room.note('after'); me.send('ok')", "ok")
    follow_the_manual("psql", tmp_path, postgres)
    with ServerProcess(*flags) as server:
        ann = server.connect(room="1")
        ann.send("room.post('s:1', 'run', 'room.broadcast(str([note[0] for note in room.notes()]))')")
        assert ann.line() == "['before']"


@pytest.mark.parametrize("format", [1, 2, 3])
def test_an_older_releases_backup_can_be_put_back_after_an_upgrade(postgres, tmp_path, format):
    def contents(store):
        reports = store.reports
        return list(reports.summaries()), list(reports.posts()), list(reports.tasks()), reports.count_failing()

    copy_sample(postgres, format)
    follow_the_manual("pg_dump", tmp_path, postgres)
    with closing(open_store(postgres.url)) as store:
        before = contents(store)
        store.write([commit("v:new", None, 1, posts=[Task("v:new", b""), RequestResult("v:new", b"id", b"", b"", 1)])])
    follow_the_manual("psql", tmp_path, postgres)
    with closing(open_store(postgres.url)) as store:
        assert contents(store) == before
        assert store.requests.find("v:new", b"id", 1) is None
