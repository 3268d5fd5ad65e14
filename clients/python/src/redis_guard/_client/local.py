"""Answers kept in this process, as bytes, so that each caller decodes a row of its own.

One is a hit while the connection that would bring its invalidation is heard from. After that it is
good only for an outage. Nothing reports a tag's invalidation, so a tagged answer lasts `absent_ttl`
at most, in an outage too.
"""

import marshal
import math
import threading
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass
from time import monotonic
from typing import Any

from .._connection.link import Link
from .._connection.tracking import Coverage, Tracking
from ..values import JSON, Codec, Status


@dataclass(slots=True, eq=False)
class Entry:
    """Made before Redis or the database is asked, as the right to keep what comes back."""

    key: str
    coverage: Coverage | None
    begun: float
    moves: int
    tag_invalidations: int | None
    """None once it is known to have no tags."""
    status: Status = Status.NULL
    data: bytes | None = None
    recheck: float = 0
    expiry: float = 0
    _plain: bytes | None = None

    def row(self, codec: Codec[Any]) -> Any:
        """A new one each time."""
        assert self.data is not None
        if codec is not JSON:
            return codec.decode(self.data)
        # It is read faster than JSON, and never leaves the process.
        self._plain = self._plain or marshal.dumps(codec.decode(self.data))
        return marshal.loads(self._plain)


class LocalCache:
    def __init__(
        self,
        link: Link,
        prefixes: Collection[str],
        capacity: int,
        absent_ttl: float,
        outage_serving: float,
    ) -> None:
        self._link, self._tracking = link, Tracking(link, self, prefixes)
        self._capacity, self._absent_ttl = capacity, absent_ttl
        self._outage_serving = outage_serving
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        """The least recently used first. A hit reads it without the mutex."""
        self._under_way: dict[str, Entry] = {}
        """An invalidation removes its key, so the reply that it overtook is not kept."""
        self._tag_invalidations = 0
        self._mutex = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: str) -> Entry | None:
        entry = self._find(key, now := monotonic())
        if entry is None or entry.coverage is None or entry.moves != self._link.topology.moves:
            return None
        return entry if now < entry.recheck and now < entry.coverage.until else None

    def get_in_outage(self, key: str) -> Entry | None:
        """An answer that was known to be right recently enough."""
        if (entry := self._find(key, now := monotonic())) is None:
            return None
        grace = 0 if entry.status is Status.ABSENT else self._outage_serving
        heard_until = entry.coverage.until if entry.coverage else math.inf
        return (
            entry if now < min(entry.expiry + grace, heard_until + self._outage_serving) else None
        )

    def _find(self, key: str, now: float) -> Entry | None:
        try:
            self._entries.move_to_end(key)
            entry = self._entries[key]
        except KeyError:
            return None
        if entry.tag_invalidations is None:
            return entry
        is_current = entry.tag_invalidations == self._tag_invalidations
        return entry if is_current and now < entry.begun + self._absent_ttl else None

    def begin(self, prefix: str, key: str) -> Entry:
        """`end` must follow."""
        moves, coverage = self._link.topology.moves, self._tracking.coverage(prefix, key)
        entry = Entry(key, coverage, monotonic(), moves, self._tag_invalidations)
        with self._mutex:
            self._under_way[key] = entry
        return entry

    def end(self, entry: Entry) -> None:
        # No mutex: the collector may run this, in a thread that holds it. A race keeps less.
        if self._under_way.get(entry.key) is entry:
            self._under_way.pop(entry.key, None)

    def keep(
        self, entry: Entry, status: Status, data: bytes | None, ms: int, is_tagged: bool
    ) -> None:
        """A HIT, a NULL or an ABSENT from Redis, with the time that it has left."""
        if entry.coverage is None:
            # As in the moment after a cache is built. It was right just now, so it suits an outage.
            if status is Status.ABSENT or self._tracking.is_refused:
                return self.invalidate(entry.key)
            return self.keep_for_outage(entry, data, is_tagged)
        left = self._absent_ttl if status is Status.ABSENT else ms / 1000 if ms >= 0 else math.inf
        # Asking again half-way lets a read land in the server's early-refresh window.
        entry.recheck = entry.begun + (left / 2 if status is Status.HIT else left)
        entry.status, entry.data, entry.expiry = status, data, entry.begun + left
        self._put(entry, is_tagged)

    def keep_for_outage(self, entry: Entry, data: bytes | None, is_tagged: bool) -> None:
        """A row of whose changes nothing will be heard."""
        entry.status = Status.NULL if data is None else Status.STALE
        entry.data, entry.expiry, entry.coverage = data, entry.begun, None
        self._put(entry, is_tagged)

    def _put(self, entry: Entry, is_tagged: bool) -> None:
        if not is_tagged:
            entry.tag_invalidations = None
        with self._mutex:
            if self._under_way.get(entry.key) is entry:
                self._entries[entry.key] = entry
                if len(self._entries) > self._capacity:
                    self._entries.popitem(last=False)

    def invalidate(self, key: str) -> None:
        with self._mutex:
            self._under_way.pop(key, None)
            self._entries.pop(key, None)

    def clear(self) -> None:
        with self._mutex:
            self._under_way.clear()
            self._entries.clear()

    def forget_tagged(self) -> None:
        """Hides every tagged answer, those still on their way too."""
        with self._mutex:
            self._tag_invalidations += 1
