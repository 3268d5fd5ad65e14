"""Asks the server for one key, also with a filter in another slot, or when it refuses writes."""

from dataclasses import dataclass
from typing import Any

from .._checks import spell
from .._connection.failures import WRITES_REFUSED
from .._connection.link import Link, Operation
from .._connection.runtime import Command
from ..errors import ServerError, UnavailableError
from .leases import Lease
from .table import Table

UNGUARDED = "unguarded"
"""Nothing may be served, and there is no lease to be had: load, and keep nothing."""
OUTAGE = "outage"
"""As UNGUARDED, since Redis is down or takes no fill. The local cache may stand in."""
UNCONFIRMED = "unconfirmed"
"""To be read again after a barrier."""
NO_PROOF = b"none"
"""For AFTER, from a read that has passed no barrier."""
CONSISTENT = "0ms"
"""The MAXSTALE that always needs a barrier."""


@dataclass(slots=True)
class Answer:
    """A reply to a read."""

    status: str
    data: bytes | None = None
    lease: Lease | None = None
    ms: int = 0
    is_tagged: bool = False
    barrier: str = ""
    """The key to await, with UNCONFIRMED."""


@dataclass(slots=True)
class Question:
    """How one call reads a table. `leases` collects what it is granted."""

    link: Link
    table: Table
    leases: list[Lease]
    is_fresh: bool
    confirms: bool
    caller: str | None
    max_staleness: str | None
    after: bytes | None
    is_brief: bool = True
    """A local cache needs more: the time that a hit has left."""

    def ask(self, id: str, key: str, filter: str | None, wait: float) -> Operation[Answer]:
        """In an outage, a waiter gets the error."""
        flags = ("BRIEF",) * self.is_brief + ("FRESH",) * self.is_fresh
        options = (*flags, *self.table.lease_option, *(("WAIT", spell(wait)) if wait else ()))
        if self.after:
            options += ("AFTER", self.after)
        if self.max_staleness:
            options += ("MAXSTALE", self.max_staleness)
        if self.caller is not None:
            # Last: Redis takes the word after a caller named `filter` for a key.
            options += ("CALLER", self.caller)
        try:
            return (yield from self._read("GUARD.GET", id, key, filter, options, wait))
        except UnavailableError as error:
            if wait:
                raise
            # Nothing is known to be current on a server that takes no writes.
            if error.code not in WRITES_REFUSED or self.max_staleness:
                return Answer(OUTAGE)
        # GET_RO takes no proof.
        self.after = None
        try:
            answer = yield from self._read("GUARD.GET_RO", id, key, filter, flags, 0)
        except UnavailableError:
            return Answer(OUTAGE)
        # A server that refuses writes takes no fill and no mark, so there is none to wait for.
        return Answer(OUTAGE) if answer.status in ("MISS", "BUSY", UNCONFIRMED) else answer

    def _read(
        self, name: str, id: str, key: str, filter: str | None, options: Command, wait: float
    ) -> Operation[Answer]:
        if filter is None:
            return self._answer(key, (yield (name, key, *options)))
        # A key and its filter cannot share a command across slots, nor while their slot moves.
        if self.link.topology.can_share_command(key, filter):
            try:
                reply = yield (name, key, "FILTER", filter, id, *options)
                return self._answer(key, reply, filter)
            except UnavailableError as error:
                if error.code != "TRYAGAIN":
                    raise
        # A waiter has just been told that nothing is cached.
        if not wait:
            answer = self._answer(key, (yield (name, key, "GATE", "UNCHECKED", *options)))
            if answer.status != "UNCHECKED":
                return answer
        word, mark_age = yield from self._gate(filter, id)
        return self._answer(key, (yield (name, key, "GATE", word, *options)), filter, mark_age)

    def _gate(self, filter: str, id: str) -> Operation[tuple[bytes, int]]:
        """The filter's answer, and its mark's age or 0. Like the server's gate, it fails open."""
        after = ("AFTER", self.after) if self.after else ()
        try:
            word, age = yield ("GUARD.BFCHECK", filter, id, "AGE", *after)
        except ServerError:
            return b"OPEN", 0
        return word, age

    def _answer(self, key: str, reply: Any, filter: str = "", mark_age: int = 0) -> Answer:
        """`mark_age` comes with a GATE, since the key's node cannot know it."""
        if type(reply) is bytes:
            return Answer("HIT", reply)
        if reply is None:
            # There was no connection to wait on.
            return Answer("BUSY")
        status, data, token, ms, *more = reply
        if data is None and status != b"UNCHECKED":
            is_marked = status == b"ABSENT" and (ms or mark_age)
            named = more[2] if len(more) > 2 else None
            barrier = self.table.barrier_for(key, named, filter if is_marked else "")
            if status == b"UNCONFIRMED":
                return Answer(UNCONFIRMED, barrier=barrier or self.table.keys.prefix)
            is_doubted = status in (b"NULL", b"ABSENT") and self.confirms and not self.after
            if is_doubted and barrier:
                return Answer(UNCONFIRMED, barrier=barrier)
            if status == b"BYPASS":
                return Answer(UNGUARDED)
        lease = Lease(key, token, (more[1] if len(more) > 1 else ms) / 1000) if token else None
        if lease:
            self.leases.append(lease)
        return Answer(status.decode(), data, lease, ms, bool(more and more[0]))
