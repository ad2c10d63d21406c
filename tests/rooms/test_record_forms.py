"""Each record's forms, between nodes and in a recording, follow from its class. A new record is tested here too."""

from dataclasses import FrozenInstanceError
from typing import Any, get_type_hints

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobserver.cluster._codec import Envelope, as_envelope, pack_entry, unpack_entry
from jobserver.cluster._relay import ToConnection, ToSession
from jobserver.recording._format import (
    HEADING,
    INPUTS,
    OUTPUTS,
    PLAIN_INPUTS,
    Heading,
    output_entry,
    plain_entry,
    plain_record,
)
from jobserver.rooms import RoomCore, records
from jobserver.wire import pack, unpack

PLAIN = st.none() | st.integers() | st.text()
LOOSE_TYPES = {Any: PLAIN, records.Data: st.dictionaries(st.text(), PLAIN), list[Any]: st.lists(PLAIN)}

# Stored recordings have these, so they may be added to, and never changed.
FORMAT_2_INPUTS = {
    "admit": (int, int, int, str, dict, str | None, str, bool, bool, bool, dict | None),
    "describe": (int,),
    "enter": (int, int, str, dict, str, list | None, str, bool),
    "settle": (int, int),
    "leave": (int, int, str),
    "call": (int, str, str, list, bool),
    "hold": (int, int),
    "recall": (int, int, str | None),
    "line": (int, str),
    "packet": (int, int, bytes),
    "who": (int,),
    "help": (int, str),
    "echo": (int, str, bool),
    "rename": (int, str),
    "dropped": (int,),
    "returned": (int, str, bool),
    "kick": (int, str),
    "move": (int, str),
    "charge": (int, int),
    "close": (str,),
    "matching": (bool,),
    "deliver": (int, bytes),
    "post": (int, bytes, str, int, int | None, bool),
    "stop": (str, bool),
    "flush": (),
    "catch_up": (),
    "jump": (float,),
    "away": (int, float),
    "date_step": (int,),
    "send": (int, str),
    "send_packet": (int, int, bytes),
    "broadcast": (int | None, str, int, str),
    "broadcast_packet": (int | None, int, bytes),
    "action": (int, int | None, str, bytes),
    "subscribe": (int,),
    "pause": (int,),
    "spawn": (str | None,),
    "gap": (str,),
    "end": (str,),
}
FORMAT_2_OUTPUTS = {
    "move": (int, str),
    "evicted": (int, str, dict | None),
    "post": (str, str, list),
    "task": (str, list),
    "closed": (),
    "listed": (int, bytes | None),
    "answer": (int, int, bytes),
    "own_views": (int, bytes, bool),
    "shared_views": (bytes,),
}


def of_sort(*bases):
    return [cls for cls in records.DEFINED if issubclass(cls, bases)]


def instances(cls):
    types = {**LOOSE_TYPES, records.Data | None: st.none() | LOOSE_TYPES[records.Data]}
    by_name = {name: get_type_hints(cls)[name] for name in cls.__match_args__}
    fields = {name: types[hint] if hint in types else st.from_type(hint) for name, hint in by_name.items()}
    return st.builds(cls, **fields).filter(lambda record: "nan" not in repr(record))


def test_records_of_two_classes_differ_and_none_can_be_changed():
    line = records.Line(1, "a")
    assert line == records.Line(1, "a") != records.Help(1, "a")
    with pytest.raises(FrozenInstanceError):
        line.text = "b"


def test_each_input_has_a_handler_and_a_tag_of_its_own():
    inputs = of_sort(records.Input)
    handled = [cls for cls in inputs if issubclass(cls, records.Act) or hasattr(RoomCore, f"_apply_{cls.kind}")]
    assert handled == inputs
    assert len({cls.tag for cls in inputs}) == len(inputs)


@pytest.mark.parametrize(
    ("cls", "to_room"),
    [(cls, True) for cls in of_sort(records.FromClient, ToSession)]
    + [(cls, False) for cls in of_sort(records.ForClients, ToConnection)],
)
@settings(max_examples=10)
@given(data=st.data())
def test_a_record_arrives_on_another_node_as_it_was_sent(cls, to_room, data):
    sent = Envelope("1 r1", to_room, data.draw(instances(cls)))
    (item,) = unpack_entry(pack_entry("node", 1, [sent]))[2]
    assert repr(as_envelope(item)) == repr(sent)


@pytest.mark.parametrize("cls", PLAIN_INPUTS.values())
@settings(max_examples=10)
@given(data=st.data())
def test_a_plain_input_is_replayed_as_it_was_recorded(cls, data):
    record = data.draw(instances(cls).filter(lambda record: getattr(record, "request_id", None) is None))
    tag, *fields = entry = unpack(pack(plain_entry(record)))
    assert plain_record(entry) == record
    assert all(isinstance(field, kind) for field, kind in zip(fields, INPUTS[tag], strict=True))


@pytest.mark.parametrize("cls", of_sort(records.GameOutput))
@settings(max_examples=10)
@given(data=st.data())
def test_what_a_game_decides_is_recorded_whole_and_can_be_read(cls, data):
    record = data.draw(instances(cls).filter(lambda record: getattr(record, "views", True)))
    tag, *fields = unpack(pack(output_entry(record)))
    assert fields == record.values()[: 1 if cls is records.SharedViews else None]  # whose times no game decides
    assert all(isinstance(field, kind) for field, kind in zip(fields, OUTPUTS[tag], strict=True))


def test_the_heading_has_a_type_for_each_field():
    assert len(Heading._fields) == len(HEADING)


def test_no_record_has_changed_its_stored_form():
    """If this fails, keep reading the old entries, raise the recordings' `FORMAT`, and add a sample of it."""
    assert {tag: INPUTS.get(tag) for tag in FORMAT_2_INPUTS} == FORMAT_2_INPUTS
    assert {tag: OUTPUTS.get(tag) for tag in FORMAT_2_OUTPUTS} == FORMAT_2_OUTPUTS
