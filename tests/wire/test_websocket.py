import json
from copy import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobserver.wire import WEB_FORMAT, Packet, Problem, Signal, Text, WebDecoder
from tests.framed import BINARY, CLOSE, PING, PONG, TEXT, frame

MAX_LINE = 200


def decode(*chunks):
    """The events, with problems as their codes, and last the close code."""
    decoder, events = WebDecoder(MAX_LINE), []
    for chunk in (*chunks, None):
        decoder.feed(chunk or b"")
        decoder.ended = chunk is None
        while (event := decoder.next()) is not None:
            if event not in (Signal.SKIPPED, Signal.END):
                events.append(f"!{event.code}" if isinstance(event, Problem) else event)
            if event is Signal.END or (isinstance(event, Problem) and event.fatal):
                return [*events, int.from_bytes(decoder.farewell("quit")[2:4], "big")]
            assert decoder.data or decoder.ended or copy(decoder).next() is None  # as a reader doesn't ask then
        assert decoder.waiting + len(decoder._message or b"") < 2**16 + 16
    pytest.fail("the decoder never ended")


def fragments(opcode, *parts):
    return b"".join(frame(0 if at else opcode, part, fin=at == len(parts) - 1) for at, part in enumerate(parts))


OK = frame(TEXT, b"ok")
CASES = {
    "line breaks": (frame(TEXT, b" a\r\nb\nc\r/quit\x04\x1b[31m "), ["a b c /quit", 1000]),
    "blank": (frame(TEXT) + frame(TEXT, b" "), [Signal.BLANK, Signal.BLANK, 1000]),
    "a letter in two fragments": (fragments(TEXT, b"\xed", b"", b"\x95\x9c"), ["한", 1000]),
    "a ping between fragments": (
        frame(TEXT, b"a", fin=False) + frame(PING, b"p") + frame(PONG) + frame(0, b"b"),
        [b"\x8a\x01p", "ab", 1000],
    ),
    "packets": (
        frame(BINARY, b"\7\1") + frame(BINARY, b"\3\0" + bytes(300)),
        [Packet(263, b""), Packet(3, bytes(300)), 1000],
    ),
    "the server's ids": (frame(BINARY, b"\1\0") + frame(BINARY, b"\1\xff"), ["!unknown_command"] * 2 + [1000]),
    "no id": (frame(BINARY, b"\7"), ["!bad_packet", 1000]),
    "the longest line": (
        frame(TEXT, b"x" * 200) + frame(TEXT, b"x" * 201) + OK,
        ["x" * 200, "!line_too_long", "ok", 1000],
    ),
    "long in fragments": (fragments(TEXT, *[b"x" * 99] * 9) + OK, ["!line_too_long", "ok", 1000]),
    "many fragments": (fragments(BINARY, *[b""] * 1025) + OK, ["!line_too_long", "ok", 1000]),
    "endless fragments": (frame(TEXT, fin=False) + frame(0, fin=False) * 2048, ["!line_too_long", "!bad_packet", 1009]),
    "a huge length": (frame(BINARY, length=2**60), ["!line_too_long", "!bad_packet", 1009]),
    "not UTF-8": (frame(TEXT, "한".encode("cp949")), ["!bad_packet", 1007]),
    "no mask": (b"\x81\x01a", ["!bad_packet", 1002]),
    "compressed": (frame(0x40 | TEXT, b"x" * 999), ["!bad_packet", 1002]),
    "a stray continuation": (frame(0, b"a"), ["!bad_packet", 1002]),
    "a message inside another": (frame(TEXT, fin=False) + OK, ["!bad_packet", 1002]),
    "a huge ping": (frame(PING, length=2**40), ["!bad_packet", 1002]),
    "a close": (OK + frame(CLOSE, b"\x0f\xa0bye") + OK, ["ok", 4000]),
    "cut short": (OK + OK[:-1], ["ok", 1000]),
}


@pytest.mark.parametrize("case", CASES)
def test_what_frames_mean(case):
    data, expected = CASES[case]
    assert decode(data) == expected
    assert decode(*[bytes([byte]) for byte in data]) == expected


def test_a_packet_may_be_as_long_as_on_the_packet_port_and_a_longer_one_is_not_held():
    longest, longer = (frame(BINARY, b"\3\0" + bytes(size), mask=bytes(4)) for size in (65_531, 500_000))
    data = longest + longer + OK
    chunks = [data[at : at + 4096] for at in range(0, len(data), 4096)]
    assert decode(*chunks) == [Packet(3, bytes(65_531)), "!line_too_long", "ok", 1000]


frames = st.builds(frame, st.sampled_from([0, 1, 1, 2, 3, 8, 9, 10]), st.binary(max_size=300), fin=st.booleans())


@given(st.lists(frames | st.binary(max_size=12), max_size=8).map(b"".join), st.integers(1, 40))
def test_any_bytes_give_the_same_events_however_they_are_split(data, size):
    assert decode(*[data[at : at + size] for at in range(0, len(data), size)]) == decode(data)


@given(st.text(max_size=40), st.integers(0, 160))
def test_a_text_in_one_frame_reads_as_it_does_in_two(text, cut):
    data = text.encode()
    assert decode(frame(TEXT, data)) == decode(fragments(TEXT, data[:cut], data[cut:]))


def test_each_line_is_a_message_with_its_sender():
    data = WEB_FORMAT.encode(Text("a\n\ud800", 7, "ann")) + WEB_FORMAT.encode(Packet(263, bytes(200)))
    assert data == b"\x81\x07<ann> a\x81\x07<ann> ?\x82\x7e\x00\xca\x07\x01" + bytes(200)
    assert (WEB_FORMAT.ends(data), WEB_FORMAT.ends(data[:-1])) == ([9, 18, 224], [9, 18])


@pytest.mark.parametrize("control", ["\x7f", "\x90", "\x9b", "\x9d"])
def test_a_control_that_json_leaves_unescaped_takes_nothing_else_with_it(control):
    message = json.dumps({"say": control, "to": f"하늘{control}"}, ensure_ascii=False)
    assert json.loads(decode(frame(TEXT, message.encode()))[0]) == {"say": "", "to": "하늘"}
