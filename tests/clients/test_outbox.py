from jobserver.clients._outbox import WRITES_PER_STEP, Outbox
from jobserver.clients._tally import Tally
from jobserver.wire import PACKET_FORMAT, Text, line_format


class Link:
    def __init__(self, format):
        self.format, self.written = format, []
        self.write = self.written.append


class Member:
    def __init__(self):
        self.link = Link(line_format("utf-8"))


def test_a_member_who_changes_port_during_a_pause_of_a_flush_gets_it_in_the_new_format():
    outbox, members = Outbox(Tally()), [Member() for _ in range(WRITES_PER_STEP + 2)]
    for member in members:
        outbox.add(member)
    outbox.broadcast(Text("hi"), None)
    flush = outbox.flush()
    next(flush)
    members[-1].link = Link(PACKET_FORMAT)
    outbox.regroup()
    list(flush)
    assert [member.link.written for member in members] == [[b"hi\r\n"]] * (WRITES_PER_STEP + 1) + [
        [PACKET_FORMAT.encode(Text("hi"))]
    ]
