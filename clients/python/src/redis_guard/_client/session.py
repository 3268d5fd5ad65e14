"""What all the caches of one client share, in one process and one event loop."""

from dataclasses import dataclass

from .._commands.table import Table
from .._connection.link import Link
from .._connection.runtime import Runtime
from .._connection.target import Target
from .._loading.flights import Flights
from .pending import Pending


@dataclass(frozen=True)
class Settings:
    timeout: float
    outage_loads: int
    background_refreshes: int
    waiting_connections: int
    start_in_outage: bool
    pending_writes: int
    confirmations: int
    confirm_wait: float
    confirm_interval: float


class Session:
    def __init__(
        self,
        runtime: Runtime,
        target: Target,
        settings: Settings,
        tables: dict[str, Table],
        former: "Session | None",
    ) -> None:
        self.place = runtime.place()
        self.settings = settings
        self.tables = tables
        """The last cache built for each prefix."""
        self.link = Link(runtime, target, settings.timeout, settings.waiting_connections)
        self.pending: Pending = Pending(settings.pending_writes, former.pending if former else None)
        self.flights: Flights = {}
        self.lacking: dict[str, float] = {}
        """The options that the module lacks, each with when to try it again."""
        self.outage_turns = runtime.turns(settings.outage_loads)
        self.refresh_turns = runtime.turns(settings.background_refreshes)
        self.confirming_turns = runtime.turns(settings.confirmations)
