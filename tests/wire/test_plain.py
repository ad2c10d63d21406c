"""Plain values: what is copied, what is refused, and what comes back from bytes."""

import enum
import sys
from collections import Counter, namedtuple
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobserver.saved._snapshot import Snapshot
from jobserver.saved._values import DictState
from jobserver.wire import pack, plain_copy, unpack


def pack_as_state(name, value):
    DictState().pack(Snapshot.of([value]))


ZONES = [None, UTC, ZoneInfo("Asia/Seoul"), ZoneInfo("America/New_York"), timezone(timedelta(hours=9), "KST")]
atoms = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.binary(), st.dates(), st.timedeltas()),
    *(st.text(st.characters(exclude_categories=())), st.datetimes(timezones=st.sampled_from(ZONES))),
)
keys = st.recursive(atoms, lambda inner: st.lists(inner).map(tuple) | st.frozensets(inner), max_leaves=4)
values = st.recursive(
    keys, lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.sets(keys) | st.dictionaries(keys, inner)
)


def shape(value):
    """Unlike ==, it tells 1 from True, a set from a frozenset, and one zone from another."""
    if isinstance(value, (list, tuple, set, frozenset, dict)):
        parts = [shape(part) for part in (value.items() if isinstance(value, dict) else value)]
        return f"{type(value)}{sorted(parts) if isinstance(value, (set, frozenset)) else parts}"
    return f"{type(value)}{value!r}"


@given(values)
def test_a_value_comes_back_as_the_type_that_it_was(value):
    assert shape(unpack(pack(value))) == shape(plain_copy("value", value)) == shape(value)


@given(
    values, st.sampled_from([0, object(), bytearray(), Counter(), enum.IntEnum("Rank", "LOW").LOW]), st.integers(0, 33)
)
def test_checking_agrees_with_copying(value, odd_one, depth):
    for _ in range(depth):
        odd_one = [odd_one]
    complaints = []
    for check in (pack_as_state, plain_copy):
        try:
            check("state", {"first": value, "second": odd_one})
        except TypeError as error:
            complaints.append(str(error))
    assert complaints in ([], complaints[:1] * 2)


def test_the_format_does_not_change():
    value = [(1,), {2}, frozenset({3}), 2**64, date(2026, 1, 1), datetime(2026, 1, 1, tzinfo=UTC), timedelta(1, 2, 3)]
    assert pack(value).hex() == (
        "97d5019101d5029102d5039103c71404b3307831303030303030303030303030303030"
        "30c70505ce000b4921c7140699cd07ea0101000000000093c0d60793000000c0d60793010203"
    )


def test_a_copy_shares_nothing_that_can_change():
    value = {"bag": [({"gold": 1},)]}
    copy = plain_copy("value", value)
    value["bag"][0][0].clear()
    assert copy == {"bag": [({"gold": 1},)]}


class Team(enum.StrEnum):
    RED = "red"


class Deck:
    class Rights(enum.IntFlag):
        READ, WRITE = 1, 2


class Loud(str):
    def __str__(self):
        return "overridden"


SUBCLASSES = [
    (Loud("a"), "a"),
    (type("Gold", (int,), {})(0), 0),
    (type("Gold", (int,), {})(2**70), 2**70),
    (type("Blob", (bytes,), {})(b"x"), b"x"),
    (enum.Enum("Speed", {"FAST": 1.5}, type=float).FAST, 1.5),
    (type("Day", (date,), {})(2026, 1, 1), date(2026, 1, 1)),
    (type("Moment", (datetime,), {})(2026, 1, 1, fold=1, tzinfo=UTC), datetime(2026, 1, 1, fold=1, tzinfo=UTC)),
    (type("Span", (timedelta,), {})(1), timedelta(1)),
    (Counter("a"), {"a": 1}),
    (namedtuple("Point", "x")(1), (1,)),
    (Team.RED, Team.RED),
    (Deck.Rights.READ | Deck.Rights.WRITE, Deck.Rights(3)),
]


@pytest.mark.parametrize(("value", "expected"), SUBCLASSES, ids=lambda value: type(value).__name__)
def test_a_subclass_is_refused_unless_allowed_and_is_then_its_base_type_or_its_enum(value, expected):
    with pytest.raises(TypeError, match=type(value).__name__):
        plain_copy("value", value)
    assert shape(plain_copy("value", [value], subclasses=True)) == shape(unpack(pack([value]))) == shape([expected])


def test_an_enum_that_no_imported_module_has_is_its_value_and_nothing_is_imported_or_called():
    def arrives(module, name, value):
        return unpack(msgpack.packb(msgpack.ExtType(8, pack([module, name, value]))))

    assert shape(unpack(pack(enum.IntEnum("Local", "A").A))) == shape(1)
    assert shape(arrives(__name__, "Team", "green")) == shape("green")
    assert arrives("builtins", "int", "7") == "7"
    assert arrives("this", "s", 1) == 1 and "this" not in sys.modules


def test_another_librarys_zone_becomes_its_offset():
    class Nine(tzinfo):
        def utcoffset(self, moment):
            return timedelta(hours=9)

        def dst(self, moment):
            return None

        tzname = dst

    moment = datetime(2026, 1, 1, tzinfo=Nine())
    assert shape(unpack(pack(moment))) == shape(moment.replace(tzinfo=timezone(timedelta(hours=9))))


@pytest.mark.parametrize("part", [object(), bytearray(), 1j, enum.Enum("Suit", "A").A])
def test_the_error_names_the_path_to_what_is_not_plain(part):
    with pytest.raises(TypeError, match=rf"^state\['bag'\]\[1\] is of the type {type(part).__name__}"):
        plain_copy("state", {"bag": [0, part]}, subclasses=True)


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(TypeError, match="contains itself"):
        plain_copy("state", loop)


def test_bytes_that_are_no_packed_value_are_a_value_error():
    deep = pack([])
    for _ in range(2000):
        deep = msgpack.packb(msgpack.ExtType(1, deep))
    for data in (b"", b"\xc1", pack([1])[:-1], pack(1) * 2, b"\x81\x90\x01", b"\xd4\x63\x01", b"\xd4\x05\x00", deep):
        with pytest.raises(ValueError, match="not a packed value"):
            unpack(data)


def test_a_games_own_time_zone_needs_only_an_offset():
    class Nine(tzinfo):
        def utcoffset(self, moment):
            return timedelta(hours=9)

    moment = plain_copy("moment", datetime(2030, 1, 2, tzinfo=Nine()))
    assert unpack(pack(moment)).isoformat() == "2030-01-02T00:00:00+09:00"
    with pytest.raises(TypeError, match=r"when\[0\] has a time zone that gives no offset"):
        plain_copy("when", [moment.replace(tzinfo=tzinfo())])
