"""What the blocking and the asyncio classes have in common."""

from collections.abc import Callable, MutableMapping
from typing import Any, TypeVar

from ._checks import require
from ._client.client import Client
from ._client.store import CacheOptions, Store
from .values import JSON, Codec, Counts, Outcome

G = TypeVar("G")


class GuardFront:
    _client: Client

    @property
    def is_in_outage(self) -> bool:
        session = self._client.latest
        return session is not None and session.link.is_down

    @property
    def pending_writes(self) -> int:
        """The keys and tags that are being retried."""
        session = self._client.latest
        return session.pending.rows + session.pending.tags if session else 0

    @property
    def dropped_writes(self) -> int:
        session = self._client.latest
        return session.pending.dropped if session else 0


class CacheFront:
    def __init__(
        self, guard: GuardFront, prefix: str, codec: Codec[Any] | None, options: CacheOptions
    ) -> None:
        require(isinstance(prefix, str) and prefix, "prefix must be a string that is not empty")
        # A guard closes when nothing refers to it.
        self._guard = guard
        self._store = Store(guard._client, prefix, codec or JSON, **options)

    @property
    def counts(self) -> Counts:
        return self._store.snapshot()


def found_rows(outcomes: dict[Any, Outcome[Any]]) -> dict[Any, Any]:
    return {id: row for id, outcome in outcomes.items() if (row := outcome.value()) is not None}


def guard_for(connection: Any, guards: MutableMapping[object, G], make: Callable[..., G]) -> G:
    """The guard behind the locks of a client. Clients that share a pool share it."""
    owner = getattr(connection, "connection_pool", connection)
    return guards.get(owner) or guards.setdefault(owner, make(connection, start_in_outage=True))
