"""An application may read from replicas. A guard must not: one that lags lacks new rows' ids."""

from typing import Any

import pytest
import redis.asyncio
import redis.cluster
from servers import PATIENCE, Server, Servers, eventually
from support import in_a_loop

import redis_guard.asyncio
from redis_guard import Guard


def replica_settings() -> list[dict[str, Any]]:
    strategies = getattr(redis.cluster, "LoadBalancingStrategy", None)
    newer = [{"load_balancing_strategy": strategies.ROUND_ROBIN_REPLICAS}] if strategies else []
    return [{"read_from_replicas": True}, *newer]


def hold_behind(replica: Server, primary: Server) -> None:
    def has_caught_up() -> bool:
        state = replica.info()
        is_linked = state.get("master_link_status") == "up"
        return is_linked and state["master_repl_offset"] == primary.info()["master_repl_offset"]

    eventually(has_caught_up)
    # This holds up the primary's stream, and no read.
    assert replica.call("CLIENT", "PAUSE", 600_000, "WRITE") == "OK"


async def load(id: int) -> str:
    return "row"


@pytest.mark.filterwarnings("ignore:.*read_from_replicas:DeprecationWarning")
@pytest.mark.parametrize("settings", replica_settings(), ids=lambda it: next(iter(it)))
@in_a_loop
async def test_a_lagging_replica_is_not_asked_nor_a_primary_that_became_one(
    settings: dict[str, Any],
) -> None:
    with Servers("cluster") as servers:
        old = servers.primaries[1]
        new = servers.add_replica(old)
        greeted: list[object] = []
        connection = servers.connect(redis_connect_func=greeted.append, **settings)
        greeted.clear()
        with Guard(connection, timeout=PATIENCE) as guard:
            connection = servers.connect(redis.asyncio, **settings)
            async with redis_guard.asyncio.Guard(connection, timeout=PATIENCE) as other:
                # The keys are on the first primary, and the filter on the second.
                orders = guard.cache("{b}:", filter="{a}orders")
                theirs = other.cache("{b}:", filter="{a}orders")
                orders.rebuild_filter(lambda: [0], capacity=100, error_rate=1e-9)
                assert greeted

                async def new_rows_are_found(id: int) -> None:
                    assert orders.read(id, lambda _: "row").status == "LOADED"
                    assert (await theirs.read(id + 1, load)).status == "LOADED"

                hold_behind(new, old)
                for id in (1, 2):
                    orders.created(id)
                await new_rows_are_found(1)
                users = guard.cache("{a}user:")
                users.get(1, lambda _: "row")
                users.clear()
                assert old.call("EXISTS", "{a}user:1") == "0"

                new.call("CLIENT", "UNPAUSE")
                hold_behind(new, old)
                new.call("CLIENT", "UNPAUSE")
                assert new.call("CLUSTER", "FAILOVER", "TAKEOVER") == "OK"
                hold_behind(old, new)
                for id in (3, 4):
                    assert new.call("GUARD.BFADD", "{a}orders", id) == "1"
                await new_rows_are_found(3)
