"""The buffer that collects an HTTP request."""

import tracemalloc

from jobserver.server.web._http import RequestHead
from tests.framed import upgrade_request
from tests.web.test_large_requests import ALL_COOKIES


def test_the_same_headers_are_kept_however_the_request_is_split():
    kept = b"GET /a:b HTTP/1.1\r\nHost: h\r\nbad line\r\norigin: o\r\n\r\n"
    whole = kept.replace(b"Host", b"Cookie: Host: x\r\nHost-Name:\r\nHost").replace(b"\r\n\r\n", b"\r\nA: b\r\n\r\n")
    for size in range(1, len(whole) + 1):
        head, data = RequestHead(), whole + b"\nRest: of it\r\n\r\n"
        while not head.feed(data[:size]):
            data = data[size:]
        assert (head.kept, head.rest + data[size:], head.size) == (kept, b"\nRest: of it\r\n\r\n", len(whole))


def test_cookies_take_no_memory_while_a_request_comes_in():
    head, data = RequestHead(), upgrade_request(Cookie=ALL_COOKIES)
    tracemalloc.start()
    try:
        answers = [head.feed(data[at : at + 4096]) for at in range(0, len(data), 4096)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert answers[-2:] == [False, True]
    assert peak < 32 * 1024
