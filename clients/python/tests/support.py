import asyncio
import functools
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import PATIENCE, eventually


def never(*_):
    pytest.fail("the database was queried")


def in_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


async def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.005)


def cut_off(server, call):
    """Runs `call` and drops its connection before the reply. Redis would take it a second time."""
    server.call("CLIENT", "PAUSE", 600_000, "WRITE")
    with ThreadPoolExecutor(1) as thread:
        try:
            result = thread.submit(call)
            eventually(lambda: server.info("blocked_clients"))
            server.call("CLIENT", "KILL", "TYPE", "normal")
        finally:
            server.call("CLIENT", "UNPAUSE")
    return result.result()


def follow(server, prefix):
    """Plays a follower that is up to date."""
    declaration = json.dumps({"name": "f", "caches": [{"prefixes": [prefix]}]})
    server.call("GUARD.FEEDOPEN", declaration, "SESSION", 1)
    server.call("GUARD.FEEDMARK", "f", 1, 2, "MARK", int(time.time() * 1000), "1h")


def pass_barrier(server):
    eventually(lambda: server.info("blocked_clients"))
    server.call("GUARD.FEEDMARK", "f", 1, 2, "ROUND", 999_999_999)


def warm(server, cache, id, row):
    """Reads until the local cache answers."""

    def is_kept():
        before = server.sent("guard.get")
        assert cache.get(id, lambda _: row) == row
        return server.sent("guard.get") == before

    eventually(is_kept)
