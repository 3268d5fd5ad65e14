import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import BlockingConnectionPool, Redis

from read_through import RefusedError, read_through


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def redis(request, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = tmp_path / "log"
    log.touch()
    command = [os.environ.get("REDIS_SERVER") or "redis-server", "--port", str(port)]
    command += ["--bind", "127.0.0.1", "--save", "", "--logfile", log]
    command += ["--loadmodule", os.path.abspath(os.environ["GUARD_MODULE"])]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            eventually(lambda: server.poll() is not None or "Ready to accept" in log.read_text())
            assert server.poll() is None, log.read_text()
            with Redis("127.0.0.1", port, protocol=request.param) as client:
                yield client
        finally:
            server.kill()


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
