import socket
import struct

import pytest

from tests.framed import PacketClient, WebClient
from tests.sessions.returning.stage import FLAGS, value
from tests.support import ServerProcess, both_loops

TRUSTED = ("--trusted-proxy", "127.0.0.0/8", "--trusted-proxy", "10.0.0.1")
V2 = b"\r\n\r\n\0\r\nQUIT\n"


def version_1(address):
    return f"PROXY TCP{6 if ':' in address else 4} {address} {address} 1 2\r\n".encode()


def version_2(address):
    family, code = (socket.AF_INET6, 0x21) if ":" in address else (socket.AF_INET, 0x11)
    body = socket.inet_pton(family, address) * 2 + bytes(4) + b"\x04\0\2ab"  # and a field to skip
    return block(0x21, code, body)


def block(command, family, body):
    return V2 + struct.pack("!BBH", command, family, len(body)) + body


@pytest.fixture(scope="module")
def behind_proxies():
    with ServerProcess(*FLAGS, *TRUSTED, "--trusted-proxy", "10.0.0.0/8", "--proxy-protocol") as server:
        yield server


def address_of(client):
    client.ask("/join r1", "You joined")
    return value(client, "me.address")


@pytest.mark.parametrize(
    ("peer", "headers", "address"),
    [
        ("8.8.8.8", ["1.1.1.1"], "8.8.8.8"),
        ("10.0.0.1", [], "10.0.0.1"),
        ("10.0.0.1", ["6.6.6.6, 1.1.1.1", "10.0.0.2"], "1.1.1.1"),
        ("10.0.0.1", ["10.0.0.3,10.0.0.2"], "10.0.0.3"),
        ("10.0.0.1", ["1.1.1.1, unknown"], "10.0.0.1"),
        ("10.0.0.1", ["1.1.1.1:5000"], "1.1.1.1"),
        ("10.0.0.1", ["[2600:0::1]:5000"], "2600::1"),
        ("10.0.0.1", ["::ffff:1.1.1.1"], "1.1.1.1"),
        ("10.0.0.1", ["fe80::1%<b>"], "fe80::1"),
    ],
)
def test_the_rightmost_stranger_is_believed(behind_proxies, peer, headers, address):
    # A name in another letter case is the same header, given again.
    forwarded = dict(zip(("X_Forwarded_For", "x_forwarded_for"), headers, strict=False))
    assert address_of(behind_proxies.open(WebClient, first=version_1(peer), **forwarded)) == address


def test_a_forwarded_address_is_believed_only_from_a_trusted_proxy():
    with ServerProcess(*FLAGS) as server:
        assert address_of(server.open(WebClient, X_Forwarded_For="8.8.8.8")) == "127.0.0.1"


def test_the_real_address_is_what_limits_count_and_a_resume_brings_a_new_one():
    with ServerProcess(*FLAGS, *TRUSTED, "--max-per-address", 1) as server:
        ann = server.open(WebClient, X_Forwarded_For="6.6.6.6, 8.8.8.8, 10.0.0.1")
        assert address_of(ann) == "8.8.8.8"
        assert server.open(WebClient, X_Forwarded_For="8.8.8.8").rest()[0].startswith("! server_full: too many")
        ann.get_token().reset()
        for address in ("8.8.8.8", "9.9.9.9"):
            old, ann = ann, server.open(WebClient, X_Forwarded_For=address)
            assert ann.resume(old).startswith("* Resumed")
            assert value(ann, "me.address") == address
        assert address_of(server.open(WebClient, X_Forwarded_For="8.8.8.8")) == "8.8.8.8"


@both_loops
@pytest.mark.parametrize("secure", [False, True])
def test_a_proxy_header_comes_before_tls_on_every_port(loop, secure, tls):
    flags, context = (("--tls-cert", tls[0]["tls_cert"]), tls[1]) if secure else ((), None)
    with ServerProcess(*FLAGS, *TRUSTED, "--proxy-protocol", "--max-per-address", 2, "--loop", loop, *flags) as server:
        for kind, address in ((WebClient, "8.8.8.8"), (PacketClient, "2600::1")):
            for header in (version_1, version_2):
                assert address_of(server.open(kind, first=header(address), tls=context)) == address
            assert server.open(kind, first=version_2(address), tls=context).rest()[0].startswith("! server_full")
        for own_check in (b"PROXY UNKNOWN\r\n", V2 + b"\x20\0\0\0"):
            assert address_of(server.open(PacketClient, first=own_check, tls=context)) == "127.0.0.1"


