"""What all the caches of one client share, in one process and one event loop."""

from typing import Self

from .._checks import count, seconds
from .._commands.table import Table
from .._connection.link import Link
from .._connection.runtime import Runtime
from .._connection.target import Target
from ..values import Duration
from .barriers import Barriers
from .flights import Flights, detach
from .local import LocalCache
from .pending import Pending

_TIMEOUT = 2.0


class Settings:
    def __init__(
        self,
        target: Target,
        *,
        timeout: Duration | None = None,
        local_cache: int = 0,
        absent_ttl: Duration = 1,
        outage_serving: Duration = 300,
        outage_loads: int = 16,
        background_refreshes: int = 8,
        waiting_connections: int = 32,
        start_in_outage: bool = False,
        pending_writes: int = 10_000,
        confirmations: int = 10_000,
        confirm_wait: Duration = 1,
        confirm_interval: Duration = 0.001,
        replica_wait: Duration = 1,
    ) -> None:
        self.target = target
        if timeout is None:
            timeout = target.dialer.socket_timeout or _TIMEOUT
        self.timeout = seconds("timeout", timeout)
        self.local_cache = count("local_cache", local_cache, least=0)
        self.absent_ttl = seconds("absent_ttl", absent_ttl, zero=True)
        self.outage_serving = seconds("outage_serving", outage_serving, zero=True)
        self.outage_loads = count("outage_loads", outage_loads)
        self.background_refreshes = count("background_refreshes", background_refreshes, least=0)
        self.waiting_connections = count("waiting_connections", waiting_connections, least=0)
        self.start_in_outage = start_in_outage
        self.pending_writes = count("pending_writes", pending_writes, least=0)
        self.confirmations = count("confirmations", confirmations, least=0)
        self.confirm_wait = seconds("confirm_wait", confirm_wait)
        self.confirm_interval = seconds("confirm_interval", confirm_interval)
        self.replica_wait = seconds("replica_wait", replica_wait, zero=True)


class Session:
    def __init__(
        self, runtime: Runtime, settings: Settings, tables: dict[str, Table], former: Self | None
    ) -> None:
        self.scope = runtime.scope()
        self.settings = settings
        self.tables = tables
        """The last cache built for each prefix."""
        self.link = Link(
            runtime,
            settings.target,
            settings.timeout,
            settings.waiting_connections,
            settings.replica_wait,
        )
        self.pending: Pending = Pending(settings.pending_writes, former.pending if former else None)
        self.flights: Flights = {}
        self.local: LocalCache | None = None
        if (size := settings.local_cache) and not settings.target.dialer.stand_in:
            times = (settings.absent_ttl, settings.outage_serving)
            self.local = LocalCache(self.link, tables, size, *times)
        self.outage_permits = runtime.permits(settings.outage_loads)
        self.refresh_permits = runtime.permits(settings.background_refreshes)
        self.retry_turn = runtime.permits(1)
        self.barriers = Barriers(
            self.link, settings.confirmations, settings.confirm_wait, settings.confirm_interval
        )

    def forget(self, key: str) -> None:
        """After a write, no caller may get what was read before it."""
        detach(self.flights, key)
        if self.local is not None:
            self.local.invalidate(key)

    def forget_all(self, only_tagged: bool = False) -> None:
        # A load has no tags until it ends.
        self.flights.clear()
        if self.local is not None:
            (self.local.forget_tagged if only_tagged else self.local.clear)()
