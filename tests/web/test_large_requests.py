"""A browser sends a host's cookies to each of its ports, whoever set them."""

import socket

import pytest

from tests.framed import WebClient
from tests.support import TIMEOUT, ServerProcess

MIB = 1024 * 1024
ALL_COOKIES = "; ".join(f"c{number:03}={'v' * 4092}" for number in range(180))  # as many as a browser keeps

every_page = pytest.mark.parametrize(
    ("port", "path"), [("web_port", "/"), ("metrics_port", "/metrics"), ("metrics_port", "/rooms.json")]
)


@pytest.fixture(scope="module")
def server():
    with ServerProcess("--web-port", 0, "--metrics-port", 0, "--inspect") as server:
        yield server


def request(path, headers=""):
    return f"GET {path} HTTP/1.1\r\n{headers}Host: localhost\r\n\r\n".encode()


def ask(port, data):
    with socket.create_connection(("127.0.0.1", port), TIMEOUT) as sock, sock.makefile("rb") as file:
        sock.sendall(data)
        head, _, body = file.read().partition(b"\r\n\r\n")
    return int(head.split()[1]), body


@every_page
@pytest.mark.parametrize(
    ("query", "headers"),
    [
        ("", f"Cookie: {ALL_COOKIES}\r\n"),
        ("", "cookie: a=b\r\n" * 180),
        ("", "".join(f"X-Trace-{number}: 1\r\n" for number in range(5000))),
        ("", f"X-Forwarded-For: {'10.0.0.1, ' * 2000}10.0.0.1\r\n"),
        (f"?state={'s' * 20_000}", ""),
    ],
    ids=["all cookies", "a line for each cookie", "many headers", "a long header that is read", "a long URL"],
)
def test_long_lines_and_many_headers_are_served(server, port, path, query, headers):
    assert ask(getattr(server, port), request(path + query, headers))[0] == 200


def test_a_websocket_opens_with_all_cookies_and_its_origin_is_still_checked(server):
    server.open(WebClient, Cookie=ALL_COOKIES).ask("/ping", "pong")
    assert server.open(WebClient, Cookie=ALL_COOKIES, oRiGiN="https://other.example").status == 403


@every_page
def test_a_request_may_have_a_mebibyte_and_is_told_so_past_that(server, port, path):
    def of_size(size):
        return request(path, f"Cookie: {'x' * (size - len(request(path)) - 10)}\r\n")

    port, refusal = getattr(server, port), b"a request may have up to 1048576 bytes; clear this site's cookies\n"
    assert ask(port, of_size(MIB))[0] == 200
    assert [ask(port, of_size(size)) for size in (MIB + 1, MIB + 500_000)] == [(431, refusal)] * 2


@every_page
def test_what_the_server_reads_of_a_request_has_a_lower_limit(server, port, path):
    too_large = [request(f"{path}?{'s' * 33_000}"), request(path, "X-Forwarded-For: ::1\r\n" * 200)]
    assert [ask(getattr(server, port), data)[0] for data in too_large] == [431, 431]


def test_the_metrics_port_takes_bare_line_feeds(server):
    assert ask(server.metrics_port, b"GET /healthz HTTP/1.0\nCookie: a=b\n\n") == (200, b"ok\n")
