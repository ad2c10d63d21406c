"""An engine that won't serve is refused at the start, in one line."""

import re

import pytest

from jobserver import Server
from tests.internals import redis_commands_source
from tests.support import ROOT, free_port, run, serving

MANUALS_ACL = re.findall(r"^ACL SETUSER .*", (ROOT / "docs" / "cluster.md").read_text(), re.MULTILINE)
NEEDED = set(re.findall(r"""(?:redis\.call\('|return \(")([A-Z]+)""", redis_commands_source()))


def user_url(cluster, *rules, database=0):
    """That of the manual's user, with these changes."""
    for line in ("ACL SETUSER game reset", *MANUALS_ACL, " ".join(["ACL SETUSER game", *rules])):
        cluster.redis.execute_command(*line.split())
    return f"redis://game:PASSWORD@127.0.0.1:{cluster.port}/{database}"


async def complaint(url):
    try:
        async with Server(port=None, cluster=url):
            pass
    except ConnectionError as error:
        return f"{error}"
    return None


async def test_each_command_that_an_acl_denies_is_named_and_nothing_is_left_behind(cluster):
    assert {"SCAN", "TIME", "ZREVRANGE"} < NEEDED
    for command in map(str.lower, NEEDED):
        assert (await complaint(user_url(cluster, f"-{command}"))).endswith(f"give this user +{command}")
    for keys in ("~other:*", "%R~jobserver:*", "~jobserver:inbox:*"):
        assert (await complaint(user_url(cluster, "resetkeys", keys))).endswith("give this user ~jobserver:*")
    assert "'select'" in await complaint(user_url(cluster, "-select", database=1))
    assert cluster.redis.keys() == []


def test_a_node_whose_user_lacks_commands_exits_with_one_line(cluster):
    result = run("serve", "--port", 0, "--log-level", "warning", "--cluster", user_url(cluster, "-scan", "-time"))
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert result.stderr.endswith("its ACL denies what nodes need; give this user +scan +time\n")


async def test_the_manuals_user_can_run_a_cluster(cluster):
    url = user_url(cluster, database=1)
    async with serving(cluster=url) as one, serving(cluster=url) as two:
        ann, bob = await one.connect("ann", "r1"), await two.connect("bob", "r1")
        bob.send("hello")
        assert await ann.chat(1) == ["<bob> hello"]


@pytest.mark.parametrize("rules", [(), ("-info", "+config")], ids=["info", "config"])
async def test_an_engine_that_may_evict_keys_is_refused(cluster, rules):
    url = user_url(cluster, *rules)
    for limit, policy in [("1gb", "allkeys-lru"), ("1gb", "volatile-ttl")]:
        cluster.redis.config_set("maxmemory", limit)
        cluster.redis.config_set("maxmemory-policy", policy)
        assert f"its maxmemory-policy is {policy}" in await complaint(url)
    for limit, policy in [("1gb", "noeviction"), (0, "allkeys-lru")]:
        cluster.redis.config_set("maxmemory", limit)
        cluster.redis.config_set("maxmemory-policy", policy)
        assert await complaint(url) is None


async def test_an_engine_that_hides_its_policy_is_used_with_a_warning(cluster, logs):
    assert await complaint(user_url(cluster, "-info")) is None
    (warning,) = [entry for entry in logs if entry["log_level"] != "info"]
    assert (warning["log_level"], "maxmemory-policy" in warning["event"]) == ("warning", True)


async def test_valkey_urls_are_taken_like_redis_urls(cluster, tls):
    assert await complaint(cluster.url.replace("redis", "valkey")) is None
    certificate, port = tls[0]["tls_cert"], free_port()
    for name, value in {"cert-file": certificate, "key-file": certificate, "auth-clients": "no", "port": port}.items():
        cluster.redis.config_set(f"tls-{name}", f"{value}")
    assert await complaint(f"valkeys://:hunter2@127.0.0.1:{port}?ssl_cert_reqs=none") is None
