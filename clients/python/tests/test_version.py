"""A server whose module is older than the client."""

import os

import pytest
import redis.asyncio
from servers import PATIENCE, Servers
from support import in_a_loop, never, until

import redis_guard.asyncio
from redis_guard import Guard, ModuleMissingError

OLD = os.environ.get("GUARD_OLD_MODULE")
TOO_OLD = (
    "^the server has redis-guard 0.1.0, and this client needs 0.2.0 or later: "
    "upgrade the module first$"
)
needs_old_module = pytest.mark.skipif(not OLD, reason="GUARD_OLD_MODULE is not set")


def restart_with(server, module):
    server.kill()
    conf = server.directory / "conf"
    lines = [it for it in conf.read_text().splitlines() if not it.startswith("loadmodule")]
    conf.write_text("\n".join([*lines, f'loadmodule "{os.path.abspath(module)}"']))
    server.start()


@needs_old_module
@pytest.mark.parametrize("topology", ["single", "sentinel", "cluster"])
def test_an_old_module_is_refused_at_the_start(topology):
    with Servers(topology, module=OLD) as servers:
        for protocol in (2, 3):
            with pytest.raises(ModuleMissingError, match=TOO_OLD):
                Guard(servers.connect(protocol=protocol), timeout=PATIENCE, start_in_outage=True)


@needs_old_module
def test_one_old_primary_is_enough_to_refuse_a_cluster():
    with Servers("cluster") as servers:
        connection = servers.connect()
        restart_with(servers.primaries[0], OLD)
        with pytest.raises(ModuleMissingError, match=TOO_OLD):
            Guard(connection, timeout=PATIENCE)


@needs_old_module
@in_a_loop
async def test_an_old_module_after_an_outage_is_an_error_until_it_is_upgraded():
    with Servers("single") as servers:
        (server,) = servers.primaries
        connection = servers.connect(redis.asyncio)
        async with redis_guard.asyncio.Guard(connection, timeout=PATIENCE) as guard:
            orders = guard.cache("order:")
            restart_with(server, OLD)
            for call in (orders.get(1, never), orders.invalidate(1), guard.throttle("r", 1, 1)):
                with pytest.raises(ModuleMissingError, match=TOO_OLD):
                    await call
            link = guard._client.session().link
            await until(lambda: link.failure)
            assert not guard.is_in_outage
            restart_with(server, os.environ["GUARD_MODULE"])
            await until(lambda: not link.failure)
            assert await orders.get(1, str) == await orders.get(1, never) == "1"


def test_a_dead_primary_does_not_keep_a_new_guard_from_the_others():
    config = "cluster-require-full-coverage no", "cluster-node-timeout 600000"
    with Servers("cluster", *config) as servers:
        connection = servers.connect()
        servers.kill_second()
        with Guard(connection, timeout=PATIENCE) as guard:
            orders = guard.cache("{b}:")
            assert orders.get(1, str) == orders.get(1, never) == "1"


def test_the_version_is_not_asked_for_each_read(guard, server):
    orders = guard.cache("order:")
    before = server.sent("hello")
    for id in range(50):
        orders.get(id, str)
    # A read that meets the heartbeat opens one more connection, which redis-py may greet too.
    assert server.sent("hello") - before < 5
