"""Finds each key's flight, and asks Redis for the keys that a call leads."""

from collections.abc import Callable
from time import monotonic
from typing import Any

from .._checks import spell
from .._client.store import Store
from .._commands.ask import UNGUARDED, Answer, Question
from .._commands.leases import Lease
from .._connection.link import Talk, log
from ..errors import ServerError
from ..values import Outcome, Status
from . import nesting
from .flights import Flight

# For the refusals that the server gives no time for.
RETRY_AFTER = 1.0
_NOT_FOUND = ("NULL", "ABSENT", "INVALID")
_REFUSED = ("FAILED", "LIMITED", "CHALLENGE")

Heard = Outcome[Any] | Answer
"""An outcome if nothing is left to do."""


class Asker:
    """One call's options, and the leases that it has been granted."""

    def __init__(
        self, store: Store, load: Callable[[Any], Any], fresh: bool, caller: str | None, probe: bool
    ) -> None:
        self.store = store
        self.session = store.client.session()
        self.load = load
        self._is_fresh = fresh
        self.caller = caller
        self.may_probe = probe
        self.asked_at = monotonic()
        self.leases: list[Lease] = []

    def abandon(self, led: list[Flight]) -> None:
        for flight in led:
            if not flight.is_over:
                flight.land(None)
        self.session.link.send_and_forget([it.unlock for it in self.leases if it.is_owed])

    def seat(self, id: str) -> tuple[Flight, bool]:
        """The key's flight, and whether this call leads it."""
        key, flights = self.store.table.keys.key(id), self.session.flights
        ours = Flight(flights, id, key, self._is_fresh, self.caller)
        # The flight's leader may be waiting for the loader that we are in, or for its turn.
        if nesting.frames() and (nesting.holds(key) or nesting.holds(nesting.OUTAGE_TURN)):
            return ours, True
        flight = flights.setdefault(ours.route, ours)
        return flight, flight is ours

    def ask(self, flight: Flight, wait: float = 0) -> Talk[Heard]:
        """What Redis answers, less what this process must not serve."""
        store, session, key = self.store, self.session, flight.key
        pending, link = session.pending, session.link
        # An admitted read's caller has been counted once.
        caller = None if flight.is_admitted else self.caller
        question = Question(link, store.table, session.lacking, self.leases, self._is_fresh, caller)
        while True:
            if pending.covers(store.table, key) or (nesting.frames() and nesting.holds(key)):
                return Answer(UNGUARDED)
            shuns_tagged = pending.tags > 0
            filter = None if flight.is_admitted else store.filter_for(flight.id, session)
            if wait:
                answer = yield from question.get(flight.id, key, filter, ("WAIT", spell(wait)))
            else:
                answer = yield from question.ask(flight.id, key, filter)
            if answer.is_tagged and shuns_tagged:
                return Answer(UNGUARDED)
            if answer.data is None:
                # The reply may have come from a restarted server, over a new connection.
                if (
                    answer.status == "ABSENT"
                    and filter
                    and not store.filter_for(flight.id, session)
                ):
                    continue
                return self._without_value(answer)
            try:
                row = store.codec.decode(answer.data)
            except Exception as error:
                log.debug("the value of %r cannot be decoded: %r", key, error)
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
            try:
                yield ("GUARD.INVALIDATE", key)
            except ServerError:
                return Answer(UNGUARDED)

    def _without_value(self, answer: Answer) -> Heard:
        if answer.status == "ABSENT" and answer.ms and self.session.settings.confirmations:
            return Answer(UNGUARDED) if answer.is_frozen else answer
        if answer.status in _NOT_FOUND:
            return Outcome(Status(answer.status))
        if answer.status in _REFUSED:
            return Outcome(Status(answer.status), retry_after=answer.ms / 1000 or RETRY_AFTER)
        return answer


class Due(Answer):
    """A value to serve, with the lease to refresh it."""

    def __init__(self, outcome: Outcome[Any], lease: Lease) -> None:
        super().__init__(outcome.status, lease=lease)
        self.outcome = outcome
