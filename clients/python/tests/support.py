import asyncio
import functools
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
