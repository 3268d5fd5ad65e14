"""The writes that Redis has not taken yet. Reads bypass whatever those would change."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from .._commands.table import Table
from .._connection.link import log


@dataclass(eq=False)
class RowWrite:
    table: Table
    id: str


@dataclass(eq=False)
class TagWrite:
    tag: bytes
    soft: float
    """0 is hard."""
    settle: float


@dataclass(eq=False)
class Clearing:
    table: Table
    is_repeat: bool = False
    """The one at the end of a settle window."""
    lossy_shards: frozenset[str] = frozenset()
    """Of filters that lack the ids of dropped writes. Their gates are opened first."""
    spared: frozenset[str] = frozenset()


Write: TypeAlias = RowWrite | TagWrite | Clearing


def _subject(write: Write) -> tuple[type, object]:
    """There is one write for each."""
    match write:
        case RowWrite(table, id):
            return RowWrite, table.keys.key(id)
        case TagWrite(tag):
            return TagWrite, tag
        case Clearing(table):
            return Clearing, table.keys.prefix


def _merged(write: Write, earlier: Write | None) -> Write:
    """A new write that does the work of both."""
    if isinstance(write, TagWrite) and isinstance(earlier, TagWrite):
        return TagWrite(write.tag, min(write.soft, earlier.soft), max(write.settle, earlier.settle))
    if isinstance(write, RowWrite) and isinstance(earlier, RowWrite) and earlier.table.keys.filter:
        return RowWrite(write.table if write.table.keys.filter else earlier.table, write.id)
    if isinstance(write, Clearing) and isinstance(earlier, Clearing):
        is_repeat = write.is_repeat and earlier.is_repeat
        return Clearing(
            write.table, is_repeat, write.lossy_shards | earlier.lossy_shards, write.spared
        )
    return write


class Pending:
    def __init__(self, capacity: int, inherited: "Pending | None") -> None:
        """`inherited` is from before a fork, or from another event loop."""
        self._capacity = capacity
        self._mutex = threading.Lock()
        self._writes: dict[tuple[type, object], Write] = {}
        self._is_being_retried = False
        self.rows = self.tags = 0
        self.dropped: int = inherited.dropped if inherited else 0
        for write in inherited.writes() if inherited else ():
            self._insert(write)

    def writes(self) -> list[Write]:
        return list(self._writes.copy().values())

    def keep(self, write: Write, tables: Iterable[Table]) -> None:
        """Past the capacity, whole caches are cleared instead, except those that are stores."""
        with self._mutex:
            is_full = (
                self.rows + self.tags >= self._capacity and _subject(write) not in self._writes
            )
            if is_full and isinstance(write, RowWrite):
                self._overflow([write.table], write.table.keys.filters)
            elif is_full and isinstance(write, TagWrite):
                self._overflow(tables, [])
            else:
                self._insert(write)

    def begin_retries(self) -> bool:
        """True if the caller must start them."""
        with self._mutex:
            must_start = bool(self._writes) and not self._is_being_retried
            self._is_being_retried |= must_start
            return must_start

    def goes_on(self) -> bool:
        """When there is nothing, the retries must end."""
        with self._mutex:
            self._is_being_retried = bool(self._writes)
            return self._is_being_retried

    def settle(self, write: Write) -> None:
        """An attempt does not settle a write that came after it began."""
        with self._mutex:
            if self._writes.get(subject := _subject(write)) is write:
                del self._writes[subject]
                self._count(write, -1)

    def covers(self, table: Table, key: str) -> bool:
        writes = self._writes
        return bool(writes) and (
            (RowWrite, key) in writes or (Clearing, table.keys.prefix) in writes
        )

    def _overflow(self, tables: Iterable[Table], shards: list[str]) -> None:
        self.dropped += 1
        for table in (it for it in tables if not it.is_store):
            if _subject(Clearing(table)) not in self._writes:
                message = "writes are being dropped, with %d pending: %r is bypassed until cleared"
                log.error(message, self._capacity, table.keys.prefix)
            self._insert(Clearing(table, lossy_shards=frozenset(shards)))

    def _insert(self, write: Write) -> None:
        earlier = self._writes.get(subject := _subject(write))
        self._writes[subject] = _merged(write, earlier)
        self._count(write, int(earlier is None))

    def _count(self, write: Write, change: int) -> None:
        self.rows += change * isinstance(write, RowWrite)
        self.tags += change * isinstance(write, TagWrite)
