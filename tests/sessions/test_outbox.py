from jobserver.sessions import Link
from jobserver.sessions._hub import Counters
from jobserver.sessions._outbox import WRITES_PER_STEP, Outbox
from jobserver.wire import PACKET_FORMAT, Text, line_format


class RecordingLink(Link):
    def __init__(self, format):
        super().__init__(format)
        self.written = []

    def write(self, data):
        self.written.append(data)


class Member:
    def __init__(self):
        self.link = RecordingLink(line_format("utf-8"))


def test_a_member_who_changes_port_during_a_pause_of_a_flush_gets_it_in_the_new_format():
    outbox, members = Outbox(Counters()), [Member() for _ in range(WRITES_PER_STEP + 2)]
    for member in members:
        outbox.add(member)
    outbox.broadcast(Text("hi"), None)
    flush = outbox.flush()
    next(flush)
    members[-1].link = RecordingLink(PACKET_FORMAT)
    outbox.regroup()
    list(flush)
    assert [member.link.written for member in members] == [[b"hi\r\n"]] * (WRITES_PER_STEP + 1) + [
        [PACKET_FORMAT.encode(Text("hi"))]
    ]
