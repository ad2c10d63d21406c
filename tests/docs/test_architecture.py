"""The architecture page's new command is added to a copy of the package, and works."""

import os
import re
import shutil
import subprocess
import sys
import textwrap

from tests.support import ROOT

PAGE = (ROOT / "docs" / "architecture.md").read_text()
TRIAL = """
from pathlib import Path

from jobserver import Room
from jobserver.testing import Sim, replay
from tests.recording.studio import RecordedSim, lines
from tests.two_nodes import RemoteSim

for sim in (Sim(Room), RemoteSim(Room), RecordedSim(Room, Path("recordings"))):
    with sim:
        ann, _ = sim.connect("ann"), sim.connect("bob")
        ann.send("/count nn")
        sim.advance(1)
        print(*ann.read())
print(lines(replay(sim.file, Room), "ann")[0])
"""


def test_a_command_that_a_room_answers_takes_three_files(tmp_path):
    def insert(file, before, text):
        source = (path := tmp_path / "jobserver" / file).read_text()
        assert f"`{file}`" in PAGE and source.count(before) == 1
        path.write_text(source.replace(before, text + before))

    def python(*arguments):
        environment = {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
        options = {"cwd": tmp_path, "env": os.environ | environment, "capture_output": True, "text": True}
        result = subprocess.run([sys.executable, *arguments], **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    shutil.copytree(ROOT / "jobserver", tmp_path / "jobserver")
    record, handler, entry = re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    insert("rooms/_records.py", "@record\nclass Who(", record)
    insert("rooms/_core.py", "    def _apply_who(", textwrap.indent(handler, "    "))
    insert("sessions/_commands.py", '"/who":', entry)
    assert python("-c", TRIAL).splitlines() == ["* 1 of 2 here."] * 4
    (recording,) = (tmp_path / "recordings").iterdir()
    assert "ann: /count nn\n" in python("-m", "jobserver", "replay", recording, "--room", "room=jobserver:Room")


def test_each_file_that_it_names_exists():
    named = re.findall(r"`([a-z/]+/\w+\.py)`", PAGE)
    assert (
        named and [name for name in named if not any((top / name).exists() for top in (ROOT, ROOT / "jobserver"))] == []
    )
