"""The reads under way in this process, so that callers of one key share one request.

There is no lock. Each step is one operation on a dict or a list, and the worst that a race can do
is to send a second request.
"""

from time import monotonic
from typing import Any

from .._connection.runtime import Runtime, Signal
from ..values import Outcome, Status

Freshness = bool | str
"""Whether a read wants a fresh value, or its MAXSTALE."""
Flights = dict[tuple[str, Freshness], "Flight"]
"""By key. Reads share a request only if they ask the same of it."""


def detach(flights: Flights, key: str) -> None:
    """After a write, later callers must not join a read that began before it."""
    # No later caller takes the outcome of a read with `max_staleness` in any case.
    flights.pop((key, False), None)
    flights.pop((key, True), None)


class Flight:
    """One key's request, led by the caller who came first."""

    is_over = False
    result: Outcome[Any] | Exception | None = None
    is_outdated = False
    """The row may have changed since the flight began, and whoever asked later may know."""
    may_remove = True
    """Spent on the one removal of an undecodable value that a read may make."""
    after: bytes | None = None
    """What its barrier gave, once it has waited for one."""

    def __init__(
        self, flights: Flights, id: str, key: str, freshness: Freshness, caller: str | None
    ) -> None:
        self.id = id
        self.key = key
        self.route = (key, freshness)
        self.begun = monotonic()
        self._flights = flights
        self._caller = caller
        self._followers: list[Signal] = []

    def land(self, result: Outcome[Any] | Exception | None, is_outdated: bool = False) -> None:
        """With None, its followers try for themselves."""
        # Leaves the table first, or a follower who must ask again would find this flight.
        if self._flights.get(self.route) is self:
            self._flights.pop(self.route, None)
        self.result, self.is_outdated = result, is_outdated
        self.is_over = True
        for follower in self._followers:
            follower.set()

    async def until_over(self, runtime: Runtime, timeout: float) -> bool:
        signal = runtime.signal()
        self._followers.append(signal)
        return self.is_over or await signal.wait(timeout)

    def result_for(self, caller: str | None, asked_at: float) -> Outcome[Any] | Exception | None:
        """None if there is none that is good for this caller, who must then ask again."""
        if not self.is_over or (self.is_outdated and asked_at >= self.begun):
            return None
        result = self.result
        personal = (Status.LIMITED, Status.CHALLENGE)
        is_personal = isinstance(result, Outcome) and result.status in personal
        return None if is_personal and caller != self._caller else result
