"""A `Sim` that records as a server does, and recordings made by hand."""

from jobserver.recording import Folder, Recorders, RecordingWriter
from jobserver.recording._format import INPUTS as INPUTS
from jobserver.recording._frames import FIRST_LINE, frame, read_frames
from jobserver.sessions import saved_kinds
from jobserver.testing import Sim
from jobserver.wire import pack, unpack
from tests.support import wait_until


class RecordedSim(Sim):
    """After its `with`, `files` has the recordings, the oldest first, and `file` the only one."""

    def __init__(self, rooms, folder, **options):
        self._folder, self.writer = folder, RecordingWriter(Folder(folder, 2**30))
        super().__init__(rooms, **options)

    def _start(self, kinds, flush_interval, dice):
        super()._start(kinds, flush_interval, dice)
        self._hub.on_open.append(Recorders(self.writer, flush_interval, list(saved_kinds(kinds))).begin)

    def __exit__(self, *exc_info):
        try:
            super().__exit__(*exc_info)
        finally:
            self.writer.close()
            wait_until(lambda: self.writer.closed)
            self.files = sorted(self._folder.glob("*.rec"), key=lambda path: path.name.rpartition("-")[2])

    @property
    def file(self):
        [file] = self.files
        return file


def lines(run, name):
    return [message for _, receiver, message in run.transcript if receiver == name]


def contents(path):
    """The heading, then each turn."""
    with open(path, "rb") as file:
        return [unpack(body) for body in read_frames(file)]


def forge(path, values):
    path.write_bytes(FIRST_LINE + b"".join(frame(pack(value)) for value in values))
    return path
