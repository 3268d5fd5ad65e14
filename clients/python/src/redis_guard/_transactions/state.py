"""What is known of one transaction, and which ones the running code has used."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import Any, ClassVar, Protocol

from .._connection.link import log
from .._connection.runtime import Work
from ..errors import ServerError

Suspend = Callable[[Awaitable[Any]], object]
"""Lets code that is not a coroutine wait, on its event loop."""

# A transaction that only reads may stay open for as long as the process lives.
_MOST_REPEATS = 10_000
_SETTLE = 2.0
# What is known to change no row. A comment may stand first.
_READS = re.compile(
    r"(?:[\s(]|/\*.*?\*/|--[^\n]*)*+(SELECT|WITH|SHOW|SET|PRAGMA|BEGIN|SAVEPOINT|RELEASE|ROLLBACK)\b",
    re.IGNORECASE | re.DOTALL,
)
_ANOTHER_STATEMENT = re.compile(r";\s*\S")
_CHANGES = re.compile(r"\b(INSERT|UPDATE|DELETE|MERGE)\b", re.IGNORECASE)


def may_write(sql: object) -> bool:
    start = _READS.match(sql) if isinstance(sql, str) else None
    if not start or _ANOTHER_STATEMENT.search(start.string):
        return True
    return start[1].upper() == "WITH" and bool(_CHANGES.search(start.string))


class Owner(Protocol):
    def carry_out(self, work: Work[None], suspend: Suspend | None) -> None: ...


@dataclass(eq=False)
class Repeat:
    """A write to make when a transaction ends."""

    owner: Owner
    keys: Collection[str] | None
    """None if they are not known."""
    make: Callable[[set[str]], Work[object]]
    """It is given the keys to spare."""


class Transaction:
    usual_settle: ClassVar[float] = 0
    """For writes that name none. It is set once this process has read from a snapshot."""

    def __init__(self) -> None:
        self.has_ended = False
        self._snapshot_at: float | None = None
        self.has_sent_a_write = False
        self.repeats: list[Repeat] = []
        self.spared: set[str] = set()
        """Keys that were given a value after their removal."""
        self.undos: list[Repeat] | None = None
        """To make after a rollback. None where a rollback is not heard of."""
        self._keys: set[str] = set()
        self._has_unknown_keys = False

    @property
    def is_open(self) -> bool:
        return not self.has_ended

    @property
    def has_written(self) -> bool:
        return self.has_sent_a_write

    def note_snapshot(self) -> None:
        """Its later reads may give rows as they are now."""
        self._snapshot_at = self._snapshot_at or monotonic()
        Transaction.usual_settle = _SETTLE

    def is_older_than(self, seconds: float) -> bool:
        return self._snapshot_at is not None and monotonic() - self._snapshot_at >= seconds

    def join(self) -> None:
        if self not in (others := seen()):
            _seen.set((*(it for it in others if it.is_open), self))

    def add(self, repeat: Repeat) -> None:
        if len(self.repeats) >= _MOST_REPEATS and not self.has_written:
            self.repeats, self._keys = [], set()
        self.repeats.append(repeat)
        if repeat.keys is None:
            self._has_unknown_keys = True
            self.spared.clear()
        else:
            self._keys.update(repeat.keys)
            self.spared.difference_update(repeat.keys)

    def covers(self, key: str) -> bool:
        return (self._has_unknown_keys or key in self._keys) and self.is_open and self.has_written

    def end(self, may_be_committed: bool, suspend: Suspend | None = None) -> None:
        repeats, self.repeats, self.has_ended = self.repeats, [], True
        if may_be_committed:
            carry_out(repeats, self.spared, suspend)


_seen: ContextVar[tuple[Transaction, ...]] = ContextVar("redis_guard_transactions", default=())
seen = _seen.get


def covers(key: str) -> bool:
    """Whether the caller has changed that key's row, which others cannot see yet."""
    transactions = seen()
    return bool(transactions) and any(it.covers(key) for it in transactions)


def carry_out(repeats: list[Repeat], spared: set[str], suspend: Suspend | None = None) -> None:
    for owner in dict.fromkeys(it.owner for it in repeats):
        owner.carry_out(_make_all([it for it in repeats if it.owner is owner], spared), suspend)


async def _make_all(repeats: Iterable[Repeat], spared: set[str]) -> None:
    for repeat in repeats:
        try:
            await repeat.make(spared)
        except ServerError as error:
            # The transaction is over, so its caller must not take it for failed.
            log.warning("a write at the end of a transaction failed: %s", error)
