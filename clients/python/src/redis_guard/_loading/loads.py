"""Calls a read's loader: under leases, in the background, or under the outage cap."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

from .. import _transactions as transactions
from .._checks import require, seconds, spell
from .._commands.keys import spell_id
from .._commands.leases import Lease, Renewal, random_token
from .._commands.table import Fill, tags_option
from .._connection.link import log
from .._connection.runtime import Permits
from .._rows.checking import round_trip
from .._telemetry import observed
from ..errors import RejectedError, ServerError
from ..values import Outcome, Row, Status
from . import nesting
from .asker import Asker


@dataclass(slots=True)
class Loaded:
    result: Outcome[Any] | Exception
    is_outdated: bool = False
    """The lease no longer held: the row changed during the load."""


def _statuses(rows: list[tuple[Fill, Outcome[Any]]]) -> list[str]:
    return [outcome.status for _, outcome in rows]


class Loader:
    """Ids are as they are spelt in keys. Results are in their order."""

    def __init__(self, asker: Asker, originals: dict[str, Any]) -> None:
        """`originals` are the ids as the caller gave them."""
        self.store, self.session, self.function = asker.store, asker.session, asker.load
        self.originals, self.is_batch = originals, asker.is_batch
        self.asker, self.codec = asker, asker.codec
        self.probe = asker.store.probe if asker.may_probe else None
        self.is_private = False
        """Whether the loader may have seen what its caller has not committed."""

    def renewing(self, leases: Iterable[Lease]) -> "closing[Renewal]":
        return closing(Renewal(self.session.link, leases, self.store.table.limit_option))

    async def load_missing(self, leases: dict[str, Lease]) -> dict[str, Loaded]:
        missing = await self._probe(list(leases))
        markers = [(leases[id], Fill(None), Outcome[Any](Status.NULL)) for id in missing]
        loaded = dict(zip(missing, await self._store(markers), strict=True))
        wanted = {id: lease for id, lease in leases.items() if id not in loaded}
        return loaded | await self._load_and_fill(wanted) if wanted else loaded

    async def refresh(self, leases: dict[str, Lease]) -> dict[str, Outcome[Any]]:
        """Has only the rows that were loaded."""
        results = {id: it.result for id, it in (await self._load_and_fill(leases)).items()}
        if error := next((it for it in results.values() if isinstance(it, Exception)), None):
            log.warning("a refresh in %r failed", self.store.table.keys.prefix, exc_info=error)
        return {id: result for id, result in results.items() if isinstance(result, Outcome)}

    async def refresh_in_background(self, granted: dict[str, Lease]) -> None:
        """Takes the leases over, unless the pool is full."""
        link, permits = self.session.link, self.session.refresh_permits
        if not await permits.take(0):
            return
        leases = {id: replace(lease) for id, lease in granted.items()}
        for lease in granted.values():
            lease.is_owed = False

        async def refresh() -> None:
            give_back = self._limit(permits)
            try:
                with self.renewing(leases.values()):
                    await self.refresh(leases)
            finally:
                give_back()
                link.send_and_forget([it.unlock for it in leases.values() if it.is_owed])

        link.runtime.spawn(refresh(), nesting.detached_context())

    async def load_unguarded(
        self, ids: dict[str, bool], patience: float | None
    ) -> list[Loaded] | None:
        """With no lease to be had, only this client's cap protects the database.

        `ids` says of each whether an outage is the cause, and so whether its row may be kept.
        `patience` is None for a load that needs no permit. Returns None if none came in time.
        """
        permits = self.session.outage_permits
        if patience is not None and not await permits.take(patience):
            return None
        give_back = None if patience is None else self._limit(permits)
        try:
            with nesting.holding([nesting.OUTAGE_PERMIT]):
                return [Loaded(outcome) for _, outcome in await self._call_and_keep(ids)]
        except Exception as error:
            return [Loaded(error)] * len(ids)
        finally:
            if give_back:
                give_back()

    async def _call_and_keep(self, ids: dict[str, bool]) -> list[tuple[Fill, Outcome[Any]]]:
        local, keys = self.asker.local, self.store.table.keys
        if local is None:
            return await self._call(list(ids))
        entries = {id: local.begin(keys.prefix, keys.key(id)) for id in ids if ids[id]}
        try:
            fit = {id for id, entry in entries.items() if not self.asker.bypasses(entry.key)}
            shuns_tagged = self.session.pending.tags > 0
            rows = await self._call(list(ids))
            for id, (row, _) in zip(ids, rows, strict=True):
                is_doubted = row.data is None and self.asker.doubts_absence
                if id in fit and row.is_stored and not (is_doubted or (row.tags and shuns_tagged)):
                    local.keep_for_outage(entries[id], row.data, bool(row.tags))
            return rows
        finally:
            for entry in entries.values():
                local.end(entry)

    def _limit(self, permits: Permits) -> Callable[[], None]:
        """Returns what gives a permit back, once. If the load hangs, the time limit does that."""
        held, done = [permits], self.session.link.runtime.signal()

        def give_back() -> None:
            done.set()
            with suppress(IndexError):
                held.pop().give()

        async def at_the_limit() -> None:
            await done.wait(self.store.table.load_timeout)
            give_back()

        self.session.link.runtime.spawn(at_the_limit())
        return give_back

    async def _load_and_fill(self, leases: dict[str, Lease]) -> dict[str, Loaded]:
        try:
            rows = await self._call(list(leases))
        except Exception as error:
            return dict.fromkeys(leases, await self._give_back(list(leases.values()), error))
        fills = [(lease, *row) for lease, row in zip(leases.values(), rows, strict=True)]
        return dict(zip(leases, await self._store(fills), strict=True))

    async def _call(self, ids: list[str]) -> list[tuple[Fill, Outcome[Any]]]:
        store, start = self.store, monotonic()
        store.counts["loads"] += 1
        keys = store.table.keys
        try:
            with nesting.holding(map(keys.key, ids)):
                rows = await observed("load", keys.prefix, self._rows(ids), _statuses)
        except Exception as error:
            store.counts["failed_loads"] += not store.is_own_error(error)
            raise
        finally:
            elapsed = monotonic() - start
            store.load_seconds += elapsed
        if store.probe:
            for fill, _ in rows:
                store.probe.record(fill.data is not None)
        return rows

    async def _rows(self, ids: list[str]) -> list[tuple[Fill, Outcome[Any]]]:
        # A transaction around the loader may have written before it, or meanwhile.
        around = transactions.current()
        oldest, start = self.store.table.oldest_snapshot, monotonic()
        self.is_private |= any(it.has_written or it.is_older_than(oldest) for it in around)
        try:
            found = await self._query(ids)
        finally:
            oldest += monotonic() - start
            used = around + transactions.current()
            self.is_private |= any(it.has_written or it.is_older_than(oldest) for it in used)
        return [self._prepare(row) for row in found]

    async def _query(self, ids: list[str]) -> list[Any]:
        resolve = self.session.link.runtime.resolve
        if not self.is_batch:
            return [await resolve(self.function(self.originals[ids[0]]))]
        found = await resolve(self.function([self.originals[id] for id in ids]))
        if not isinstance(found, Mapping):
            raise TypeError(f"a batch loader must map ids to rows, not return {type(found)}")
        rows = {spell_id(id): row for id, row in found.items()}
        return [rows.get(id) for id in ids]

    def _prepare(self, found: Any) -> tuple[Fill, Outcome[Any]]:
        """Fails as the server would, but before any row of the batch is stored."""
        row = found if isinstance(found, Row) else Row(found)
        tags = tags_option(row.tags)
        require(not (tags and self.probe), "a probe's markers have no tags: read with probe=False")
        ttl = None if row.ttl is None else seconds("a row's ttl", row.ttl)
        is_stored = row.store and not self.is_private
        if row.value is None:
            return Fill(None, tags, ttl, is_stored), Outcome(Status.NULL)
        data, decoded = round_trip(self.codec, row.value, self.store.checks_rows)
        return Fill(data, tags, ttl, is_stored), Outcome(Status.LOADED, decoded, data)

    async def _give_back(self, leases: list[Lease], error: Exception) -> Loaded:
        link, store = self.session.link, self.store
        if store.is_own_error(error):
            # It is a fact about the row, such as "not found", and so can be out of date.
            return Loaded(error, False in await link.run_all([it.release() for it in leases]))
        report = ["BACKOFF", spell(store.backoff)] if store.backoff else []
        if report and len(leases) > 1:
            # The breaker counts all reports of one batch as one failure.
            report += ["BATCH", random_token()]
        await link.run_all([lease.release(*report) for lease in leases])
        return Loaded(error)

    async def _store(self, rows: list[tuple[Lease, Fill, Outcome[Any]]]) -> list[Loaded]:
        fills = [self.store.table.fill(lease, fill) for lease, fill, _ in rows]
        loaded = []
        for (*_, outcome), held in zip(rows, await self.session.link.run_all(fills), strict=True):
            if isinstance(held, RejectedError) and held.code != "OOM":
                loaded.append(Loaded(held))
                continue
            # A server that is down or full costs the caching, not the row.
            if isinstance(held, ServerError):
                log.warning("a loaded row was not cached: %s", held)
            loaded.append(Loaded(outcome, is_outdated=held is False))
        return loaded

    async def _probe(self, ids: list[str]) -> list[str]:
        """The ids that the probe says have no row."""
        probe = self.probe
        if not (probe and probe.is_needed):
            return []
        self.store.counts["probes"] += 1
        try:
            asked = probe.call([self.originals[id] for id in ids])
            found = set(map(spell_id, await self.session.link.runtime.resolve(asked)))
        except Exception:
            log.warning("the probe of %r failed", self.store.table.keys.prefix, exc_info=True)
            return []
        missing = [id for id in ids if id not in found]
        # The others are recorded by their load.
        for _ in missing:
            probe.record(False)
        return missing
