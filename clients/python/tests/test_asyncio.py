"""Cancellation and event loops."""

import asyncio
import gc
import os

import pytest
import redis.asyncio
from servers import PATIENCE, eventually
from support import in_a_loop, never, until

from redis_guard import ConfigError, FilterSource
from redis_guard.asyncio import Guard


def guard_of(server, **settings):
    return Guard(server.connect(redis.asyncio, **settings), timeout=PATIENCE)


async def load(id):
    return id


async def cancel_while_paused(server, work):
    server.call("CLIENT", "PAUSE", 600_000, "WRITE")
    try:
        task = asyncio.create_task(work)
        await until(lambda: server.info("blocked_clients"))
        task.cancel()
        await asyncio.wait([task])
    finally:
        server.call("CLIENT", "UNPAUSE")


@pytest.mark.parametrize("is_batch", [False, True])
@in_a_loop
async def test_a_lease_granted_to_a_cancelled_read_goes_back(server, is_batch):
    async with guard_of(server) as guard:
        orders = guard.cache("order:", lease=3600, max_wait=0)
        await cancel_while_paused(
            server, orders.get_many([1, 2], never) if is_batch else orders.get(1, never)
        )
        await until(lambda: server.sent("guard.unlock") == 1 + is_batch)
        assert await orders.get(1, load) == 1


@in_a_loop
async def test_a_cancelled_write_is_still_made(server):
    async with guard_of(server) as guard:
        orders = guard.cache("order:")
        await orders.get(1, load)
        await cancel_while_paused(server, orders.deleted(1))
    assert server.call("GUARD.GET_RO", "order:1").startswith("NULL")


@in_a_loop
async def test_a_crowd_far_larger_than_the_pool_is_served(server):
    async with guard_of(server, max_connections=2, client_name="crowd") as guard:
        orders = guard.cache("order:", max_wait=PATIENCE, lease=3600)
        assert await asyncio.gather(*(orders.get(id, load) for id in range(500))) == list(
            range(500)
        )
        assert server.sent("guard.setjitter") == 500
        # The heartbeat may have one more.
        assert server.call("CLIENT", "LIST").count("name=crowd") <= 3


@in_a_loop
async def test_a_loader_may_read_its_own_key_from_a_task(server):
    async with guard_of(server) as guard:
        orders = guard.cache("order:", max_wait=0)
        assert await orders.get(1, lambda id: asyncio.gather(orders.get(id, load))) == [1]


@in_a_loop
async def test_a_source_may_be_an_async_generator_and_closing_leaves_no_task(server):
    async def scan():
        yield 1

    async with guard_of(server) as guard:
        guard.cache("order:", filter="orders", filter_source=FilterSource(scan, capacity=10))
        await until(lambda: "gating 1" in server.call("GUARD.BFINFO", "orders"))
    assert asyncio.all_tasks() == {asyncio.current_task()}


def test_a_guard_made_at_import_serves_one_loop_after_another(server):
    guard = guard_of(server, client_name="loops")
    orders = guard.cache("order:")

    async def with_a_lifespan():
        async with guard:
            return await orders.get(1, never)

    assert asyncio.run(orders.get(1, load)) == asyncio.run(orders.get(1, never)) == 1
    assert asyncio.run(with_a_lifespan()) == asyncio.run(with_a_lifespan()) == 1
    eventually(lambda: "name=loops" not in server.call("CLIENT", "LIST"))


@pytest.mark.filterwarnings(
    "error::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning"
)
@pytest.mark.parametrize("ending", ["run", "close", "drop"])
def test_a_loop_for_each_job_leaves_nothing_behind(server, caplog, ending):
    guard = Guard(
        server.connect(redis.asyncio, client_name=ending), timeout=PATIENCE, local_cache=9
    )
    orders = guard.cache("order:")

    async def job():
        await orders.get(1, load)
        while not guard._client.session().local.get("order:1"):
            await orders.get(1, never)

    def run_jobs(count):
        for _ in range(count):
            if ending == "run":
                asyncio.run(job())
            else:
                (loop := asyncio.new_event_loop()).run_until_complete(job())
            if ending == "close":
                loop.close()
        # The last loop's: one for reads, one for the heartbeat, and one for invalidations.
        eventually(lambda: server.call("CLIENT", "LIST").count(f"name={ending}") <= 3)
        gc.collect()
        return len(os.listdir("/dev/fd"))

    few = run_jobs(2)
    assert run_jobs(20) <= few + 2
    asyncio.run(job())
    gc.collect()
    assert not [it for it in caplog.records if it.name == "asyncio"]


@in_a_loop
async def test_a_second_loop_at_the_same_time_is_refused(server):
    async with guard_of(server) as guard:
        with pytest.raises(ConfigError, match="one event loop at a time"):
            await asyncio.to_thread(asyncio.run, guard.cache("order:").get(1, never))
