import struct
import unicodedata
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobserver.games import Chat
from jobserver.testing import Sim
from jobserver.wire import (
    ENCODINGS,
    PACKET_FORMAT,
    LineDecoder,
    Packet,
    PacketDecoder,
    Problem,
    Signal,
    Text,
    composed,
    game_packet,
    line_format,
    text_packet,
)

MAX_LINE = 40


def lines(encoding="utf-8", **options):
    return LineDecoder(MAX_LINE, line_format(encoding), **options)


def decode(decoder, *chunks):
    """The events up to the end of input, with problems as their codes."""
    events = []
    for chunk in (*chunks, None):
        if chunk is None:
            decoder.ended = True
        else:
            decoder.feed(chunk)
        for _ in range(2 * decoder.waiting + 3):
            event = decoder.next()
            assert len(getattr(decoder, "_line", None) or b"") <= MAX_LINE
            if event is Signal.END:
                return events
            if event is None:
                assert decoder.waiting < (4200 if isinstance(decoder, LineDecoder) else 0xFFFF)  # a request line
                break
            if event not in (Signal.SKIPPED, Signal.BLANK):
                events.append(f"!{event.code}" if isinstance(event, Problem) else event)
            if isinstance(event, Problem) and event.fatal:
                return events
        else:
            pytest.fail("the decoder makes no progress")
    pytest.fail("the decoder never ended")


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"a\r\nb\nc\r\0d\re", ["a", "b", "c", "d", "e"]),
        (b"\xef\xbb\xbf  a b \r\n\r\n \n", ["a b"]),
        ("안녕하세요 이상\n".encode(), ["안녕하세요 이상"]),
        (unicodedata.normalize("NFD", "café 한글\n").encode(), ["café 한글"]),
        ("한글\x08국\x7f\x7f\x7f\x7f말\n".encode(), ["말"]),
        (b"a\xff\xf4\xff\xfd\x06b\xff\xfd\x06\n", [b"\xff\xfc\x06", b"\xff\xfc\x06", "ab"]),
        (b"\xff\xfb\x00\xff\xfb\x1f\xff\xfd\x01\xff\xfc\x01\xff\xfe\x01", [b"\xff\xfe\x1f", b"\xff\xfc\x01"]),
        (b"\xff\xfe\x01" + "é\n".encode(), ["é"]),
        (b"a\xff\xfa\x1f\n\xff\xff\xf0\xff\xf0b\n", ["ab"]),
        (b"ab\xff\xf7c\nx\xff\xf8y\n", ["ac", "y"]),
        (b"a\x04b\n\x04", ["ab", Signal.QUIT]),
        (b"x" * 40 + b"\n" + b"y" * 41 + b"\nz\n", ["x" * 40, "!line_too_long", "z"]),
        ("안녕\n".encode("cp949") + b"ok\n", ["!bad_encoding", "ok"]),
        (b"\x1b[2J\x1b[31mred\x1b]0;title\x07\x1bOA\x1bc\x07\0!\n", ["red!"]),
        ("a\u202eb\u2028c\x85d\x9b1m\te\n".encode(), ["ab c d e"]),
        ("👩\u200d💻\n".encode(), ["👩\u200d💻"]),
    ],
)
def test_what_bytes_mean(data, expected):
    assert decode(lines(), data) == expected
    assert decode(lines(), *[bytes([byte]) for byte in data]) == expected


