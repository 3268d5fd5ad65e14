"""The settings that an application's client may have, and servers that misbehave."""

import gc
import logging
import os
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
import redis.asyncio
from servers import HOST, PATIENCE, Server, Servers, eventually
from support import in_a_loop, never

import redis_guard.asyncio
from redis_guard import (
    BYTES,
    ConfigError,
    Guard,
    ModuleMissingError,
    RejectedError,
    Row,
    UnavailableError,
)

SETTINGS = [
    {"decode_responses": True, "protocol": 2},
    {"decode_responses": True, "protocol": 3, "encoding": "latin-1"},
    {"max_connections": 1, "health_check_interval": 1, "client_name": "shop"},
]


@pytest.mark.parametrize("topology", ["single", "sentinel", "cluster"])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@in_a_loop
async def test_both_clients_share_keys_whatever_the_settings(shared_servers, topology, settings):
    servers = shared_servers(topology)
    options = {"filter": "orders", "shards": 4}
    with Guard(servers.connect(**settings), timeout=PATIENCE) as guard:
        orders = guard.cache("order:", BYTES, **options)
        orders.rebuild_filter(lambda: ["é€"], capacity=1000, error_rate=1e-9)
        orders.get("é€", lambda _: Row(b"\xff", tags=["all"]))
        connection = servers.connect(redis.asyncio, **settings)
        async with redis_guard.asyncio.Guard(connection, timeout=PATIENCE) as other:
            theirs = other.cache("order:", BYTES, **options)
            assert await theirs.get_many(["é€", 9], never) == {"é€": b"\xff"}
            await other.invalidate_tag("all")
        assert orders.get("é€", lambda _: b"new") == b"new"


def test_tls_credentials_the_database_and_a_unix_socket_are_taken_over(tmp_path):
    key, certificate = str(tmp_path / "key"), str(tmp_path / "certificate")
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={HOST}"
    names = ["-addext", f"subjectAltName=IP:{HOST}", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *request.split(), *names], check=True, capture_output=True)
    tls = [f"tls-cert-file {certificate}", f"tls-key-file {key}", "tls-auth-clients no"]
    user = "user app on >secret ~order:* +@connection +guard.get +guard.setjitter"
    with Servers("single", "tls-port $second_port", *tls, user, "unixsocket s") as servers:
        (server,) = servers.primaries
        login = {"username": "app", "password": "secret", "db": 3}
        secure = {"port": server.second_port, "ssl": True, "ssl_ca_certs": certificate}
        with Guard(servers.connect(**login, **secure), timeout=PATIENCE) as guard:
            assert guard.cache("order:").get(1, lambda _: "row") == "row"
            with pytest.raises(RejectedError) as refusal:
                guard.cache("other:").get(1, never)
            assert refusal.value.code == "NOPERM"
        assert "keys=1" in server.info()["db3"]
        local = redis.Redis(unix_socket_path=str(server.directory / "s"), **login)
        with Guard(local, timeout=PATIENCE) as guard:
            assert guard.cache("order:").get(1, never) == "row"
        with pytest.raises(RejectedError, match="password"):
            Guard(
                servers.connect(username="app", password="no"),
                timeout=PATIENCE,
                start_in_outage=True,
            )


@pytest.mark.parametrize("topology", ["sentinel", "cluster"])
@in_a_loop
async def test_passwords_reach_every_node(topology):
    with Servers(topology, "user app on >secret ~* +@all") as servers:
        for server in servers.primaries + servers.sentinels:
            assert server.call("ACL", "SETUSER", "default", ">other") == "OK"
        login = {"username": "app", "password": "secret", "sentinel_password": "other"}
        with Guard(servers.connect(**login), timeout=PATIENCE) as guard:
            orders = guard.cache("order:")
            orders.get(1, lambda _: Row("old", tags=["all"]))
            connection = servers.connect(redis.asyncio, **login)
            async with redis_guard.asyncio.Guard(connection, timeout=PATIENCE) as other:
                assert await other.cache("order:").get(1, never) == "old"
                await other.invalidate_tag("all")
            assert orders.get(1, lambda _: "new") == "new"


