"""A guard that is made before a server forks its workers."""

import asyncio
import gc
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis.asyncio
from servers import PATIENCE, eventually
from support import follow, never, pass_barrier, warm

import redis_guard.asyncio
from redis_guard import FilterSource, Guard, UnavailableError

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
forking = multiprocessing.get_context("fork")


def fork(work, *arguments):
    child = forking.Process(target=work, args=arguments, daemon=True)
    child.start()
    return child


def succeeds(child):
    child.join(PATIENCE)
    return child.exitcode == 0


def test_workers_load_once_and_never_hear_each_others_replies(guard, server):
    orders = guard.cache("order:", max_wait=PATIENCE)
    orders.get_many(range(100), lambda ids: {id: id for id in ids})

    def cold(_):
        eventually(lambda: plain.info("clients")["blocked_clients"] == 3)
        return plain.incr("loads")

    def work(start):
        assert all(orders.get(id, never) == id for id in [*range(start, 100, 4)] * 10)
        assert orders.get("cold", cold) == 1

    plain = server.connect()
    children = [fork(work, start) for start in (1, 2, 3)]
    work(0)
    assert all(map(succeeds, children))


def test_a_child_inherits_neither_a_load_under_way_nor_its_turn(server):
    with Guard(server.connect(), timeout=PATIENCE, outage_loads=1) as guard:
        orders, go = guard.cache("order:", max_wait=0), threading.Event()
        server.call("CONFIG", "SET", "min-replicas-to-write", 9)

        def work():
            assert orders.get(1, lambda _: "child") == "child"

        with ThreadPoolExecutor(1) as thread:
            read = thread.submit(orders.get, 1, lambda _: go.wait())
            eventually(lambda: orders.counts.loads)
            has_succeeded = succeeds(fork(work))
            go.set()
        assert has_succeeded and read.result()


def test_a_child_retries_the_kept_writes_and_keeps_the_filter(guard, server):
    source = FilterSource(lambda: [1], capacity=10, every=0.1)
    orders = guard.cache("order:", filter="orders", filter_source=source)
    orders.get(1, lambda _: "old")
    server.call("CONFIG", "SET", "min-replicas-to-write", 9)
    with pytest.raises(UnavailableError):
        orders.invalidate(1)
    is_alone, plain = forking.Event(), server.connect()

    def work():
        assert orders.get(1, lambda _: "new") == "new"
        assert is_alone.wait(PATIENCE)
        plain.config_set("min-replicas-to-write", 0)
        eventually(lambda: not plain.exists("order:1"))
        plain.delete("orders")
        eventually(lambda: plain.exists("orders"))

    child = fork(work)
    guard.close()
    is_alone.set()
    assert succeeds(child)


def test_an_asyncio_child_leaves_its_parents_connections_alone(server):
    guard = redis_guard.asyncio.Guard(server.connect(redis.asyncio), timeout=PATIENCE)
    orders = guard.cache("order:")

    async def read():
        assert await orders.get(1, never) == "row"
        gc.collect()

    async def main():
        async with guard:
            await orders.get(1, lambda _: asyncio.sleep(0, "row"))
            assert succeeds(fork(lambda: asyncio.run(read())))
            await read()

    asyncio.run(main())


def test_a_child_does_not_queue_behind_its_parents_barrier(server):
    follow(server, "fed:")
    with Guard(server.connect(), timeout=PATIENCE, confirm_wait=PATIENCE) as guard:
        orders = guard.cache("fed:")
        orders.get(1, str)

        def work():
            assert orders.get(1, never, max_staleness=0) == "1"

        with ThreadPoolExecutor(1) as thread:
            read = thread.submit(work)
            eventually(lambda: server.info("blocked_clients"))
            child = fork(work)
            eventually(lambda: server.info("blocked_clients") == 2)
            pass_barrier(server)
        assert succeeds(child) and read.result() is None


def test_a_child_has_a_local_cache_of_its_own(server):
    with Guard(server.connect(), timeout=PATIENCE, local_cache=10) as guard:
        orders, plain = guard.cache("order:"), server.connect()
        warm(server, orders, 1, "old")

        def work():
            plain.set("order:1", '"new"')
            assert orders.get(1, never) == "new"
            eventually(
                lambda: orders.get(1, never) and guard._client.session().local.get("order:1")
            )
            plain.set("order:1", '"last"')
            eventually(lambda: orders.get(1, never) == "last")

        assert succeeds(fork(work))
        eventually(lambda: orders.get(1, never) == "last")
