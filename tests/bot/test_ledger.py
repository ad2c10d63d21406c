"""How the bot judges what each member of a room has read."""

from collections import Counter

import pytest

from jobserver.bot._ledger import Batch, Ledger, Verdict


@pytest.mark.parametrize(
    ("reads", "verdict"),
    [
        ([[1, 0, 2, 3], [1, 0, 2, 3]], Verdict(8)),
        ([[2, 0, 1, 3], [2, 0, 1, 3]], Verdict(8, out_of_order=2)),
        ([[0, 1, 3], [0, 1, 3]], Verdict(6, lost=2)),
        ([[0, 1, 2], [0, 1, 2, 3]], Verdict(7, lost=1)),
        ([[0, 1, 2, 3, 3], [0, 1, 2, 3]], Verdict(8, repeated=1)),
    ],
    ids=["any one order", "one sender swapped for all", "dropped for all", "last dropped", "last repeated"],
)
def test_the_ledgers_verdict(reads, verdict):
    ledger, found = Ledger(2, Counter()), Verdict()
    ledger.sent_at = [0.0] * 4
    for reader, numbers in zip(ledger.readers, reads, strict=True):
        for number in numbers:
            ledger.record(reader, Batch([number]), 0.0)
    ledger.judge(found)
    assert found == verdict