def test_a_wait_outlasts_a_short_socket_timeout(server):
    token = server.call("GUARD.GET", "order:1", "LEASE", "1h").split()[2]
    with Guard(server.connect(socket_timeout=0.001), timeout=PATIENCE) as guard:
        orders = guard.cache("order:", max_wait=PATIENCE)
        with ThreadPoolExecutor(1) as thread:
            read = thread.submit(orders.get, 1, never)
            eventually(lambda: re.search(r"idle=[1-9]\d* flags=b ", server.call("CLIENT", "LIST")))
            server.call("GUARD.SETJITTER", "order:1", "25", "TOKEN", token)
        assert read.result() == 25


def test_a_silent_server_is_an_outage_that_is_logged_once(caplog):
    caplog.set_level(logging.INFO, "redis_guard")
    with Servers("single") as servers:
        pid = servers.primaries[0].process.pid
        os.kill(pid, signal.SIGSTOP)
        with Guard(servers.connect(socket_timeout=0.3), start_in_outage=True) as guard:
            orders = guard.cache("order:")
            assert orders.get(1, lambda _: "row") == "row"
            with pytest.raises(redis.ConnectionError):
                orders.invalidate(1)
            assert guard.is_in_outage
            assert caplog.text.count("outage of Redis has begun") == 1
            os.kill(pid, signal.SIGCONT)
            eventually(lambda: guard.pending_writes == 0 and "has ended" in caplog.text)


def test_connections_that_the_server_closed_while_idle_fail_no_call(guard, server):
    orders = guard.cache("order:")
    orders.get(1, lambda _: "row")
    server.call("CLIENT", "KILL", "TYPE", "normal")
    assert orders.get(1, never) == "row"


def test_nor_does_one_that_was_long_idle_fail_a_throttle(server, monkeypatch):
    monkeypatch.setattr("redis_guard._connection.node._LONG_IDLE", 0)
    monkeypatch.setattr("redis_guard._connection.link._HEARTBEAT", 3600)
    with Guard(server.connect(), timeout=PATIENCE) as guard:
        server.call("CLIENT", "KILL", "TYPE", "normal")
        assert guard.throttle("rate:a", 5, 3600).remaining == 4


def test_a_server_without_the_module_is_named_as_the_cause():
    with (
        Servers("single", module="") as servers,
        Guard(servers.connect(), timeout=PATIENCE) as guard,
    ):
        with pytest.raises(ModuleMissingError, match="libredis_guard.so"):
            guard.cache("order:").get(1, never)


def test_a_wrong_kind_of_client_is_named_as_the_cause(shared_servers):
    with Guard(redis.Redis(HOST, shared_servers("cluster").port), timeout=PATIENCE) as guard:
        with pytest.raises(RejectedError, match="connect with RedisCluster"):
            guard.cache("order:").get_many(range(20), never)
    with pytest.raises(ConfigError, match="master_for"):
        Guard(redis.Sentinel([]).slave_for("main"))


def test_writes_leave_a_demoted_primary_that_is_still_alive():
    with Servers("sentinel") as servers, Guard(servers.connect(), timeout=PATIENCE) as guard:
        orders = guard.cache("order:")
        orders.get(1, lambda _: "old")
        servers.failover()
        servers.call("SET", "order:1", '"promoted"')
        eventually(lambda: orders.get(1, lambda _: "loaded") == "promoted")
        orders.invalidate(1)
        assert servers.call("EXISTS", "order:1") == "0"


