"""The token buckets that addresses keep, on a clock that the tests give."""

from itertools import count

from jobserver.server._limits import AddressRateLimit


def spend_all(bucket, now, size):
    """How many lines of that size it affords at once."""
    return next(number for number in count() if bucket.spend(now, 1, size) > 0)


def visit(limit, group, now, size):
    bucket = limit.new_bucket(group, now)
    lines = spend_all(bucket, now, size)
    limit.leave(group, bucket, now)
    return lines


def test_a_used_burst_stays_with_its_address_until_it_is_paid_off():
    limit = AddressRateLimit(16, 16384)
    assert [visit(limit, "a", now, 1024) for now in (100, 100, 100)] == [80, 1, 1]
    assert (visit(limit, "b", 100, 512), visit(limit, "a", 102, 1024), visit(limit, "a", 108, 1024)) == (80, 32, 80)
    assert list(limit._empty_at) == ["a"]


def test_the_burst_of_lines_is_not_renewed_either():
    limit = AddressRateLimit(16, 0)
    assert [visit(limit, None, 100, 2) for _ in range(3)] == [80, 18, 18]


def test_small_sessions_leave_nothing_and_are_not_held_for_anothers_burst_even_once_closed():
    limit = AddressRateLimit(20, 16384)
    for number in range(2000):
        if number == 1000:
            assert not limit._empty_at
            visit(limit, None, 100, 4000)
        bucket = limit.new_bucket(None, 100)
        assert bucket.spend(100, 10, 500) <= 0 and limit.spend_after_close(None, 100, bucket, 100, 10, 500) <= 0
        limit.leave(None, bucket, 100)


def test_the_closed_connections_of_an_address_together_get_the_rate_of_four():
    limit = AddressRateLimit(0, 1024)
    visit(limit, "a", 100, 1024)
    closed = [limit.new_bucket("a", 100) for _ in range(8)]
    assert [limit.spend_after_close("a", 100, each, 100, 1, 2048) for each in closed] == [1, 1, 1.5, 2, 2.5, 3, 3.5, 4]


def test_at_a_very_low_rate_a_first_line_passes_whatever_its_address_has_used():
    limit = AddressRateLimit(0.01, 0)
    greedy = limit.new_bucket("a", 100)
    greedy.spend(100, 1000, 0)
    limit.leave("a", greedy, 100)
    assert visit(limit, "a", 100, 2) == 1
