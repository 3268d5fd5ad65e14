import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from redis import BlockingConnectionPool, Redis, RedisCluster

from read_through import RefusedError, read_through


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


@contextmanager
def running(folder, port, *config, protocol=2):
    log = folder / f"{port}.log"
    log.touch()
    command = [os.environ.get("REDIS_SERVER") or "redis-server", "--port", str(port)]
    command += ["--bind", "127.0.0.1", "--save", "", "--logfile", log, *config]
    command += ["--loadmodule", os.path.abspath(os.environ["GUARD_MODULE"])]
    with subprocess.Popen(command, cwd=folder) as server:
        try:
            eventually(lambda: server.poll() is not None or "Ready to accept" in log.read_text())
            assert server.poll() is None, log.read_text()
            with Redis("127.0.0.1", port, protocol=protocol) as client:
                yield client
        finally:
            server.kill()


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def redis(request, tmp_path):
    with running(tmp_path, *free_ports(1), protocol=request.param) as client:
        yield client


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        nodes = []
        for slots in [(0, 8191), (8192, 16383)]:
            port, bus = free_ports(2)
            config = f"--cluster-enabled yes --cluster-port {bus} --cluster-config-file {port}.conf"
            node = stack.enter_context(running(tmp_path, port, *config.split()))
            node.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            for other in nodes:
                other.execute_command("CLUSTER", "MEET", "127.0.0.1", port, bus)
            nodes.append(node)
        eventually(lambda: all(it.cluster("info")["cluster_state"] == "ok" for it in nodes))
        yield stack.enter_context(RedisCluster("127.0.0.1", port)), nodes


def never():
    pytest.fail("the database was queried")


def broken():
    raise OSError("database down")


@pytest.mark.parametrize("row", [b"paid", b"", b"\x00\xff", None])
def test_a_row_or_its_absence_is_loaded_once(redis, row):
    assert read_through(redis, "order:1", lambda: row) == row
    assert read_through(redis, "order:1", never) == row


def test_the_filter_turns_unknown_ids_away(redis):
    token = redis.execute_command("GUARD.BFRESERVE", "orders", 0.0001, 100)
    redis.execute_command("GUARD.BFLOAD", "orders", token, "1")
    redis.execute_command("GUARD.BFCOMMIT", "orders", token)
    assert read_through(redis, "order:9", never, ("orders", "9")) is None
    assert read_through(redis, "order:1", lambda: b"paid", ("orders", "1")) == b"paid"


def test_twenty_callers_on_a_pool_of_two_share_one_load(redis):
    port = redis.get_connection_kwargs()["port"]
    pool = BlockingConnectionPool(host="127.0.0.1", port=port, max_connections=2)
    loads = []

    def load():
        loads.append(1)
        eventually(lambda: json.loads(redis.execute_command("GUARD.STATS"))["total"]["reads"] > 2)
        return b"paid"

    with Redis.from_pool(pool) as shared, ThreadPoolExecutor(20) as threads:
        rows = list(threads.map(lambda _: read_through(shared, "order:1", load), range(20)))
    assert (rows, loads) == ([b"paid"] * 20, [1])


def test_a_failed_load_is_not_a_missing_row(redis):
    with pytest.raises(OSError, match="database down"):
        read_through(redis, "order:1", broken)
    with pytest.raises(RefusedError, match="FAILED"):
        read_through(redis, "order:1", broken)


def test_a_stale_value_is_refreshed_or_else_served(redis):
    for key in ("order:1", "order:2"):
        redis.execute_command("GUARD.SETJITTER", key, "old")
        redis.execute_command("GUARD.INVALIDATE", key, "SOFT", "1m")
    assert read_through(redis, "order:1", lambda: b"new") == b"new"
    assert read_through(redis, "order:2", broken) == b"old"


def test_a_load_overtaken_by_a_change_is_not_cached(redis):
    def overtaken():
        redis.execute_command("GUARD.INVALIDATE", "order:1")
        return b"old"

    read_through(redis, "order:1", overtaken)
    assert read_through(redis, "order:1", lambda: b"new") == b"new"


def test_a_load_that_outlasts_its_lease_serves_every_caller(redis):
    loads = []

    def renewals():
        stats = {name.lower(): it for name, it in redis.info("commandstats").items()}
        return stats.get("cmdstat_guard.renew", {"calls": 0})["calls"]

    def load():
        loads.append(1)
        # Four renewals take four seconds, and the lease is three.
        eventually(lambda: renewals() >= 4)
        return b"paid"

    with ThreadPoolExecutor(10) as threads:
        rows = list(threads.map(lambda _: read_through(redis, "order:1", load), range(10)))
    assert (rows, loads) == ([b"paid"] * 10, [1])


def test_a_refresh_is_renewed_for_the_length_of_the_policys_lease(redis):
    redis.config_set("guard.policies", '{"order:": {"lease": "900ms"}}')
    redis.config_set("slowlog-log-slower-than", 0)
    redis.execute_command("GUARD.SETJITTER", "order:1", "old")
    redis.execute_command("GUARD.INVALIDATE", "order:1", "SOFT", "1h")
    renewals = []

    def load():
        def was_renewed():
            commands = [entry["command"] for entry in redis.slowlog_get(128)]
            renewals.extend(it for it in commands if it.startswith(b"GUARD.RENEW"))
            return renewals

        eventually(was_renewed)
        return b"new"

    assert read_through(redis, "order:1", load) == b"new"
    assert renewals[0].endswith(b" 900ms")


def test_a_dict_is_served_as_json(redis):
    for load in (lambda: {"total": 25}, never):
        assert json.loads(read_through(redis, "order:1", load)) == {"total": 25}


def test_a_row_that_cannot_be_stored_gives_its_lease_back(redis):
    with pytest.raises(TypeError, match="JSON"):
        read_through(redis, "order:1", object)
    assert redis.execute_command("GUARD.GET", "order:1")[0] != b"BUSY"


@pytest.mark.parametrize("row", [b"paid", b"\x00\xff", None])
def test_a_connection_that_decodes_responses_works(redis, row):
    settings = redis.get_connection_kwargs()
    port, protocol = settings["port"], settings["protocol"]
    with Redis("127.0.0.1", port, protocol=protocol, decode_responses=True) as decoding:
        assert read_through(decoding, "order:1", lambda: row) == row
        assert read_through(decoding, "order:1", never) == row


def test_a_failed_fill_costs_the_caching_and_not_the_row(redis):
    redis.execute_command("ACL", "SETUSER", "default", "-guard.setjitter")
    assert read_through(redis, "order:1", lambda: "paid") == b"paid"
    assert redis.execute_command("GUARD.GET", "order:1")[0] == b"MISS"


@pytest.mark.parametrize("prefix", ["order:", "{orders}:"], ids=["other slots", "one slot"])
def test_a_cluster_is_gated_and_a_hit_is_one_command(cluster, prefix):
    client, nodes = cluster
    token = client.execute_command("GUARD.BFRESERVE", "orders", 1e-9, 100)
    client.execute_command("GUARD.BFLOAD", "orders", token, 1, 2, 3, 4)
    client.execute_command("GUARD.BFCOMMIT", "orders", token)

    def read(ids, load):
        return {read_through(client, f"{prefix}{id}", load, ("orders", id)) for id in ids}

    assert read("1234", lambda: "paid") == {b"paid"}
    assert read("56789", never) == {None}
    for node in nodes:
        node.config_resetstat()
    assert read("1234", never) == {b"paid"}
    stats = [item for node in nodes for item in node.info("commandstats").items()]
    assert sum(it["calls"] for name, it in stats if "resetstat" not in name) == 4