ADDRESSES = socket.inet_aton("8.8.8.8") * 2 + bytes(4)
LIKE_A_CHECKSUM = socket.inet_aton("3.0.0.1") * 2 + bytes(4)  # if it is read as a field, its type is 3
GOOD = {
    "LOCAL with addresses": (block(0x20, 0x11, ADDRESSES), "127.0.0.1"),
    "LOCAL with addresses that look like a field": (block(0x20, 0x11, LIKE_A_CHECKSUM), "127.0.0.1"),
    "LOCAL with too little for its family": (block(0x20, 0x21, b"\3\0\1x"), "127.0.0.1"),
    "LOCAL with an unassigned family": (block(0x20, 0xFF, b"\3" * 300), "127.0.0.1"),
    "no family": (block(0x21, 0x00, LIKE_A_CHECKSUM), "127.0.0.1"),
    "no protocol": (block(0x21, 0x10, ADDRESSES), "127.0.0.1"),
    "a UNIX socket": (block(0x21, 0x31, "/run/게임".encode().ljust(108, b"\0") * 2), "127.0.0.1"),
    "the most fields": (block(0x21, 0x11, ADDRESSES + b"\xea\0\2id\4\xff\xeb" + bytes(0xFFEB)), "8.8.8.8"),
    "the longest UNKNOWN": (b"PROXY UNKNOWN" + b" ffff%b" % (b":ffff" * 7) * 2 + b" 65535 65535\r\n", "127.0.0.1"),
}


def test_a_header_gives_an_address_only_for_a_relayed_ip_connection_and_is_skipped_whole():
    with ServerProcess(*FLAGS, *TRUSTED, "--proxy-protocol") as server:
        for name, (header, address) in GOOD.items():
            assert address_of(server.open(PacketClient, first=header)) == address, name


BAD = [
    b"hello there\r\n",
    b"PROXY TCP4 x y 1 2\r\n",
    b"PROXY " + b"x" * 200,
    V2 + b"\x21\x11\0\1x",
    V2 + b"\x31\x11\0\0",
    b"PROXY UNKNOWN\n",
    block(0x22, 0x11, ADDRESSES),
    block(0x21, 0x41, ADDRESSES),
    block(0x21, 0x13, ADDRESSES),
]


def test_a_connection_with_no_good_header_is_told_and_closed():
    with ServerProcess(*FLAGS, *TRUSTED, "--proxy-protocol", "--max-sessions", 1) as server:
        for opening in BAD:
            client = server.connect(greeted=False)
            client.socket.sendall(opening)
            assert client.rest() == [
                "! wrong_protocol: with --proxy-protocol, a connection must begin with a PROXY header"
            ]
        good = server.connect(greeted=False)
        good.socket.sendall(version_1("8.8.8.8") + b"/ping\n")
        assert good.file.readline() and good.line() == "* pong"


def test_a_stranger_may_not_send_a_header():
    with ServerProcess(*FLAGS, "--trusted-proxy", "10.0.0.1", "--proxy-protocol") as server:
        assert server.connect(greeted=False).rest()[0].startswith("! wrong_protocol: with --proxy-protocol, only")
        assert server.logs()[-2]["address"] == "127.0.0.1"


def test_only_public_addresses_are_counted_a_whole_subnet_as_one_and_a_close_frees_a_place():
    def is_let_in(address):
        clients.append(server.open(WebClient, X_Forwarded_For=address))
        return "Welcome" in clients[-1].message()

    clients = []
    with ServerProcess(*FLAGS, "--trusted-proxy", "127.0.0.1", "--max-per-address", 1) as server:
        assert all(map(is_let_in, ["127.0.0.2", "10.1.2.3", "::1", "fe80::1%lo", "::ffff:192.168.0.9"] * 2))
        assert list(map(is_let_in, ["2600:1::1", "2600:1::2", "2600:2::1"])) == [True, False, True]
        assert list(map(is_let_in, ["8.8.8.8", "::ffff:8.8.8.8"])) == [True, False]
        clients[-2].ask("/quit", "Bye")
        assert is_let_in("8.8.8.8")


def test_the_limit_per_address_holds_on_the_line_port():
    with ServerProcess(*TRUSTED, "--proxy-protocol", "--max-per-address", 1) as server:
        first, second = server.connect(greeted=False), server.connect(greeted=False)
        first.socket.sendall(version_1("8.8.8.8"))
        assert b"Welcome" in first.file.readline()
        second.socket.sendall(version_1("8.8.8.8"))
        assert second.rest() == ["! server_full: too many sessions come from your address; close one and try again"]
