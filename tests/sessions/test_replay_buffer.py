from hypothesis import given
from hypothesis import strategies as st

from jobserver import ManualTimer
from jobserver.server._connection import Backlogs
from jobserver.sessions._replay_buffer import CHUNK_OVERHEAD, ReplayBuffer, ReplayBuffers
from jobserver.wire import PACKET_FORMAT, Packet


def packets(*sizes):
    return [PACKET_FORMAT.encode(Packet(9, bytes([size % 256]) * size)) for size in sizes]


def missed_after(buffer, count):
    return buffer.after(count) if buffer.has_all_after(count) else None


@given(st.lists(st.lists(st.integers(0, 300), max_size=4), max_size=8), st.integers(1, 2000))
def test_a_buffer_gives_exactly_what_came_after_any_count_that_it_still_has(writes, limit):
    buffer, sent = ReplayBuffer(ReplayBuffers(ManualTimer(), 90, limit), PACKET_FORMAT), []
    for sizes in writes:
        buffer.add(b"".join(packets(*sizes)))
        sent += packets(*sizes)
    assert buffer.size <= limit and missed_after(buffer, len(sent) + 1) is None
    for count in range(len(sent) + 1):
        missed = b"".join(sent[count:])
        assert missed_after(buffer, count) == missed or (
            missed_after(buffer, count) is None and len(missed) > buffer.size
        )


def test_output_is_kept_for_its_time_and_then_costs_nothing():
    timer = ManualTimer()
    buffer = ReplayBuffer(ReplayBuffers(timer, 90, 1000), PACKET_FORMAT)
    buffer.add(*packets(5))
    timer.advance(89)
    assert missed_after(buffer, 0)
    timer.advance(11)
    assert (missed_after(buffer, 0), missed_after(buffer, 1), timer.pending) == (None, b"", 0)


def test_a_broadcast_is_charged_once_and_buffers_give_way_to_a_backlog_longest_first():
    class Behind:
        def unsent(self):
            return 5000

        def abort(self, cause):
            raise AssertionError("nobody is cut off")

    buffers = ReplayBuffers(ManualTimer(), 90, 10**6)
    backlogs, members, hog = (
        Backlogs(10_000, 10_000, buffers),
        [ReplayBuffer(buffers, PACKET_FORMAT) for _ in range(50)],
        ReplayBuffer(buffers, PACKET_FORMAT),
    )
    hog.add(*packets(6000))
    (broadcast,) = packets(1000)
    for buffer in members:
        buffer.add(broadcast)
    assert buffers.total == 7008 + 2 * CHUNK_OVERHEAD
    backlogs.update(Behind())
    assert (missed_after(hog, 0), missed_after(hog, 1), {missed_after(buffer, 0) for buffer in members}) == (
        None,
        b"",
        {broadcast},
    )


def test_output_is_kept_for_as_long_as_its_client_is_away_and_a_while_after():
    timer = ManualTimer()
    buffer = ReplayBuffer(ReplayBuffers(timer, 90, 1000), PACKET_FORMAT)
    buffer.add(*packets(5))
    buffer.keep_all()
    timer.advance(600)
    buffer.keep_as_usual()
    timer.advance(89)
    assert missed_after(buffer, 0)
    timer.advance(11)
    assert missed_after(buffer, 0) is None
