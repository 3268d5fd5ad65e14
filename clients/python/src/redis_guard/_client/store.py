"""One cache: its settings, its counts and its writes."""

from collections.abc import Callable, Iterable
from typing import Any, TypedDict, Unpack

from .. import _transactions as transactions
from .._checks import count, option, require, seconds
from .._commands.filters import Build, check_source
from .._commands.keys import KeySpace, spell_id
from .._commands.table import Table
from .._connection.runtime import Command
from ..errors import LossyValueError
from ..values import Codec, Counts, Duration, FilterSource, Rebuild, Status
from . import writes
from .blame import is_database_failure
from .client import Client
from .pending import Clearing
from .probe import Probe

OwnErrors = type[Exception] | tuple[type[Exception], ...]


class Times(TypedDict, total=False):
    ttl: Duration | None
    jitter: Duration | None
    stale: Duration | None
    early: Duration | None
    null_ttl: Duration | None
    lease: Duration | None
    load_timeout: Duration | None
    settle: Duration | None


class CacheOptions(Times, total=False):
    filter: str | None
    filter_source: FilterSource | None
    shards: int | None
    version: int
    max_staleness: Duration | None
    max_wait: Duration
    backoff: Duration
    refresh_inline: bool
    own_errors: OwnErrors | None
    probe: Callable[[list[Any]], Any] | None


class Store:
    def __init__(
        self,
        client: Client,
        prefix: str,
        codec: Codec[Any] | None,
        *,
        filter: str | None = None,
        filter_source: FilterSource | None = None,
        shards: int | None = None,
        version: int = 0,
        max_staleness: Duration | None = None,
        max_wait: Duration = 5,
        backoff: Duration = 1,
        refresh_inline: bool = False,
        own_errors: OwnErrors | None = None,
        probe: Callable[[list[Any]], Any] | None = None,
        **times: Unpack[Times],
    ) -> None:
        require(filter != "", "filter must not be empty")
        require(filter or not filter_source, "filter_source needs a filter")
        require(
            shards is None or count("shards", shards) <= 65_535, "shards must be at most 65,535"
        )
        require(times.get("settle") or not probe, "probe needs settle: a replica can lag")
        kinds = own_errors if isinstance(own_errors, tuple) else (own_errors,)
        are_classes = own_errors is None or all(isinstance(it, type) for it in kinds)
        require(are_classes, "own_errors must be exception classes")
        keys = KeySpace(prefix, count("version", version, least=0), filter, shards)
        self.table = Table(keys, **times)
        self.client = client
        self.codec = codec
        """None leaves it to each read's loader."""
        self.max_wait = seconds("max_wait", max_wait, zero=True)
        self.backoff = seconds("backoff", backoff, zero=True, most=300)
        self.refresh_inline = refresh_inline
        self._own_errors = own_errors
        self.probe = Probe(probe) if probe else None
        self.max_staleness = None if max_staleness is None else self.spell_staleness(max_staleness)
        self.checks_rows = True
        """Whether a row is compared with its decoded copy."""
        self.is_one_table = True
        """Whether a barrier on the prefix covers every key."""
        self.counts = dict.fromkeys([*Status, "unconfirmed", "loads", "failed_loads", "probes"], 0)
        self.load_seconds = 0.0
        if filter_source:
            check_source(keys, filter_source)
            client.add_source(keys, filter_source)
        client.tables[keys.prefix] = self.table

    def spell_staleness(self, most: Duration) -> str:
        """Rounds down, since it is a promise."""
        require(not self.probe, "max_staleness cannot hold beside a probe: a replica can lag")
        return f"{int(round(seconds('max_staleness', most, zero=True) * 1000, 3))}ms"

    def is_own_error(self, error: Exception) -> bool:
        """Whether it says nothing against the database."""
        if self._own_errors is None:
            return not is_database_failure(error)
        return isinstance(error, (LossyValueError, self._own_errors))

    def snapshot(self) -> Counts:
        counts = {name.lower(): total for name, total in self.counts.items()}
        return Counts(**counts, load_seconds=self.load_seconds)

    async def invalidate(
        self, ids: Iterable[object], soft: Duration | None = None, is_deleted: bool = False
    ) -> None:
        if isinstance(ids, str | bytes):
            raise TypeError("ids must be a collection, not one string")
        names, window = [spell_id(id) for id in ids], option("soft", soft)
        # No marker in a transaction: after a rollback, even to a savepoint, it would hide a row.
        is_in_transaction = transactions.repeat_after_commit(self.removal(names, window))
        is_marked = is_deleted and not is_in_transaction
        await writes.write_rows(self.client.session(), self.table, names, window, is_marked)

    def removal(self, ids: list[str], soft: Command = ()) -> transactions.Repeat:
        key = self.table.keys.key

        async def write(spared: set[str]) -> None:
            wanted = [id for id in ids if key(id) not in spared]
            await writes.write_rows(self.client.session(), self.table, wanted, soft)

        return transactions.Repeat(self.client, [*map(key, ids)], write)

    async def clear(self) -> None:
        async def write(spared: set[str]) -> None:
            clearing = Clearing(self.table, spared=frozenset(spared))
            await writes.write_other(self.client.session(), clearing)

        transactions.repeat_after_commit(transactions.Repeat(self.client, None, write))
        await write(set())

    async def rebuild_filter(self, source: FilterSource) -> Rebuild:
        keys = self.table.keys
        check_source(keys, source)
        return await Build(self.client.session().link, keys, source).run(only_if_due=False)
