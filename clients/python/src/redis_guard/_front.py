"""What the blocking and the asyncio classes have in common."""

import weakref
from typing import Any, Self, Unpack, cast

from ._checks import require
from ._client.client import Client, GuardOptions
from ._client.store import CacheOptions, Store
from ._connection.runtime import Runtime
from ._memory.server import memory_target
from ._rows.typed import codec_of_type
from .values import Codec, Counts, Outcome


class GuardFront:
    def __init__(self, runtime: Runtime, connection: object, options: GuardOptions) -> None:
        self._client = Client(runtime, connection, options)
        # Not at exit, where the application's own handlers may still want it.
        weakref.finalize(self, self._client.abandon).atexit = False

    @classmethod
    def in_memory(cls, **options: Unpack[GuardOptions]) -> Self:
        """For an application's unit tests: it needs no Redis, and shares nothing with another."""
        make: Any = cls
        return cast(Self, make(memory_target(), **options))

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
    def local_entries(self) -> int:
        session = self._client.latest
        return len(session.local) if session and session.local else 0

    @property
    def dropped_writes(self) -> int:
        session = self._client.latest
        return session.pending.dropped if session else 0


class CacheFront:
    def __init__(
        self, guard: GuardFront, prefix: str, codec: object, options: CacheOptions
    ) -> None:
        require(isinstance(prefix, str) and prefix, "prefix must be a string that is not empty")
        # A guard closes when nothing refers to it.
        self._guard = guard
        self._has_local = guard._client.has_local_cache
        if codec is not None and not isinstance(codec, Codec):
            codec = codec_of_type(codec)
        self._store = Store(guard._client, prefix, codec, **options)

    @property
    def counts(self) -> Counts:
        return self._store.snapshot()


def found_rows(outcomes: dict[Any, Outcome[Any]]) -> dict[Any, Any]:
    return {id: row for id, outcome in outcomes.items() if (row := outcome.value()) is not None}