def test_reads_writes_and_tags_follow_a_slot_to_a_new_primary():
    with Servers("cluster") as servers, Guard(servers.connect(), timeout=PATIENCE) as guard:
        orders = guard.cache("{s}order:", filter="{s}orders")
        orders.rebuild_filter(lambda: [1, 2], capacity=100, error_rate=1e-9)
        assert orders.get(1, lambda _: "one") == "one"
        slot = int(servers.call("CLUSTER", "KEYSLOT", "s"))
        source = servers.primaries[slot // 8192]
        servers.primaries.append(new := Server("cluster-enabled yes", "cluster-port $second_port"))
        for old in servers.primaries[:2]:
            old.call("CLUSTER", "MEET", HOST, new.port, new.second_port)
        new_id = new.call("CLUSTER", "MYID")
        eventually(lambda: all(new_id in it for it in servers.each("CLUSTER", "NODES")))
        eventually(lambda: "cluster_state:ok" in new.call("CLUSTER", "INFO"))
        guard.invalidate_tag("all")
        assert "cmdstat_guard.invalidatetag" in new.info()

        def move(key):
            assert source.call("MIGRATE", HOST, new.port, key, 0, 60_000) == "OK"

        new.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source.call("CLUSTER", "MYID"))
        source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", new_id)
        move("{s}order:1")
        assert orders.get_many([1, 2, 3], lambda ids: dict.fromkeys(ids, "new")) == {
            1: "one",
            2: "new",
        }
        orders.created(3)
        move("{s}orders")
        for node in reversed(servers.primaries):
            node.call("CLUSTER", "SETSLOT", slot, "NODE", new_id)
        assert (orders.get(2, never), orders.get(3, lambda _: "three")) == ("new", "three")


def test_one_dead_primary_costs_only_its_own_keys():
    config = "cluster-require-full-coverage no", "cluster-node-timeout 600000"
    with (
        Servers("cluster", *config) as servers,
        Guard(servers.connect(), timeout=PATIENCE) as guard,
    ):
        orders = guard.cache("order:")

        def statuses():
            outcomes = orders.read_many(range(20), lambda ids: dict.fromkeys(ids, 1))
            return {outcome.status for outcome in outcomes.values()}

        assert statuses() == {"LOADED"}
        servers.primaries[0].kill()
        assert statuses() == {"HIT", "LOADED"}
        with pytest.raises(UnavailableError):
            guard.invalidate_tag("all")
        assert (guard.is_in_outage, guard.pending_writes) == (False, 1)


@pytest.mark.parametrize("end", ["close", "drop"])
def test_a_guard_leaves_no_thread_and_no_connection(server, end):
    before = set(threading.enumerate())
    guard = Guard(server.connect(client_name="leaving"), timeout=PATIENCE)
    guard.cache("order:").get(1, lambda _: "row")
    assert "name=leaving" in server.call("CLIENT", "LIST")
    if end == "close":
        guard.close()
    else:
        del guard
        gc.collect()
    eventually(lambda: set(threading.enumerate()) <= before)
    eventually(lambda: "name=leaving" not in server.call("CLIENT", "LIST"))


def test_closing_tries_the_kept_writes_once_more(server):
    with Guard(server.connect(), timeout=PATIENCE) as guard:
        server.call("SET", "order:1", "1")
        server.call("CONFIG", "SET", "min-replicas-to-write", 9)
        with pytest.raises(UnavailableError):
            guard.cache("order:").invalidate(1)
        server.call("CONFIG", "SET", "min-replicas-to-write", 0)
    assert server.call("EXISTS", "order:1") == "0"


def test_a_credential_provider_that_fails_is_an_outage_that_ends(server):
    class Vault(redis.CredentialProvider):
        is_up = False

        def get_credentials(self):
            if not self.is_up:
                raise RuntimeError("sealed")
            return "default", "any"

    with Guard(server.connect(credential_provider=Vault()), start_in_outage=True) as guard:
        with pytest.raises(UnavailableError, match="sealed"):
            guard.cache("order:").invalidate(1)
        Vault.is_up = True
        eventually(lambda: guard.pending_writes == 0)


def test_an_argument_that_cannot_be_sent_is_a_mistake_and_no_outage(guard):
    with pytest.raises(ConfigError, match="must be str, bytes or int"):
        guard.cache("order:").get(1, never, caller=object())