@pytest.mark.parametrize("text", ["hello\r\nthere\r\n", "안녕하세요\r\n", "/name ann\n"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("mark", ["\ufeff", ""])
def test_utf16_is_never_taken_for_chat(text, encoding, mark):
    assert set(decode(lines(), (mark + text).encode(encoding))) == {"!bad_encoding"}


def test_an_offer_of_binary_is_accepted_once_if_the_server_did_not_ask():
    assert decode(lines(negotiated=False), b"\xff\xfb\x00" * 3) == [b"\xff\xfd\x00"]


def test_ff_is_doubled_on_the_way_out_and_halved_on_the_way_in():
    data = line_format("Latin_1").encode(Text("ÿ한"))
    assert data == b"\xff\xff?\r\n"
    assert decode(lines("latin-1"), data) == ["ÿ?"]


def test_each_line_of_a_text_carries_its_sender():
    assert line_format("utf8").encode(Text("a\n! b\r\n", 7, "ann")) == b"<ann> a\r\n<ann> ! b\r\n"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_no_character_of_an_encoding_hides_a_line_end_or_a_control_key(encoding):
    data = "".join(map(chr, range(0xA0, 0xD800))).encode(encoding, "replace")
    assert min(data) >= 0x20


pieces = st.sampled_from(
    [b"\r", b"\n", b"\0", b"\xff", b"\xfa", b"\xf0", b"\xfd", b"\xfe", b"\x04", b"\x1b[", b"\x08", "한".encode()]
    + [b"\xff" + bytes([command]) for command in (236, 240, 241, *range(246, 256))]
)
line_bytes = st.lists(pieces | st.binary(max_size=4) | st.just(b"word " * 5), max_size=40).map(b"".join)
packets = st.builds(
    lambda size, id, payload: struct.pack("<HH", len(payload) + 4 if size is None else size, id) + payload,
    st.none() | st.none() | st.integers(0, 9),
    st.sampled_from([0, 1, 2, 3, 0xFF00]),
    st.binary(max_size=6),
)
packet_bytes = st.lists(packets | st.text(max_size=25).map(text_packet) | st.binary(max_size=5)).map(b"".join)
cuts = st.lists(st.integers(0, 300))


def split(data, cuts):
    edges = sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    return [data[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


@given(line_bytes, cuts, st.sampled_from(ENCODINGS))
def test_any_bytes_give_the_same_lines_however_they_are_split(data, cuts, encoding):
    assert decode(lines(encoding), *split(data, cuts)) == decode(lines(encoding), data)


@given(packet_bytes, cuts)
def test_any_bytes_give_the_same_packets_however_they_are_split(data, cuts):
    assert decode(PacketDecoder(MAX_LINE), *split(data, cuts)) == decode(PacketDecoder(MAX_LINE), data)


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("\x1b[]\x9b\u202e\u2066\u2029\r\n\x7f"), max_size=9))
def test_no_control_character_gets_through_either_codec(text):
    for event in decode(lines(), text.encode()) + decode(PacketDecoder(MAX_LINE), text_packet(text)):
        for character in event if isinstance(event, str) else "":
            assert unicodedata.category(character) not in ("Cc", "Zl", "Zp")
            assert character not in "\u202e\u2066"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("0a00 0100 0400 4800 6900", ["Hi"]),
        ("0600 0700 beef 0400 0300", [Packet(7, b"\xbe\xef"), Packet(3, b"")]),
        ("0300 0100", ["!bad_packet"]),
        ("0400 0100", ["!bad_packet"]),
        ("0a00 0100 0200 4800 6900", ["!bad_packet"]),
        ("0a00 0100 0400", ["!bad_packet"]),
        ("0800 0100 0200 00d8 0400 01ff", ["!bad_encoding", "!unknown_command"]),
        (text_packet("x" * 21).hex(), ["!line_too_long"]),
    ],
)
def test_what_packets_mean(data, expected):
    assert decode(PacketDecoder(MAX_LINE), bytes.fromhex(data)) == expected


def test_text_goes_out_with_its_senders_id_and_without_the_name():
    assert PACKET_FORMAT.encode(Text("Hi", 7, "ann")) == bytes.fromhex("0e00 0200 07000000 0400 4800 6900")


def test_a_text_too_long_for_one_packet_is_split_between_characters():
    data, texts = PACKET_FORMAT.encode(Text("😀" * 40_000)), []
    while data:
        size = int.from_bytes(data[:2], "little")
        texts.append(data[10:size].decode("utf-16-le"))
        data = data[size:]
    assert "".join(texts) == "😀" * 40_000


@pytest.mark.parametrize(("packet_id", "size"), [(0, 1), (2, 1), (0xFF00, 1), (3, 65532)])
def test_a_packet_that_cannot_be_sent_raises(packet_id, size):
    with pytest.raises(ValueError, match="packet"):
        game_packet(packet_id, bytes(size))


FOREIGN = [
    b"GET / HTTP/1.1\r\nCookie: a=b\r\n\r\n",
    b"POST /x?y=%20 HTTP/1.0\n\n/quit\n",
    b"OPTIONS * HTTP/1.1\r\n",
    b"PRI * HTTP/2.0\r\n",
    b"POST /" + b"a" * 4090 + b" HTTP/1.1\r\n",
    b"POST /" + b"a" * 20_000 + b" HTTP/1.1\r\n\r\nhello\n",
    b"PROXY TCP4 8.8.8.8 10.0.0.1 1 2\r\n",
    b"PROXY UNKNOWN\r\n",
    b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c" + bytes(12),
]


