"""What the shared scenarios leave out: the decorator, the log, and a sender that is stopped."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis.asyncio
from servers import PATIENCE
from support import follow, in_a_loop, never, pass_barrier, until

import redis_guard.asyncio
from redis_guard import ConfigError, Guard


def test_the_decorator_takes_max_staleness(guard):
    orders, rows = guard.cache("order:"), iter(["old", "new"])
    assert orders.get(1, lambda _: next(rows)) == "old"
    assert orders.cached(max_staleness=0)(lambda id: next(rows))(1) == "new"
    with pytest.raises(ConfigError, match="probe"):
        guard.cache("item:", probe=never, settle=1).cached(max_staleness=0)


def test_a_prefix_with_no_follower_is_logged_once(guard, caplog):
    orders = guard.cache("order:", max_staleness=0)
    assert [orders.get(id, str) for id in (1, 2)] == ["1", "2"]
    assert caplog.text.count("no follower") == 1


def test_a_barrier_that_is_not_allowed_is_logged_once(guard, server, caplog):
    follow(server, "fed:")
    orders = guard.cache("fed:")
    assert orders.get(1, lambda _: None) is None
    server.call("ACL", "SETUSER", "default", "-guard.await")
    try:
        assert [orders.get(1, str) for _ in range(2)] == ["1", "1"]
    finally:
        server.call("ACL", "SETUSER", "default", "+@all")
    assert caplog.text.count("cannot be confirmed") == 1


def test_a_barrier_needs_none_of_the_waiting_connections(server):
    follow(server, "fed:")
    options = {"timeout": PATIENCE, "confirm_wait": PATIENCE, "waiting_connections": 0}
    with Guard(server.connect(), **options) as guard, ThreadPoolExecutor(1) as thread:
        orders = guard.cache("fed:")
        orders.get(1, str)
        read = thread.submit(orders.get, 1, never, max_staleness=0)
        pass_barrier(server)
        assert read.result() == "1"


@in_a_loop
async def test_a_cancelled_read_leaves_its_barrier_to_the_others(server):
    follow(server, "fed:")
    connection = server.connect(redis.asyncio)
    async with redis_guard.asyncio.Guard(connection, confirm_wait=PATIENCE) as guard:
        orders = guard.cache("fed:")
        await orders.get(2, lambda _: asyncio.sleep(0, "row"))
        first, second = (
            asyncio.create_task(orders.get(id, never, max_staleness=0)) for id in (1, 2)
        )
        await until(lambda: server.info("blocked_clients"))
        first.cancel()
        await asyncio.wait([first])
        pass_barrier(server)
        assert await second == "row"
