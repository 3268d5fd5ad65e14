"""Finds each key's flight, and asks Redis for the keys that a call leads."""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any, TypedDict

from .. import _transactions as transactions
from .._client.flights import Flight
from .._client.local import Entry
from .._client.store import Store
from .._commands.ask import CONSISTENT, OUTAGE, UNCONFIRMED, UNGUARDED, Answer, Question
from .._commands.leases import Lease
from .._connection.link import Operation, log
from .._rows.typed import codec_of_loader
from ..errors import ServerError
from ..values import Duration, Outcome, Status
from . import nesting

# For the refusals that the server gives no time for.
RETRY_AFTER = 1.0
_NOT_FOUND = ("NULL", "ABSENT", "INVALID")
_REFUSED = ("FAILED", "LIMITED", "CHALLENGE")


class ReadOptions(TypedDict, total=False):
    fresh: bool
    max_staleness: Duration | None
    caller: str | None
    probe: bool


@dataclass(slots=True)
class Due:
    """A value to serve, with the lease to refresh it."""

    outcome: Outcome[Any]
    lease: Lease


Heard = Outcome[Any] | Due | Answer
"""An outcome if nothing is left to do."""


class Asker:
    """One call's options, and the leases that it has been granted."""

    def __init__(
        self,
        store: Store,
        load: Callable[[Any], Any],
        is_batch: bool = False,
        *,
        fresh: bool = False,
        caller: str | None = None,
        probe: bool = True,
        max_staleness: Duration | None = None,
    ) -> None:
        self.store = store
        self.session = store.client.session()
        self.load, self.is_batch = load, is_batch
        self.codec = store.codec or codec_of_loader(load, is_batch)
        self._is_fresh = bool(fresh)
        self._max_staleness = (
            store.max_staleness if max_staleness is None else store.spell_staleness(max_staleness)
        )
        self.caller = caller
        self.local = None if self._max_staleness else self.session.local
        self.may_probe = probe
        self.asked_at = monotonic()
        self.leases: list[Lease] = []

    def abandon(self, led: list[Flight]) -> None:
        for flight in led:
            if not flight.is_over:
                flight.land(None)
        self.session.link.send_and_forget([it.unlock for it in self.leases if it.is_owed])

    def join_flight(self, id: str) -> tuple[Flight, bool]:
        """The key's flight, and whether this call leads it."""
        key, flights = self.store.table.keys.key(id), self.session.flights
        ours = Flight(flights, id, key, self._max_staleness or self._is_fresh, self.caller)
        # The flight's leader may be waiting for the loader that we are in, or for its permit.
        if nesting.frames() and (nesting.holds(key) or nesting.holds(nesting.OUTAGE_PERMIT)):
            return ours, True
        if transactions.covers(key):
            return ours, True
        flight = flights.setdefault(ours.route, ours)
        if ours.begun - flight.begun >= self.store.table.load_timeout:
            # Its loader may never return.
            flight = flights[ours.route] = ours
        return flight, flight is ours

    def own_copy(
        self, status: Status, data: bytes | None, retry_after: float | None = None
    ) -> Outcome[Any] | None:
        """With a row that the caller is free to change. None if this call cannot decode it."""
        try:
            row = None if data is None else self.codec.decode(data)
        except Exception:
            return None
        return Outcome(status, row, data, retry_after)

    def is_dated(self, result: Outcome[Any] | Exception) -> bool:
        """Whether what this call has found is of no use to a caller who began after it."""
        if isinstance(result, Outcome):
            if result._data is not None:
                return self._max_staleness is not None
            if result.status not in (Status.NULL, Status.ABSENT):
                return False
        # An own error, such as "not found", is a fact about the row.
        elif not self.store.is_own_error(result):
            return False
        return self._max_staleness is not None or self.doubts_absence

    @property
    def doubts_absence(self) -> bool:
        """Whether "no such row" is good only for a read that began before it was found."""
        may_be_followed = self.store.table.is_followed is not False
        return may_be_followed and self.session.settings.confirmations > 0

    def kept(self, key: str, in_outage: bool = False) -> Outcome[Any] | None:
        """From the local cache."""
        if self.local is None or self._is_fresh:
            return None
        entry = self.local.get_in_outage(key) if in_outage else self.local.get(key)
        if entry is None or (entry.data is None and self.doubts_absence) or self.bypasses(key):
            return None
        is_stale = in_outage and entry.data is not None
        return self.own_copy(Status.STALE if is_stale else entry.status, entry.data)

    def bypasses(self, key: str) -> bool:
        """Whether a write of the key is still to be made, or to be committed."""
        return self.session.pending.covers(self.store.table, key) or transactions.covers(key)

    def ask(self, flight: Flight, wait: float = 0) -> Operation[Heard]:
        """What Redis answers, less what this process must not serve."""
        # Redis may answer a waiter with a value that has been replaced since.
        return self._ask(flight, wait) if self.local is None or wait else self._ask_and_keep(flight)

    def _ask_and_keep(self, flight: Flight) -> Operation[Heard]:
        assert self.local is not None
        # Before the look at pending writes: one that is kept later voids this entry.
        entry = self.local.begin(self.store.table.keys.prefix, flight.key)
        try:
            heard = yield from self._ask(flight, 0, entry)
        finally:
            self.local.end(entry)
        if isinstance(heard, Answer) and heard.status == OUTAGE:
            return self.kept(flight.key, in_outage=True) or heard
        return heard

    def _keep(self, entry: Entry | None, answer: Answer) -> None:
        if entry is None or self.local is None or answer.status == OUTAGE:
            return
        is_absence = answer.status in ("NULL", "ABSENT") and not self.doubts_absence
        if is_absence or (answer.status == "HIT" and not answer.lease):
            self.local.keep(entry, Status(answer.status), answer.data, answer.ms, answer.is_tagged)
        else:
            self.local.invalidate(entry.key)

    def _ask(self, flight: Flight, wait: float, entry: Entry | None = None) -> Operation[Heard]:
        store, session, key = self.store, self.session, flight.key
        pending, confirms = session.pending, session.settings.confirmations > 0
        most, after = self._max_staleness, flight.after
        # A repeated read's caller has been checked and counted once.
        caller = None if after and not most else self.caller
        filter = store.table.keys.filter_for(flight.id)
        question = Question(
            session.link, store.table, self.leases, self._is_fresh, confirms, caller, most, after
        )
        question.is_brief = entry is None
        while True:
            if self.bypasses(key) or (nesting.frames() and nesting.holds(key)):
                return Answer(UNGUARDED)
            if most == CONSISTENT and not after and store.is_one_table:
                return Answer(UNCONFIRMED, barrier=store.table.keys.prefix)
            shuns_tagged = pending.tags > 0
            answer = yield from question.ask(flight.id, key, filter, wait)
            if answer.is_tagged and shuns_tagged:
                return Answer(UNGUARDED)
            self._keep(entry, answer)
            if answer.status in _NOT_FOUND:
                return Outcome(Status(answer.status))
            if answer.status in _REFUSED:
                return Outcome(Status(answer.status), retry_after=answer.ms / 1000 or RETRY_AFTER)
            if answer.data is None:
                return answer
            try:
                row = self.codec.decode(answer.data)
            except Exception as error:
                log.debug("the value of %r cannot be decoded: %s", key, type(error).__name__)
            else:
                # A newer server's statuses too: a value is ours to serve.
                status = Status.HIT if answer.status == "HIT" else Status.STALE
                outcome = Outcome(status, row, answer.data)
                return Due(outcome, answer.lease) if answer.lease else outcome
            if wait:
                return Answer("BUSY")
            if not flight.may_remove:
                return Answer(UNGUARDED)
            flight.may_remove = False
            if self.local is not None:
                self.local.invalidate(key)
            try:
                yield ("GUARD.INVALIDATE", key)
            except ServerError:
                return Answer(UNGUARDED)
