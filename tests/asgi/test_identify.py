"""Logins by `identify`, on the web port and under an ASGI host."""

import asyncio
from itertools import count

import pytest

from jobserver import CallError, User
from jobserver.client import Client
from tests.asgi.hosts import SITE, Site
from tests.framed import WebClient
from tests.support import serving, until
from tests.views.json_client import JsonClient

everywhere = pytest.mark.parametrize("host", ["web port", "uvicorn", "hypercorn"], scope="module")
_numbers = count()


@pytest.fixture(scope="module")
def site(host, tmp_path_factory):
    with Site(host, tmp_path_factory.mktemp("site"), web_origin="https://friend.example null") as site:
        yield site


@pytest.fixture
def ann():
    """A user who has no session yet."""
    return f"ann{next(_numbers)}"


def me(client):
    return client.next("me")["user_id"]


@everywhere
def test_a_user_needs_no_credential_and_is_never_a_guest_first(site, ann):
    assert site.open(ann).through("joined") == [f"* Logged in as {ann}.", "* You joined lobby."]
    assert me(site.open_json(path=f"{site.path}?a=&user=%ED%95%98%EB%8A%98")) == "id-하늘"


@everywhere
def test_identify_gets_the_cookies_whatever_else_the_site_has_set(site, ann):
    cookie = f'consent={{"a": true, "b": [1]}}; nameless; user=old; q="a\\073b"; user={ann}'
    data = site.open_json(room="r", Cookie=cookie, user_agent="test").do("me.data")
    assert (data["agent"], data["cookies"]) == ("test", {"consent": '{"a": true, "b": [1]}', "q": "a;b", "user": ann})


@everywhere
def test_a_guest_is_let_in_and_cannot_take_a_name(site):
    guest = site.open()
    assert guest.ask("/name ann", "! ").startswith("! name_fixed")
    guest.send("/help")
    assert not [line for line in guest.through("/quit") if "/name" in line or "/login" in line]
    about = site.open_json().ask("describe")["value"]
    assert (about["login"], about["rename"]) == (False, False)


@everywhere
def test_a_second_connection_takes_over_when_it_speaks_and_not_before(site, ann):
    first = site.open(ann)
    first.ask("/join t", "You joined t")
    silent, quitter, second = site.open(ann), site.open(ann), site.open(ann)
    quitter.ask("/quit", "Bye")
    first.ask("still here", "still here")
    second.send("one", "two")
    assert second.through("two")[-2:] == [f"<{ann}> one", f"<{ann}> two"]
    assert first.rest()[-1].startswith("! replaced")
    silent.close()
    assert second.ask("/whoami", "You are").startswith(f"* You are {ann}#")


@everywhere
def test_a_token_resumes_only_for_its_own_user(site, ann):
    first, guest = site.open_json(ann, "r").get_token(), site.open_json().get_token()
    other = site.open_json(f"{ann}b").get_token()
    for token_of, user in [(first, None), (first, "eve"), (first, f"{ann}b"), (guest, ann)]:
        assert site.open_json(user).resume(token_of)["code"] == "resume_failed"
    assert site.open_json(f"{ann}b").resume(other)["type"] == "resumed"
    again = site.open_json(ann)
    assert (again.resume(first)["type"], again.do("me.user_id")) == ("resumed", f"id-{ann}")


@everywhere
def test_a_session_that_was_taken_over_still_needs_its_user(site, ann):
    site.open_json(ann).get_token()
    second = site.open_json(ann).get_token()
    assert site.open_json().resume(second)["code"] == "resume_failed"


@everywhere
@pytest.mark.parametrize(
    "origin", ["https://evil.example", "http://127.0.0.1:1", "https://friend.example.evil.example", ""]
)
def test_a_foreign_page_gets_nothing_with_a_users_cookie(site, ann, origin):
    assert site.open(ann, Origin=origin).status == 403


@everywhere
def test_only_the_sites_own_pages_and_those_that_are_named_are_identified(site, ann):
    own = {"Origin": site.url, "Host": site.url.removeprefix("http://")}
    assert me(site.open_json(ann, **own)) == f"id-{ann}"
    assert me(site.open_json(f"{ann}b", Origin="https://friend.example")) == f"id-{ann}b"
    assert me(site.open_json(ann, Origin="null")) is None


