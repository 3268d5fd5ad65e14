"""The local cache, beyond the shared scenarios."""

import asyncio
import random
import signal
import time
from decimal import Decimal

import pytest
import redis.asyncio
from servers import PATIENCE, Servers, eventually
from support import in_a_loop, never, until, warm

import redis_guard.asyncio
from redis_guard import Guard, Status


def local_guard(server, **settings):
    return Guard(server.connect(**settings), timeout=PATIENCE, local_cache=1000)


def test_a_caller_cannot_change_the_row_that_another_gets(server):
    with local_guard(server) as guard:
        orders = guard.cache("order:")
        warm(server, orders, 1, {"lines": [1]})
        orders.get(1, never)["lines"].append(2)
        orders.read(1, never).value()["lines"].append(2)
        orders.get_many([1], never)[1]["lines"].append(3)
        assert orders.get(1, never) == {"lines": [1]}


@pytest.mark.parametrize("protocol", [2, 3])
def test_caches_that_are_built_later_are_tracked_though_their_prefixes_overlap(server, protocol):
    with local_guard(server, protocol=protocol) as guard:
        for prefix in ("user:roles:", "order:", "order:lines:", "user:"):
            cache = guard.cache(prefix)
            warm(server, cache, 1, "old")
            server.call("SET", f"{prefix}1", '"new"')
            eventually(lambda cache=cache: cache.get(1, never) == "new")


def test_a_plain_get_keeps_to_the_rules_of_the_others(server):
    def price(id) -> Decimal:
        never()

    with local_guard(server) as guard:
        orders = guard.cache("order:")
        warm(server, orders, 1, "1.10")
        hits = orders.counts.hit
        assert (orders.get(1, price), orders.get(1, never)) == (Decimal("1.10"), "1.10")
        assert orders.counts.hit == hits + 2
        assert guard.cache("order:", max_staleness=0).get(1, lambda _: "new") == "new"


def test_nothing_is_kept_where_redis_refuses_tracking(server, caplog):
    server.call("ACL", "SETUSER", "deaf", "on", ">pw", "~*", "+@all", "-client|tracking")
    with local_guard(server, username="deaf", password="pw") as guard:
        orders = guard.cache("order:")
        eventually(lambda: "the local cache is off" in caplog.text)
        assert [orders.get(1, str) for _ in range(3)] == ["1"] * 3
        assert (guard.local_entries, server.sent("guard.get")) == (0, 3)


def test_a_silent_server_ends_the_hits():
    with Servers("single") as servers, local_guard(servers) as guard:
        warm(servers, guard.cache("order:"), 1, "row")
        local, process = guard._client.session().local, servers.primaries[0].process
        process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(1.6)
            assert local.get("order:1") is None and local.get_in_outage("order:1")
        finally:
            process.send_signal(signal.SIGCONT)


@in_a_loop
async def test_a_loop_that_was_blocked_serves_no_old_row(server):
    connection = server.connect(redis.asyncio)
    async with redis_guard.asyncio.Guard(connection, timeout=PATIENCE, local_cache=9) as guard:
        orders = guard.cache("order:")
        server.call("SET", "order:1", '"old"')
        local = guard._client.session().local
        while not local.get("order:1"):
            await orders.get(1, never)
        server.call("SET", "order:1", '"new"')
        time.sleep(1.6)  # noqa: ASYNC251
        assert await orders.get(1, never) == "new"
        # One push may be far longer than a read of the socket.
        ids = range(20_000)
        while not local.get("order:1"):
            await orders.get(1, never)
        server.call("MSET", *(word for id in ids for word in (f"order:{id}", '"last"')))
        await until(lambda: not guard.local_entries)
        assert await asyncio.gather(orders.get(1, never)) == ["last"]


def test_a_row_whose_slot_has_moved_is_tracked_on_its_new_primary():
    with Servers("cluster") as servers, local_guard(servers) as guard:
        orders = guard.cache("order:")
        warm(servers, orders, 1, "old")
        servers.start_moving("order:1")
        eventually(lambda: not guard.local_entries)
        assert orders.get(1, never) == "old"
        assert guard._client.session().local.get("order:1") is None
        servers.finish_moving("order:1")
        warm(servers, orders, 1, "old")
        servers.call("SET", "order:1", '"new"')
        eventually(lambda: orders.get(1, never) == "new")


def test_nine_reads_in_ten_stay_off_the_database_in_an_outage():
    chance = random.Random(1)
    ids = [
        chance.randrange(100) if chance.random() < 0.92 else chance.randrange(100, 10_000)
        for _ in range(7000)
    ]
    with Servers("single") as servers, local_guard(servers) as guard:
        orders = guard.cache("order:")
        warm(servers, orders, 0, "0")
        for id in ids[:2000]:
            orders.get(id, str)
        servers.kill()
        eventually(lambda: guard.is_in_outage)
        outcomes = [orders.read(id, str) for id in ids[2000:]]
    assert [it.value() for it in outcomes] == list(map(str, ids[2000:]))
    share = sum(it.status != Status.LOADED for it in outcomes) / len(outcomes)
    print(f"{share:.1%} of reads stayed off the database")
    assert share >= 0.9
