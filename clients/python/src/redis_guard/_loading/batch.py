"""The part of a read that loads and waits. It leads the keys that nobody in this process is
reading, then follows the others. It never waits while it holds a lease, so cannot deadlock."""

from time import monotonic
from typing import Any

from .._client.flights import Flight
from .._commands.ask import NO_PROOF, OUTAGE, UNCONFIRMED, UNGUARDED, Answer
from .._commands.leases import Lease
from .._connection.link import LONGEST_WAIT, POLL, log
from ..errors import ServerError, UnavailableError
from ..values import Outcome, Status
from . import nesting
from .asker import RETRY_AFTER, Asker, Due, Heard
from .loads import Loaded, Loader


class Batch:
    def __init__(self, asker: Asker, ids: dict[str, Any], led: list[Flight]) -> None:
        self._asker = asker
        self._store, self._session = asker.store, asker.session
        self._link = self._session.link
        self._loader = Loader(asker, ids)
        self._deadline = asker.asked_at + self._store.max_wait
        self._led = led
        self._busy: list[Flight] = []
        """Being loaded by another process."""
        self._unconfirmed: dict[Flight, str] = {}
        """In need of a barrier on that key."""
        self.outcomes: dict[str, Outcome[Any]] = {}

    @property
    def _time_left(self) -> float:
        return max(self._deadline - monotonic(), 0)

    async def begin(self, ids: list[str]) -> tuple[list[tuple[Flight, Heard]], list[Flight]]:
        """Asks for the keys that this call leads. Also returns the flights that it follows."""
        if self._asker.local is not None:
            key = self._store.table.keys.key
            self.outcomes |= {id: kept for id in ids if (kept := self._asker.kept(key(id)))}
        joined = [self._asker.join_flight(id) for id in ids if id not in self.outcomes]
        led = [flight for flight, is_leader in joined if is_leader]
        self._led += led
        return await self._ask(led), [flight for flight, is_leader in joined if not is_leader]

    async def run(self, heard: list[tuple[Flight, Heard]], followed: list[Flight]) -> None:
        while heard or followed:
            await self._lead(heard)
            heard, followed = await self.begin(await self._follow(followed))

    async def _ask(self, flights: list[Flight]) -> list[tuple[Flight, Heard]]:
        replies = await self._link.run_all([self._asker.ask(flight) for flight in flights])
        heard = []
        for flight, reply in zip(flights, replies, strict=True):
            if isinstance(reply, ServerError):
                raise reply
            heard.append((flight, reply))
        return heard

    async def _lead(self, heard: list[tuple[Flight, Heard]]) -> None:
        await self._settle(heard)
        while self._unconfirmed or (self._busy and self._time_left):
            if self._unconfirmed:
                again = await self._confirm()
            else:
                await self._settle([await self._await_fill(self._busy.pop())])
                again, self._busy = self._busy, []
            await self._settle(await self._ask(again))
        while self._busy:
            self._finish(self._busy.pop(), Outcome(Status.BUSY, retry_after=RETRY_AFTER))

    async def _await_fill(self, flight: Flight) -> tuple[Flight, Heard]:
        wait = min(self._time_left, LONGEST_WAIT) or 0.001
        heard: Heard = Answer("BUSY")
        start = monotonic()
        try:
            heard = await self._link.run(self._asker.ask(flight, wait), wait)
        except UnavailableError as error:
            log.debug("%s", error)
        if isinstance(heard, Answer) and heard.status == "BUSY":
            # Keeps a caller who cannot block on the server from asking in a tight loop.
            await self._link.runtime.sleep(max(min(start + POLL - monotonic(), self._time_left), 0))
        return flight, heard

    async def _confirm(self) -> list[Flight]:
        """Returns the reads that needed a barrier, each with its proof or with none."""
        doubted, self._unconfirmed = self._unconfirmed, {}
        proofs = await self._session.barriers.proofs(set(doubted.values()))
        for flight, key in doubted.items():
            flight.after = proofs.get(key, NO_PROOF)
            self._store.counts["unconfirmed"] += key not in proofs
        return list(doubted)

    async def _follow(self, flights: list[Flight]) -> list[str]:
        """Returns the ids that must be asked for again."""
        # The leader may need a whole timeout to find that Redis is down, and two barriers.
        settings = self._session.settings
        patience = monotonic() + self._time_left + settings.timeout + 2 * settings.confirm_wait
        again = []
        for flight in flights:
            limit = flight.begun + self._store.table.load_timeout
            wait = max(min(patience, limit) - monotonic(), 0)
            if not await flight.until_over(self._link.runtime, wait) and patience < limit:
                self.outcomes[flight.id] = Outcome(Status.BUSY, retry_after=RETRY_AFTER)
                continue
            result = flight.result_for(self._asker.caller, self._asker.asked_at)
            if result is None:
                again.append(flight.id)
            elif isinstance(result, Exception):
                raise result
            elif outcome := self._asker.own_copy(result.status, result._data, result.retry_after):
                self.outcomes[flight.id] = outcome
            else:
                again.append(flight.id)
        return again

    async def _settle(self, heard: list[tuple[Flight, Heard]]) -> None:
        """Finishes every read that need not wait, loading where it must."""
        misses: dict[Flight, Lease] = {}
        refreshes: dict[str, Lease] = {}
        unguarded: dict[Flight, bool] = {}
        for flight, answer in heard:
            if isinstance(answer, Outcome):
                self._finish(flight, answer)
            elif isinstance(answer, Due):
                self._finish(flight, answer.outcome)
                refreshes[flight.id] = answer.lease
            elif answer.lease:
                misses[flight] = answer.lease
            elif answer.status in (UNGUARDED, OUTAGE):
                unguarded[flight] = answer.status == OUTAGE
            elif answer.status == UNCONFIRMED:
                self._unconfirmed[flight] = answer.barrier
            else:
                self._busy.append(flight)
        if refreshes and not self._store.refresh_inline:
            await self._loader.refresh_in_background(refreshes)
            refreshes = {}
        # A loader's read of its own keys is part of a load that is allowed.
        needs_permit = not nesting.holds(nesting.OUTAGE_PERMIT) and not all(
            nesting.holds(flight.key) for flight in unguarded
        )
        with (
            nesting.holding(it.key for it in self._led if not it.is_over),
            self._loader.renewing([*misses.values(), *refreshes.values()]),
        ):
            if misses:
                leases = {flight.id: lease for flight, lease in misses.items()}
                loaded = await self._loader.load_missing(leases)
                self._finish_loaded({flight: loaded[flight.id] for flight in misses})
            if refreshes:
                # Followers already have the old values, and so does this caller if it fails.
                self.outcomes |= await self._loader.refresh(refreshes)
            if unguarded:
                await self._load_unguarded(unguarded, needs_permit)
        # Those that came with a value we could not serve, or that the refresh pool had no room for.
        unused = [lease.release() for lease in self._asker.leases if lease.is_owed]
        self._asker.leases.clear()
        await self._link.run_all(unused)

    async def _load_unguarded(self, flights: dict[Flight, bool], needs_permit: bool) -> None:
        ids = {flight.id: is_outage for flight, is_outage in flights.items()}
        loaded = await self._loader.load_unguarded(ids, self._time_left if needs_permit else None)
        limited = [Loaded(Outcome(Status.LIMITED, retry_after=RETRY_AFTER))] * len(ids)
        self._finish_loaded(dict(zip(flights, loaded or limited, strict=True)))

    def _finish_loaded(self, loads: dict[Flight, Loaded]) -> None:
        for flight, loaded in loads.items():
            shared = None if self._loader.is_private else loaded.result
            flight.land(shared, loaded.is_outdated or self._asker.is_dated(loaded.result))
        for flight, loaded in loads.items():
            if isinstance(loaded.result, Exception):
                raise loaded.result
            self.outcomes[flight.id] = loaded.result

    def _finish(self, flight: Flight, outcome: Outcome[Any]) -> None:
        flight.land(outcome, self._asker.is_dated(outcome))
        self.outcomes[flight.id] = outcome