@pytest.mark.parametrize("host", ["uvicorn"], scope="module")
def test_an_app_on_a_domain_is_its_own_origin(site, ann):
    def status(origin, host, **more):
        return site.open(ann, Origin=origin, Host=host, **more).status

    assert status("https://game.example", "game.example") == status("https://game.example", "Game.example:443") == 101
    assert status("https://blog.game.example", "game.example") == 403
    assert status("http://game.example", "game.example", X_Forwarded_Proto="https") == 403


@everywhere
def test_if_identify_fails_nobody_goes_on_as_a_guest(site):
    client = site.open("broken")
    assert (client.rest()[0][:13], client.close_reason) == ("! unavailable", "unavailable")
    assert "identify failed" in site.log_text() and "KeyError" in site.log_text()


async def test_a_required_login_closes_whom_identify_refuses_or_may_not_see(tmp_path):
    with Site("uvicorn", tmp_path, require_login=1, web_origin="*") as site:
        for client in (site.open(), site.open("ann", Origin="https://evil.example")):
            assert (client.rest()[0][:16], client.close_reason) == ("! login_required", "login_required")
        with pytest.raises(CallError, match="login_required"):
            await Client(f"{site.url}/play/").__aenter__()
        async with Client(f"{site.url}/play/", headers={"Cookie": "user=ann"}) as ann:
            assert (ann.me.user_id, ann.room) == ("id-ann", "lobby")


def test_credentials_still_work_beside_identify(tmp_path):
    with Site("web port", tmp_path, require_login=1, authenticate=f"{SITE}:authenticate") as site:
        assert site.open().ask("/login bob", "Logged in", "! ") == "* Logged in as bob."
        ann = site.open_json("ann")
        assert ann.ask("login", credential="ann")["type"] == "result"
        assert ann.ask("login", credential="eve")["code"] == "login_failed"


def test_a_user_gets_back_into_a_full_server(tmp_path):
    with Site("uvicorn", tmp_path, max_sessions=1) as site:
        first = site.open_json("ann", "r").get_token()
        assert site.open("bob").rest()[-1].startswith("! server_full")
        assert site.open_json("ann").resume(first)["type"] == "resumed"
        assert site.open_json("ann").do("me.name") == "ann"


def test_cookies_past_the_limit_are_refused_with_the_cause(tmp_path):
    with Site("web port", tmp_path) as site:
        assert me(site.open_json(Cookie=f"a={'x' * 30_000}; user=ann")) == "id-ann"
        assert site.open(Cookie=f"a={'x' * 40_000}; user=bob").status == 431


def test_a_user_resumes_and_logs_in_on_any_node(cluster, tmp_path):
    with Site("uvicorn", tmp_path, cluster=cluster.url) as one, Site("hypercorn", tmp_path, cluster=cluster.url) as two:
        first = one.open_json("ann", "r").get_token()
        assert two.open_json().resume(first)["code"] == "resume_failed"
        assert two.open_json("ann").resume(first)["type"] == "resumed"
        third = two.open_json("ann").get_token()
        assert third.do("[room.name, me.user_id]") == ["r", "id-ann"]
        assert one.open_json().resume(third)["code"] == "resume_failed"
        assert one.open_json("ann").resume(third)["type"] == "resumed"


@pytest.mark.parametrize("by", ["identify", "authenticate"])
async def test_a_page_that_has_gone_during_a_slow_check_displaces_nobody(by):
    checks, go_on = [], asyncio.Event()

    async def check(_):
        checks.append(asyncio.current_task())
        if len(checks) == 1:
            await go_on.wait()
        return User("1", "ann")

    async with serving(web_port=0, metrics_port=0, **{by: check}) as net:
        gone = JsonClient(await asyncio.to_thread(WebClient, net.server.web_port))
        if by == "authenticate":
            gone.send(type="login", id=0, credential="ann")
        gone.send(type="token")
        await until(lambda: checks)
        gone.framed.reset()
        await net.until_metric('jobserver_disconnects_total{reason="dropped"}', bool)
        async with Client(f"ws://127.0.0.1:{net.server.web_port}", "ann" if by == "authenticate" else None) as live:
            go_on.set()
            await checks[0]
            await live.join("r1")
            assert live.me.name == "ann"


@everywhere
def test_a_tab_that_has_become_someone_else_behind_its_back_displaces_nobody(site, ann):
    guest, live = site.open_json().get_token(), site.open_json(ann, "r")
    again = site.open_json(ann)
    assert again.ask("resume", token=guest.framed.token, received=0, was="")["code"] == "resume_failed"
    again.send(type="token")
    assert (again.next("closed", "token"), live.do("me.name")) == ({"type": "closed", "reason": "replaced"}, ann)
