"""Asks the server for one key, with the fallbacks for a filter in another slot, a server that
refuses writes, and a module without GATE or BRIEF."""

from contextlib import suppress
from time import monotonic
from typing import Any

from .._connection.failures import WRITES_REFUSED, is_unknown_option
from .._connection.link import Link, Talk
from .._connection.runtime import Command
from ..errors import RejectedError, ServerError, UnavailableError
from .leases import Lease
from .table import Table

UNGUARDED = "unguarded"
"""Nothing may be served, and there is no lease to be had: load, and keep nothing."""

# How long a module that lacked an option is taken to lack it. It may be upgraded meanwhile.
_RETRY = 60.0


class Answer:
    """A reply to a read."""

    __slots__ = ("data", "is_frozen", "is_tagged", "lease", "ms", "status")

    def __init__(
        self,
        status: str,
        data: bytes | None = None,
        lease: Lease | None = None,
        ms: int = 0,
        is_tagged: bool = False,
        is_frozen: bool = False,
    ) -> None:
        self.status = status
        self.data = data
        self.lease = lease
        self.ms = ms
        self.is_tagged = is_tagged
        self.is_frozen = is_frozen


class Question:
    """How one call reads a table. `leases` collects what it is granted."""

    __slots__ = ("_is_fresh", "_lacking", "_leases", "_link", "_tail")

    def __init__(
        self,
        link: Link,
        table: Table,
        lacking: dict[str, float],
        leases: list[Lease],
        fresh: bool,
        caller: str | None,
    ) -> None:
        self._link = link
        self._leases = leases
        self._lacking = lacking
        self._is_fresh = fresh
        self._tail: Command = (*table.lease_option, "FRESH") if fresh else table.lease_option
        if caller is not None:
            # Last: Redis takes the word after a caller named `filter` for a key.
            self._tail += ("CALLER", caller)

    def ask(self, id: str, key: str, filter: str | None) -> Talk[Answer]:
        """Never blocks on the server. An outage is UNGUARDED."""
        try:
            return (yield from self.get(id, key, filter, ()))
        except UnavailableError as error:
            if error.code not in WRITES_REFUSED:
                return Answer(UNGUARDED)
        try:
            answer = self._answer(key, (yield ("GUARD.GET_RO", key)))
        except UnavailableError:
            return Answer(UNGUARDED)
        # No holder can fill a server that refuses writes.
        if answer.status in ("MISS", "BUSY") or (answer.status == "STALE" and self._is_fresh):
            return (yield from self._check_before_load(id, filter, Answer(UNGUARDED)))
        return answer

    def get(self, id: str, key: str, filter: str | None, wait: Command) -> Talk[Answer]:
        if filter is None:
            return (yield from self._get(key, (), wait))
        # A key and its filter cannot share a command across slots, nor while their slot moves.
        if self._link.topology.can_share_command(key, filter):
            try:
                return (yield from self._get(key, ("FILTER", filter, id), wait))
            except UnavailableError as error:
                if error.code != "TRYAGAIN":
                    raise
        if self._has("GATE"):
            try:
                # A waiter has just been told that nothing is cached.
                if not wait:
                    answer = yield from self._get(key, ("GATE", "UNCHECKED"), wait)
                    if answer.status != "UNCHECKED":
                        return answer
                word, age = yield from gate(filter, id)
                answer = yield from self._get(key, ("GATE", word), wait)
                if answer.status == "ABSENT":
                    answer.ms = age
                return answer
            except RejectedError as error:
                self._note_lack(error, "GATE")
        answer = yield from self._get(key, (), wait)
        is_miss = answer.status == "MISS"
        return (yield from self._check_before_load(id, filter, answer)) if is_miss else answer

    def _get(self, key: str, gate: Command, wait: Command) -> Talk[Answer]:
        if not wait and self._has("BRIEF"):
            try:
                return self._answer(key, (yield ("GUARD.GET", key, *gate, "BRIEF", *self._tail)))
            except RejectedError as error:
                self._note_lack(error, "BRIEF")
        return self._answer(key, (yield ("GUARD.GET", key, *gate, *wait, *self._tail)))

    def _answer(self, key: str, reply: Any) -> Answer:
        if type(reply) is bytes:
            return Answer("HIT", reply)
        if reply is None:
            # There was no connection to wait on.
            return Answer("BUSY")
        status, data, token, ms, *more = reply
        lease = Lease(key, token) if token else None
        if lease:
            self._leases.append(lease)
        return Answer(status.decode(), data, lease, ms, bool(more and more[0]))

    def _check_before_load(self, id: str, filter: str | None, answer: Answer) -> Talk[Answer]:
        """For a read that the server did not gate."""
        word, age = (yield from gate(filter, id)) if filter else (b"OPEN", 0)
        if word != b"ABSENT":
            return answer
        if answer.lease:
            with suppress(ServerError):
                yield from answer.lease.release()
        # A server that refuses writes takes no marks, so there is none to wait for.
        return Answer("ABSENT", ms=age, is_frozen=answer.status == UNGUARDED)

    def _has(self, option: str) -> bool:
        return not self._lacking or self._lacking.get(option, 0) < monotonic()

    def _note_lack(self, error: RejectedError, option: str) -> None:
        if not is_unknown_option(error, option):
            raise error
        self._lacking[option] = monotonic() + _RETRY


def gate(filter: str, id: str) -> Talk[tuple[bytes, int]]:
    """The filter's answer, with the age of its mark or 0. Like the server's gate, it fails open."""
    try:
        try:
            word, age = yield ("GUARD.BFCHECK", filter, id, "AGE")
            return word, age
        except RejectedError as error:
            if error.code != "ERR":
                raise
        # During an upgrade the filter's node may still lack AGE.
        return (b"MAYBE" if (yield ("GUARD.BFCHECK", filter, id)) else b"ABSENT"), 0
    except ServerError:
        return b"OPEN", 0
