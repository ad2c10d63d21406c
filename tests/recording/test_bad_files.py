"""A recording is untrusted input."""

import enum
import re
import sys
import warnings

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jobserver import Room
from jobserver.games import Chat
from jobserver.testing import Diverged, replay
from tests.recording.studio import INPUTS, RecordedSim, contents, forge
from tests.support import run

NASTY = "\x1b]0;owned\x07\x9b2J\u202e\r\udc80"


@pytest.fixture
def chat(tmp_path):
    with RecordedSim(Chat, tmp_path) as sim:
        ann = sim.connect("ann")
        for text in ("one", "/after 1 two"):
            ann.send(text)
            sim.advance(2)
    return sim.file


def test_a_file_that_is_cut_anywhere_replays_as_far_as_it_goes(chat):
    whole, transcript, seen = chat.read_bytes(), replay(chat, Chat).transcript, set()
    for size in range(len(whole)):
        chat.write_bytes(whole[:size])
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                part = replay(chat, Chat).transcript
        except ValueError as error:
            seen.add(f"{error}")
        else:
            assert part == transcript[: len(part)]
            seen |= {len(part), *(f"{each.message}".partition(": ")[2] for each in caught)}
    before_start = "the recording is cut short before its start, so there is nothing to replay"
    assert seen == {before_start, "the file is cut short there", 0, 1, 2, 3}


def test_a_change_to_any_byte_is_noticed(chat):
    whole = chat.read_bytes()
    for at in range(len(whole)):
        chat.write_bytes(whole[:at] + bytes([whole[at] ^ 0x42]) + whole[at + 1 :])
        with pytest.raises(ValueError, match=r"is corrupt|not a recording"):
            replay(chat, Chat)


@pytest.mark.parametrize(
    ("change", "status", "line"),
    [
        (lambda data: NASTY.encode(errors="replace") * 9, 2, "this is not a recording made by --record"),
        (lambda data: b"", 2, "the recording is cut short before its start, so there is nothing to replay"),
        (lambda data: data.replace(b" 2\n", b" 3\n", 1), 2, "of format 3, and needs a newer jobserver to read it"),
        (lambda data: data.replace(b"one", b"uno"), 2, r"corrupt: the checksum of the part at byte \d+ doesn't match"),
        (lambda data: data[:-5], 0, r"the recording ends at \d.\d+ s: the file is cut short there"),
    ],
)
def test_the_command_says_what_is_wrong_in_one_line(chat, change, status, line):
    chat.write_bytes(change(chat.read_bytes()))
    result = run("replay", chat)
    assert result.returncode == status
    assert re.fullmatch(rf"jobserver: [^\n]*{line}\n", result.stderr), result.stderr


def test_a_reason_for_leaving_that_no_server_gives_is_corruption(chat):
    heading, join, *turns = contents(chat)
    [leave] = (entry for inputs, _ in turns for entry in inputs if entry[1] == "leave")
    leave[-1] = "bored"
    with pytest.raises(ValueError, match="it has a turn that --record never writes"):
        replay(forge(chat, [heading, join, *turns]), Chat)


def test_no_escape_in_a_recording_reaches_the_terminal(chat):
    heading, *_ = contents(chat)
    inputs = [
        ["admit", 1, 1, 1, NASTY, {NASTY: NASTY}, NASTY, NASTY, True, False],
        ["enter", 2, 1, NASTY, {}, "", None, "", True],
        ["line", 1, f"/after 9 {NASTY}"],
        ["call", 3, "", NASTY, [NASTY], True],
        ["leave", 4, 1, "quit"],
    ]
    turns = {"gap": [[[0.0, *each] for each in (*inputs, ["gap", NASTY])], []], "diverged": [[], [["send", 1, NASTY]]]}
    files = [forge(chat.with_name(name), [heading | {"name": NASTY}, turn]) for name, turn in turns.items()]
    files.append(forge(chat.with_name("\x1b[2J"), [heading | {"class_name": NASTY, "kind": NASTY}]))
    for file, status in zip(files, (1, 1, 2), strict=True):
        result = run("replay", file, "--timers")
        printed = result.stdout + result.stderr
        assert (result.returncode, printed.replace("\n", "").isprintable()) == (status, True)
        assert "\\x1b]0;owned\\x07" in printed


@pytest.mark.parametrize("method", ["_secret", "on_message", "spawn", "__init__", "__setattr__", "timer.close"])
def test_a_recording_reaches_no_method_that_a_call_could_not(chat, method):
    ran = []

    class Guarded(Room):
        empty_timeout = 9

        def _secret(self, *args):
            ran.append(args)

        on_message = _secret

    for entry in (["push", method, ["a", "b"], False], ["work_returned", method, 1], ["spawn", method]):
        forge(chat, [contents(chat)[0], [[[0.0, *entry]], []]])
        with pytest.raises(Diverged, match=f"the room runs its public method {method}"):
            replay(chat, Guarded)
    assert ran == []


def test_a_recording_imports_nothing(chat):
    foreign = enum.IntEnum("Foreign", "A", module="this")
    heading, *turns = contents(chat)
    turns[0][0][0][6]["x"] = foreign.A
    replay(forge(chat, [heading | {"class_name": "this"}, *turns]), Chat, check=False)
    assert "this" not in sys.modules


VALUES = st.sampled_from(
    [None, True, 0, 1, -1, 2**70, 0.0, 3e6, -1e9, 1e300, float("nan"), "", NASTY, b"x", [], [1], {}]
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_any_field_of_any_value_gives_a_replay_or_one_harmless_line(chat, data):
    heading, *turns = contents(chat)
    places = [(heading, name) for name in heading]
    places += [(entry, at) for turn in turns for part in turn for entry in part for at in range(len(entry))]
    for holder, at in data.draw(st.lists(st.sampled_from(places), max_size=2)):
        holder[at] = data.draw(VALUES)
    tag = data.draw(st.sampled_from(sorted(INPUTS)))
    fields = [data.draw(VALUES.filter(lambda value, kind=kind: isinstance(value, kind))) for kind in INPUTS[tag]]
    turns[1][0].append([1.0, tag, *fields])
    try:
        with warnings.catch_warnings(action="ignore"):
            replay(forge(chat.with_name("forged"), [heading, *turns]), Chat, check=False)
    except ValueError as error:
        assert f"{error}".isprintable()


@pytest.mark.parametrize(
    "turn", [[[[0.0, "from_the_future", 1]], []], [[], [["from_the_future", 1]]]], ids=["input", "output"]
)
def test_an_entry_that_a_later_release_has_added_is_named(chat, turn):
    with pytest.raises(ValueError, match="an entry of the kind from_the_future, and needs a newer jobserver"):
        replay(forge(chat, [contents(chat)[0], turn]), Chat)
