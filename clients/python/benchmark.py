"""Hits a second, in many short interleaved rounds.

A hit in Redis is set against redis-py's GET plus json.loads, and a local hit against cashews.
"""

import asyncio
import json
import statistics
from time import perf_counter

import cashews
import redis.asyncio
from redis.utils import HIREDIS_AVAILABLE
from servers import HOST, Servers

import redis_guard
import redis_guard.asyncio

ROUNDS = 41
IDS = range(400)
TASKS = 16
OPTIONS = {"filter": "orders", "ttl": 3600}


def row(id):
    return {"id": id, "customer": "c" * 40, "total": 25, "lines": [1, 2, 3]}


def commands(servers):
    """Less the heartbeat's, and our own."""
    stats = [item for server in servers.primaries for item in server.info().items()]
    return sum(
        int(line.split(",")[0].removeprefix("calls="))
        for name, line in stats
        if name.startswith("cmdstat_") and name not in ("cmdstat_ping", "cmdstat_info")
    )


def compare(name, servers, plain, guarded):
    def timed(work):
        start = perf_counter()
        work()
        return perf_counter() - start

    guarded(), plain()
    before = commands(servers)
    guarded()
    each = (commands(servers) - before) / len(IDS)
    times = [(timed(plain), timed(guarded)) for _ in range(ROUNDS)]
    ratios = sorted(theirs / ours for theirs, ours in times)
    low, median, high = statistics.quantiles(ratios)
    rate = len(IDS) / statistics.median(ours for _, ours in times)
    print(
        f"{servers.topology:8}{name:32}{median:5.2f}x  quartiles {low:.2f}-{high:.2f}"
        f"  range {ratios[0]:.2f}-{ratios[-1]:.2f}  {rate:6.0f} hits/s  {each:.2f} commands a hit"
    )


def blocking(servers):
    with servers.connect() as connection, redis_guard.Guard(connection) as guard:
        orders = guard.cache("order:", **OPTIONS)
        orders.rebuild_filter(lambda: IDS, capacity=10_000)
        compare(
            "blocking",
            servers,
            lambda: [json.loads(connection.get(f"order:{id}")) for id in IDS],
            lambda: [orders.get(id, row) for id in IDS],
        )


def suspending(servers, tasks):
    connection = servers.connect(redis.asyncio)
    guard = redis_guard.asyncio.Guard(connection)
    orders = guard.cache("order:", **OPTIONS)

    async def plain(ids):
        return [json.loads(await connection.get(f"order:{id}")) for id in ids]

    async def guarded(ids):
        return [await orders.get(id, row) for id in ids]

    async def spread(read):
        await asyncio.gather(*(read(IDS[start::tasks]) for start in range(tasks)))

    with asyncio.Runner() as runner:
        theirs, ours = (lambda: runner.run(spread(plain))), (lambda: runner.run(spread(guarded)))
        compare(f"asyncio, {tasks} at once", servers, theirs, ours)
        runner.run(guard.aclose())
        runner.run(connection.aclose())


def local(servers, name, url, **settings):
    """cashews is for asyncio only, and its `get` from mem:// gives every caller the same object."""
    peer, connection = cashews.Cache(), servers.connect(redis.asyncio)
    peer.setup(url, **settings)
    guard = redis_guard.asyncio.Guard(connection, local_cache=len(IDS))
    blocking_guard = redis_guard.Guard(servers.connect(), local_cache=len(IDS))
    orders, blocking_orders = guard.cache("order:"), blocking_guard.cache("order:")

    async def theirs():
        assert [await peer.get(f"peer:{id}") for id in IDS][-1]

    async def ours():
        assert [await orders.get(id, row) for id in IDS][-1]
        # Its connection for invalidations needs a turn, as it would get in a service.
        await asyncio.sleep(0)

    def blocked():
        assert [blocking_orders.get(id, row) for id in IDS][-1]

    async def warm():
        for id in IDS:
            await peer.set(f"peer:{id}", row(id), expire=3600)
        sent = None
        while sent != (sent := servers.sent("guard.get")):
            await ours()
            blocked()

    with asyncio.Runner() as runner, blocking_guard:
        runner.run(warm())
        for kind, read in [("asyncio", lambda: runner.run(ours())), ("blocking", blocked)]:
            compare(f"local, {kind}, {name}", servers, lambda: runner.run(theirs()), read)
        for closing in (guard.aclose(), peer.close(), connection.aclose()):
            runner.run(closing)


print(f"redis-py {redis.__version__}, {'with' if HIREDIS_AVAILABLE else 'without'} hiredis")
for topology in ("single", "cluster"):
    with Servers(topology) as servers:
        blocking(servers)
        suspending(servers, 1)
        suspending(servers, TASKS)
with Servers("single") as servers:
    local(servers, "mem://", "mem://")
    local(servers, "client side", f"redis://{HOST}:{servers.port}", client_side=True)
