"""Reads, from the application's client, where Redis is and how to connect to it.

The guard opens connections of its own with those settings. On the application's, a waiter would
hold up other commands, and redis-py's retries would take leases that nobody sees, and turn an
outage into seconds of waiting for every read.

redis-py has no call that gives them, so only this file reads its attributes. pyproject.toml has
the versions that it is known to fit, and tests/test_driver.py fails when one changes.
"""

import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import redis
import redis.asyncio

from .._checks import require
from .runtime import Connection, Runtime

Address: TypeAlias = tuple[str, int]

_MOST_CONNECTIONS = 64
_POOLS_OWN = {"connection_class", "connection_pool", "max_connections", "response_callbacks"}
_OVERRULED = {"socket_timeout", "decode_responses", "health_check_interval"}
_OVERRULED_KINDS = ("retry", "encoding", "cache", "orig_", "maint", "oss_cluster_maint")


@dataclass(frozen=True)
class Dialer:
    connection_class: Any
    settings: dict[str, Any]
    most_connections: int
    socket_timeout: float | None
    stand_in: Callable[[Runtime], Connection] | None = None
    """Gives connections to something other than Redis."""

    @staticmethod
    def like(connection_class: Any, settings: dict[str, Any], most: int | None) -> "Dialer":
        kept = {
            name: value
            for name, value in settings.items()
            if name not in _POOLS_OWN | _OVERRULED and not name.startswith(_OVERRULED_KINDS)
        }
        # Sentinel's classes look the primary up for themselves.
        plain = next(it for it in connection_class.__mro__ if not hasattr(it, "connect_to"))
        most = min(most or _MOST_CONNECTIONS, _MOST_CONNECTIONS)
        return Dialer(plain, kept, most, settings.get("socket_timeout"))

    @staticmethod
    def like_pool(pool: Any) -> "Dialer":
        return Dialer.like(pool.connection_class, pool.connection_kwargs, pool.max_connections)


@dataclass(frozen=True)
class Target:
    dialer: Dialer
    seeds: list[Address] = field(default_factory=list)
    """Of a cluster."""
    remap: Callable[[Address], Address] | None = None
    sentinels: list[Dialer] = field(default_factory=list)
    service: str = ""
    forced_host: str | None = None


def target_of(client: Any) -> Target:
    if isinstance(client, redis.RedisCluster | redis.asyncio.RedisCluster):
        return _cluster(client)
    pool = client.connection_pool
    dialer = Dialer.like_pool(pool)
    if not hasattr(pool, "sentinel_manager"):
        return Target(dialer)
    require(pool.is_master, "a guard writes: give it Sentinel's master_for, not slave_for")
    manager = pool.sentinel_manager
    return Target(
        dialer,
        sentinels=[Dialer.like_pool(it.connection_pool) for it in manager.sentinels],
        service=pool.service_name,
        forced_host=getattr(manager, "_force_master_ip", None),
    )


def _cluster(client: Any) -> Target:
    if isinstance(client, redis.RedisCluster):
        node = client.get_default_node()  # type: ignore[no-untyped-call]
        dialer = Dialer.like_pool(node.redis_connection.connection_pool)
        greeting = partial(_greet, client.user_on_connect_func)
    else:
        settings, greeting = client.connection_kwargs, None
        dialer = Dialer.like(settings["connection_class"], settings, settings["max_connections"])
    # The client's own may send READONLY, and a demoted primary would then never say MOVED.
    dialer.settings["redis_connect_func"] = greeting
    manager: Any = client.nodes_manager
    seeds = [(it.host, int(it.port)) for it in manager.startup_nodes.values()]
    return Target(dialer, seeds, manager.address_remap)


def pass_invalidations(connection: Any, handler: Callable[[Any], Any]) -> None:
    """Without a handler that returns them, redis-py 5.1 and later swallow these pushes."""
    if install := getattr(connection._parser, "set_invalidation_push_handler", None):
        install(handler)


def hang_up(connection: Any) -> None:
    """Ends an asyncio connection whose loop is not there to close it."""
    writer = connection._writer
    if writer and (sock := writer.get_extra_info("socket")):
        with suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)


def _greet(applications_own: Callable[[Any], None] | None, connection: Any) -> None:
    connection.on_connect()
    if applications_own:
        applications_own(connection)
