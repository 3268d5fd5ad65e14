"""Runs the service under uvicorn, twice, against one database and one Redis."""

import os
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import httpx
from servers import PATIENCE, ROOT, Servers, eventually


def start(stack, environment):
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    command = [sys.executable, "-m", "uvicorn", "shop:app", "--fd", str(listener.fileno())]
    process = subprocess.Popen(
        command, cwd=Path(__file__).parent, env=environment, pass_fds=[listener.fileno()]
    )
    stack.callback(process.wait)
    stack.callback(process.kill)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    return stack.enter_context(httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False))


def total(shops, name):
    return sum(shop.get("/stats").json()[name] for shop in shops)


def test_two_instances_share_a_cache_and_ride_out_an_outage(tmp_path):
    database = tmp_path / "shop.db"
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, customer, total)")
        db.execute("INSERT INTO orders VALUES (1, 'c1', 25)")
    with ExitStack() as stack:
        redis = stack.enter_context(Servers("single"))
        redis.call("CONFIG", "SET", "guard.policies", '{"order:": {"lease": "1h"}}')
        settings = {"REDIS_URL": redis.url, "SHOP_DATABASE": str(database)}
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
        assert len(b.get("/customers/c1/orders").json()) == 2

        posts = [a.post("/orders", json={"customer": "c2", "total": 1}) for _ in range(11)]
        assert [it.status_code for it in posts] == [201] * 10 + [429]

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
        eventually(lambda: '"total":25' not in redis.call("GUARD.GET_RO", "order:1"))
        assert b.get("/orders/1").json()["total"] == 30
