"""Runs the service under uvicorn, twice, against one database, one follower and one Redis."""

import os
import socket
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import httpx
import psycopg
from servers import PATIENCE, ROOT, Servers, eventually

HERE = Path(__file__).parent


def run(stack, command, **options):
    process = subprocess.Popen(command, cwd=HERE, **options)
    stack.callback(process.wait)
    stack.callback(process.terminate)


def start_database(stack):
    """Returns its URL, and a connection."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, password = probe.getsockname()[1], uuid.uuid4().hex
    script = ROOT / "scripts/throwaway-postgres.sh"
    run(stack, [script, str(port)], env=os.environ | {"PGPASSWORD": password})
    url = f"postgres://shop:{password}@127.0.0.1:{port}/postgres"

    def connect():
        with suppress(psycopg.OperationalError):
            return psycopg.connect(url, autocommit=True)

    database = stack.enter_context(eventually(connect))
    database.execute((HERE / "schema.sql").read_text())
    return url, database


def start_follower(stack, file, database_url, redis):
    settings = (HERE / "follow.toml").read_text()
    file.write_text(settings.replace("postgres://shop@postgres:5432/postgres", database_url))
    follow = [os.environ["GUARD_CLI"], "follow", file, "--url", redis.url]
    subprocess.run([*follow, "--setup"], check=True)
    run(stack, follow)
    eventually(lambda: redis.call("GUARD.STATS").count('"current"'))


def start(stack, environment):
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    command = [sys.executable, "-m", "uvicorn", "shop:app", "--fd", str(listener.fileno())]
    run(stack, command, env=environment, pass_fds=[listener.fileno()])
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    return stack.enter_context(httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False))


def total(shops, name):
    return sum(shop.get("/stats").json()[name] for shop in shops)


def test_two_instances_share_a_cache_and_ride_out_an_outage(tmp_path):
    with ExitStack() as stack:
        redis = stack.enter_context(Servers("single"))
        redis.call("CONFIG", "SET", "guard.policies", '{"order:": {"lease": "1h"}}')
        url, database = start_database(stack)
        start_follower(stack, tmp_path / "follow.toml", url, redis)
        settings = {"REDIS_URL": redis.url, "DATABASE_URL": url}
        settings["PYTHONPATH"] = str(ROOT / "clients/python/src")
        a, b = shops = [start(stack, os.environ | settings) for _ in range(2)]
        assert total(shops, "loads") == 0

        with ThreadPoolExecutor(20) as threads:
            crowd = list(threads.map(lambda n: shops[n % 2].get("/orders/1").json(), range(40)))
        assert crowd == [{"id": 1, "customer": "c1", "total": 25}] * 40
        assert total(shops, "loads") == 1

        unknown = count(1000)
        eventually(lambda: b.get(f"/orders/{next(unknown)}") and total([b], "absent"))
        assert b.get("/orders/2").status_code == 404
        assert len(b.get("/customers/c1/orders").json()) == 1
        assert a.post("/orders", json={"customer": "c1", "total": 5}).status_code == 201
        assert b.get("/orders/2").json()["total"] == 5
        eventually(lambda: len(b.get("/customers/c1/orders").json()) == 2)
        for cents in range(20):
            database.execute("UPDATE orders SET total = %s WHERE id = 2", [cents])
            assert shops[cents % 2].get("/orders/2").json()["total"] == cents

        posts = [a.post("/orders", json={"customer": "c2", "total": 1}) for _ in range(11)]
        assert [it.status_code for it in posts] == [201] * 10 + [429]

        assert a.get("/orders/12").status_code == 200  # The follower has come this far.
        token = redis.call("GUARD.GET", "order:3").split()[2]
        assert redis.call("GUARD.UNLOCK", "order:3", token, "BACKOFF", "5m") == "1"
        refusal = a.get("/orders/3")
        assert refusal.status_code == 503
        assert int(refusal.headers["Retry-After"]) > 60

        redis.call("SAVE")
        redis.kill()
        assert a.put("/orders/1", json={"total": 30}).status_code == 200
        assert b.get("/orders/1").json()["total"] == 30
        redis.restart()
        assert b.get("/orders/1").json()["total"] == 30
        eventually(lambda: '"total":25' not in redis.call("GUARD.GET_RO", "order:1"))