@pytest.mark.parametrize("data", FOREIGN, ids=lambda data: f"{data[:12]}{len(data)}")
@pytest.mark.parametrize("size", [1, 1000, 10**6])
def test_another_protocols_opening_ends_the_connection_before_anything_else(data, size):
    for decoder in (lines(), PacketDecoder(MAX_LINE)):
        assert decode(decoder, *[data[at : at + size] for at in range(0, len(data), size)]) == ["!wrong_protocol"]


@pytest.mark.parametrize("text", ["GG", "GET ready", "GET / HTTP", "PROXY war", "get / HTTP/1.1", "hi\nGET / HTTP/1.1"])
def test_chat_that_only_looks_like_one_is_not_delayed(text):
    decoder = lines()
    decoder.feed(f"{text}\r\n".encode())
    assert list(iter(decoder.next, None)) == text.split("\n")


WILL_BINARY, WONT_BINARY, DO_BINARY, DONT_BINARY = (bytes([255, command, 0]) for command in range(251, 255))


@pytest.mark.parametrize(
    ("said", "answers"),
    [
        (WONT_BINARY * 2, []),
        (WILL_BINARY + WONT_BINARY * 2, [DONT_BINARY]),
        (WONT_BINARY + WILL_BINARY * 2, [DO_BINARY]),
        ((WILL_BINARY + WONT_BINARY) * 2, [DONT_BINARY, DO_BINARY, DONT_BINARY]),
    ],
)
def test_each_change_of_binary_mode_is_answered_once(said, answers):
    assert decode(lines(), said) == answers


def test_are_you_there_is_answered_and_leaves_the_line_whole():
    assert decode(lines(), b"a\xff\xf6b\n") == [b"* Yes, the server is here.\r\n", "ab"]


@pytest.mark.parametrize(
    ("name", "meant", "text"),
    [
        *[(name, "gbk", "你好") for name in ("cp936", "936", "MS936", "windows-936", "GB2312")],
        *[(name, "cp950", "你好€") for name in ("cp950", "950")],
        *[(name, "cp949", "똠") for name in ("949", "ms949", " cp_949", "Windows-949")],
        ("65001", "utf-8", "한"),
        ("437", "cp437", "é"),
        ("cp866", "cp866", "привет"),
    ],
)
def test_encodings_go_by_their_windows_names_too(name, meant, text):
    assert line_format(name).name == meant
    assert decode(lines(name), text.encode(meant)) == [text]


marks = st.text("\u0301\u0334\u0344\u0323\u0f73\u0f71\u05b0\u0345", max_size=90)
letters = st.text("ae\u1ec7\u1100\u1161\u11a8한\u0f40 \u212b", max_size=40)


@given(st.lists(marks | letters | st.text(max_size=5), max_size=6).map("".join))
def test_composing_gives_exactly_nfc(text):
    assert composed(text) == unicodedata.normalize("NFC", text)


@pytest.mark.parametrize("text", ["\u0344" * 1000 + "\u0334" * 1000, "\u0f73" * 1300, "\u0301\u0334" * 1000 + "\b"])
def test_a_long_run_of_marks_is_never_left_for_normalize_to_order(text, monkeypatch):
    normalize, moves = unicodedata.normalize, []

    def counting(form, text):
        classes = [unicodedata.combining(each) for character in text for each in normalize("NFD", character)]
        before = Counter()
        for each in classes:
            moves.append(sum(count for other, count in before.items() if other > each > 0))
            before = before + Counter([each]) if each else Counter()
        return normalize(form, text)

    monkeypatch.setattr(unicodedata, "normalize", counting)
    with Sim(Chat) as sim:
        ann = sim.connect("ann")
        for line in (f"a{text}", f"/match a{text}", f"/join a{text}:r2"):
            moves.clear()
            ann.send(line)
            sim.advance(1)
            assert 0 < sum(moves) < 40 * len(text)


@pytest.mark.parametrize(
    "command", [b"\x04", b"\xff\xff", b"\xff\xf1", b"\xff\xf7", b"\xff\xfc\x01", b"\xff\xfa\xff\xf0"]
)
def test_a_line_full_of_commands_that_need_no_answer_is_read_in_a_few_steps(command):
    decoder = LineDecoder(4096, line_format("latin-1"))
    decoder.feed((b"ab" + command) * 600 + b"\n")
    *steps, line = iter(decoder.next, None)
    assert (len(steps) <= 1, line[:1]) == (True, "a")


def test_only_a_terminal_edits_its_line():
    text = "ab\x7f\bc\x9b31md"
    assert decode(lines(), text.encode()) == ["cd"]
    assert decode(PacketDecoder(MAX_LINE), text_packet(text)) == ["abc31md"]
