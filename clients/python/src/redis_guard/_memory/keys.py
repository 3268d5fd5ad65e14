"""Values, markers, leases and tags, with the default policy's times and no jitter."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

from .call import Call, millis
from .filters import Filters

_TTL, _NULL_TTL, _DELETED_TTL, _LEASE = 300_000, 30_000, 86_400_000, 3000


@dataclass
class _Subject:
    """A key or a tag."""

    changed: int = 0
    settle_until: int = 0


@dataclass
class _Entry(_Subject):
    value: bytes | None = None
    """None for a marker."""
    tags: list[bytes] = field(default_factory=list)
    fresh_until: int = 0
    kept_until: float = 0
    early: int = 0
    holder: int = 0
    lease_until: int = 0
    backoff_until: int = 0

    def outdate(self, now: int, soft: int) -> None:
        self.fresh_until = min(self.fresh_until, now)
        self.kept_until = min(self.kept_until, now if self.value is None else now + soft)


class Keys:
    def __init__(self, filters: Filters) -> None:
        self._filters = filters
        self._entries: defaultdict[bytes, _Entry] = defaultdict(_Entry)
        self._tags: defaultdict[bytes, _Subject] = defaultdict(_Subject)
        self._order = count(1)
        """Of all leases and writes. A token is its lease's place."""

    def get(self, call: Call) -> list[object]:
        entry, now, options = self._entries[call.key], call.now, call.options
        if b"MAXSTALE" in options:
            # No follower is here, so a read that needs one loads.
            return [b"BYPASS" if b"AFTER" in options else b"UNCONFIRMED", None, None, 0]
        left, length = entry.fresh_until - now, call.number(b"LEASE", _LEASE)
        is_free = now >= max(entry.lease_until, entry.backoff_until)
        if left > 0 and entry.value is None:
            return [b"NULL", None, None, left, len(entry.tags)]
        if left > 0 or (now < entry.kept_until and b"FRESH" not in options):
            token = self._lease(entry, now + length) if is_free and left <= entry.early else None
            status = b"HIT" if left > 0 else b"STALE"
            return [status, entry.value, token, abs(left), len(entry.tags), length]
        if (gate := options.get(b"FILTER")) and self._filters.lacks(gate[0], gate[1], now):
            return [b"ABSENT", None, None, 0]
        if now < entry.backoff_until:
            return [b"FAILED", None, None, entry.backoff_until - now]
        if is_free:
            return [b"MISS", None, self._lease(entry, now + length), length]
        return [b"BUSY", None, None, entry.lease_until - now]

    def _lease(self, entry: _Entry, until: int) -> bytes:
        entry.holder, entry.lease_until = next(self._order), until
        return b"%d" % entry.holder

    def set_value(self, call: Call) -> bytes | None:
        return self._fill(call, call.words[1], _TTL)

    def set_null(self, call: Call) -> bytes | None:
        return self._fill(call, None, _DELETED_TTL if b"DELETED" in call.options else _NULL_TTL)

    def _fill(self, call: Call, value: bytes | None, usual_ttl: int) -> bytes | None:
        entry, tags = self._entries[call.key], call.options.get(b"TAGS", [])[1:]
        subjects = [entry, *(self._tags[tag] for tag in tags)]
        granted = call.number(b"TOKEN", math.inf)
        if any(it.changed > granted for it in subjects):
            if entry.holder == granted:
                entry.lease_until = 0
            return None
        ends = [it.settle_until for it in subjects if it.settle_until > call.now]
        expiry = call.now + (call.times[0] if call.times else usual_ttl)
        self._change(entry)
        entry.value, entry.tags, entry.early = value, tags, call.number(b"EARLY")
        entry.fresh_until = min([expiry, *ends])
        entry.kept_until = min([expiry + call.number(b"STALE"), *ends])
        return b"OK"

    def _change(self, entry: _Entry) -> None:
        entry.changed, entry.lease_until, entry.backoff_until = next(self._order), 0, 0

    def invalidate(self, call: Call) -> int:
        if gate := call.options.get(b"FILTER"):
            self._filters.add(*gate)
        self._change(entry := self._entries[call.key])
        entry.outdate(call.now, call.number(b"SOFT"))
        entry.settle_until = max(entry.settle_until, call.now + call.number(b"SETTLE"))
        return 1

    def invalidate_tag(self, call: Call) -> bytes:
        tag = self._tags[call.key]
        tag.changed = next(self._order)
        tag.settle_until = max(tag.settle_until, call.now + call.number(b"SETTLE"))
        for entry in self._entries.values():
            if call.key in entry.tags:
                entry.outdate(call.now, call.number(b"SOFT"))
        return b"OK"

    def renew(self, call: Call) -> int:
        return self._set_lease(call, millis(call.words[2]))

    def release(self, call: Call) -> int:
        return self._set_lease(call, 0)

    def _set_lease(self, call: Call, length: int) -> int:
        entry = self._entries[call.key]
        if is_held := call.now < entry.lease_until and call.words[1] == b"%d" % entry.holder:
            entry.lease_until = call.now + length
            entry.backoff_until = call.now + call.number(b"BACKOFF")
        return int(is_held)

    def scan(self, call: Call) -> list[object]:
        """The pattern is always a prefix."""
        prefix = re.sub(rb"\\(.)", rb"\1", call.words[2][:-1])
        return [b"0", [key for key in self._entries if key.startswith(prefix)]]
