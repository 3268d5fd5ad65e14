"""One cache: its settings, its counts and its writes."""

from collections.abc import Callable, Iterable
from typing import Any, TypedDict

from .._checks import count, option, require, seconds
from .._commands import filters
from .._commands.keys import KeySpace, spell_id
from .._commands.table import Table
from .._loading.probe import Probe
from ..values import Codec, Counts, Duration, FilterSource, Rebuild, Status
from . import writes
from .client import Client
from .pending import Clearing
from .session import Session

OwnErrors = type[Exception] | tuple[type[Exception], ...]


class CacheOptions(TypedDict, total=False):
    filter: str | None
    filter_source: FilterSource | None
    shards: int | None
    version: int
    ttl: Duration | None
    jitter: Duration | None
    stale: Duration | None
    early: Duration | None
    null_ttl: Duration | None
    lease: Duration | None
    settle: Duration | None
    max_wait: Duration
    backoff: Duration
    refresh_inline: bool
    own_errors: OwnErrors
    probe: Callable[[list[Any]], Any] | None


class Store:
    def __init__(
        self,
        client: Client,
        prefix: str,
        codec: Codec[Any],
        *,
        filter: str | None = None,
        filter_source: FilterSource | None = None,
        shards: int | None = None,
        version: int = 0,
        ttl: Duration | None = None,
        jitter: Duration | None = None,
        stale: Duration | None = None,
        early: Duration | None = None,
        null_ttl: Duration | None = None,
        lease: Duration | None = None,
        settle: Duration | None = None,
        max_wait: Duration = 5,
        backoff: Duration = 1,
        refresh_inline: bool = False,
        own_errors: OwnErrors = (),
        probe: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        require(filter != "", "filter must not be empty")
        require(filter or not filter_source, "filter_source needs a filter")
        require(
            shards is None or count("shards", shards) <= 65_535, "shards must be at most 65,535"
        )
        require(settle or not probe, "probe needs settle: a replica can lag")
        kinds = own_errors if isinstance(own_errors, tuple) else (own_errors,)
        require(all(isinstance(it, type) for it in kinds), "own_errors must be exception classes")
        keys = KeySpace(prefix, count("version", version, least=0), filter, shards)
        self.table = Table(
            keys,
            ttl=ttl,
            jitter=jitter,
            stale=stale,
            early=early,
            null_ttl=null_ttl,
            lease=lease,
            settle=settle,
        )
        self.client = client
        self.codec = codec
        self.max_wait = seconds("max_wait", max_wait, zero=True)
        self.backoff = seconds("backoff", backoff, zero=True, most=300)
        self.refresh_inline = refresh_inline
        self.own_errors = kinds
        self.probe = Probe(probe) if probe else None
        self.counts = dict.fromkeys([*Status, "unconfirmed", "loads", "failed_loads", "probes"], 0)
        self.load_seconds = 0.0
        self._keeper = client.keeper_of(keys, filter_source) if filter_source else None
        client.tables[keys.prefix] = self.table

    def filter_for(self, id: str, session: Session) -> str | None:
        """The filter that a read may use."""
        if self._keeper and not self._keeper.trusts(session):
            return None
        return self.table.keys.filter_for(id)

    def snapshot(self) -> Counts:
        counts = {name.lower(): total for name, total in self.counts.items()}
        return Counts(**counts, load_seconds=self.load_seconds)

    async def invalidate(
        self, ids: Iterable[object], soft: Duration | None = None, is_deleted: bool = False
    ) -> None:
        if isinstance(ids, str | bytes):
            raise TypeError("ids must be a collection, not one string")
        names, window = [spell_id(id) for id in ids], option("soft", soft)
        await writes.write_rows(self.client.session(), self.table, names, window, is_deleted)

    async def clear(self) -> None:
        await writes.write_other(self.client.session(), Clearing(self.table))

    async def rebuild_filter(self, scan: Callable[[], Any], size: filters.Size) -> Rebuild:
        return await filters.rebuild(self.client.session().link, self.table.keys, size, scan)
