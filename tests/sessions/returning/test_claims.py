"""Who may resume: what a credential and an attempt's number add to a token."""

from tests.framed import WebClient
from tests.sessions.returning.stage import FLAGS, value
from tests.support import ServerProcess, wait_until


def seated(node, user=None):
    client = node.open(WebClient)
    if user:
        client.ask(f"/login {user}:secret", "You joined")
    client.ask("/join r1", "You joined")
    return client.get_token()


def test_a_resume_with_a_credential_is_only_for_the_tokens_user(start):
    one, two, three = start("--log-level", "debug")
    ann, guest, other = seated(one, "7"), seated(one), two.open(WebClient)
    for old, count in ((ann, 0), (ann, 99), (guest, 0)):  # a wrong count from its own user would end the session
        assert other.resume(old, count, "as 8:once").startswith("! resume_failed: that token is not this user's")
    assert other.resume(ann, more="as").startswith("! resume_failed: write it")
    assert other.ask("/login 8:once", "Logged in", "! ") == "* Logged in as user8."
    assert three.open(WebClient).resume(ann, more="as 7:wrong").startswith("! login_failed:")
    assert value(guest, "room.events[2:]") == []

    ann.send("do me.send('missed')")
    ann.through("missed")
    back = three.open(WebClient)
    assert (back.resume(ann, 0, "1 as 7:once"), back.message()) == ("* Resumed 1", "missed")

    # This token is on another node than the session that its connection then takes over.
    early = two.open(WebClient).get_token()
    early.ask("/login 7:secret", "You joined")
    assert three.open(WebClient).resume(early, more="as 8:secret").startswith("! resume_failed:")
    assert one.open(WebClient).resume(early, more="as 7:secret") == "* Resumed 1"
    logs = "".join(node.log_text() for node in (one, two, three))
    assert [text for text in (":once", ":secret", ":wrong", ann.token) if text in logs] == []


def test_a_resume_that_comes_after_a_later_attempt_is_refused(start):
    one, two, three = start()
    old, bob, late, live = seated(one), one.connect(room="r1"), two.open(WebClient), three.open(WebClient)
    assert live.resume(old, more=2) == "* Resumed 0"
    for count, attempt in ((0, 1), (99, 1), (0, 2), (0, 0)):
        assert late.resume(old, count, attempt).startswith("! session_in_use:")
    assert value(live, "room.events[2:]") == ["lost", "restored"]

    live.reset()
    wait_until(lambda: value(bob, "room.events[4:]") == ["lost"])
    assert late.resume(live, more=1).startswith("! session_in_use:")
    assert late.resume(live, more=0) == "* Resumed 1"
    assert one.open(WebClient).resume(live) == "* Resumed 1"
    assert two.open(WebClient).resume(live, more=2).startswith("! session_in_use:")
    assert two.open(WebClient).resume(live, more=3) == "* Resumed 1"


def test_credentials_that_fail_in_a_resume_count_as_failed_logins():
    with ServerProcess(*FLAGS) as server:
        ann, guesser = seated(server, "7"), server.open(WebClient)
        answers = [guesser.resume(ann, more=f"as {guess}") for guess in ("boom:x", "7:a", "7:b", "7:c", "7:d")]
        assert [answer.split(":")[0] for answer in answers] == ["! unavailable", *["! login_failed"] * 4]
        assert (guesser.rest(), value(ann, "room.events[1:]")) == ([], [])


def test_a_server_without_logins_refuses_a_resume_with_a_credential():
    with ServerProcess("--web-port", 0) as server:
        answer = server.open(WebClient).resume(server.open(WebClient).get_token(), more="as 7:secret")
        assert answer.startswith("! resume_failed: this server has no logins")
