"""A keyword that `Server` isn't given comes from its variable."""

from itertools import product

import pytest

from jobserver import SavedRoom, Server
from tests.support import ServerProcess, serving


@pytest.mark.parametrize(("value", "port"), [("tcp://10.96.0.7:1234", 7777), ("1234", 1234)])
def test_a_port_is_a_number_and_not_what_kubernetes_sets(value, port, monkeypatch):
    monkeypatch.setenv("JOBSERVER_PORT", value)
    assert Server().port == port


async def test_a_number_may_have_spaces_around_it(monkeypatch):
    monkeypatch.setenv("JOBSERVER_FLUSH_INTERVAL", " 0.05 ")
    async with Server(port=None) as server:
        assert server.rooms["lobby"].flush_interval == 0.05


@pytest.mark.parametrize(
    ("value", "is_on"),
    [*product(["0", "false", "no", "off", ""], [False]), *product(["1", "true", "YES", "y"], [True])],
)
async def test_the_ways_to_write_a_switch(value, is_on, monkeypatch):
    monkeypatch.setenv("JOBSERVER_NO_NEGOTIATE", value)
    async with serving() as net:
        assert (await (await net.open()).raw_line()).startswith(b"* Welcome") == is_on


def test_a_choice_may_be_in_capitals_and_a_list_has_spaces_between_its_items(monkeypatch):
    monkeypatch.setenv("JOBSERVER_LOG_LEVEL", "ERROR")
    monkeypatch.setenv("JOBSERVER_TRUSTED_PROXY", "10.0.0.0/8 127.0.0.1")
    with ServerProcess("--proxy-protocol") as server:
        ann = server.connect(greeted=False)
        ann.socket.sendall(b"PROXY UNKNOWN\r\n")
        assert (b"Welcome" in ann.file.readline(), server.logs()) == (True, [])


def test_a_keyword_wins_even_if_it_is_none(monkeypatch):
    monkeypatch.setenv("JOBSERVER_PORT", "1234")
    monkeypatch.setenv("JOBSERVER_WEB_PORT", "no number")
    assert [Server(web_port=None, **given).port for given in ({}, {"port": 5}, {"port": None})] == [1234, 5, None]
    with pytest.raises(ValueError, match=r"web_port must be a whole number.*JOBSERVER_WEB_PORT"):
        Server()


class Bank(SavedRoom):
    def look(self):
        pass


async def test_an_embedded_server_opens_the_store_in_its_variable_and_logs_which(store, logs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JOBSERVER_STORE", store.url)
    async with Server({"bank": Bank}, port=None) as server:
        await server.call_room("bank:1", "look")
    assert store.sql("SELECT room FROM jobserver_saves") == [("bank:1",)]
    assert not (tmp_path / "jobserver.db").exists()
    (opened,) = [entry["store"] for entry in logs if entry["event"] == "store opened"]
    assert store.url.rpartition("/")[2] in opened and "hunter2" not in opened
