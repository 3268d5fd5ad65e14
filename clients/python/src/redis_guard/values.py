"""What goes into calls, and what comes out."""

import json
from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from enum import StrEnum
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from .errors import RefusedError

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

Duration: TypeAlias = float | timedelta
"""A number is seconds."""


class Status(StrEnum):
    HIT = "HIT"
    STALE = "STALE"
    LOADED = "LOADED"
    NULL = "NULL"
    ABSENT = "ABSENT"
    INVALID = "INVALID"
    BUSY = "BUSY"
    FAILED = "FAILED"
    LIMITED = "LIMITED"
    CHALLENGE = "CHALLENGE"


@dataclass(slots=True)
class Outcome(Generic[T]):
    """How one read ended."""

    status: Status
    _row: T | None = None
    _data: bytes | None = field(default=None, repr=False, compare=False)
    retry_after: float | None = None
    """Seconds, for a refusal; otherwise None."""

    def value(self) -> T | None:
        """The row, or None if there is none. Raises RefusedError for a refusal."""
        if self.retry_after is not None:
            raise RefusedError(self.status, self.retry_after)
        return self._row


@dataclass(frozen=True, slots=True)
class Row(Generic[T_co]):
    """What a loader returns to say how its row is stored. A value of None is "no such row"."""

    value: T_co | None
    _: KW_ONLY
    tags: Collection[str | bytes] = ()
    ttl: Duration | None = None
    store: bool = True


@dataclass(frozen=True, slots=True)
class Codec(Generic[T]):
    """How rows become bytes. A cached value for which `decode` raises is a miss."""

    encode: Callable[[T], bytes | str]
    decode: Callable[[bytes], T]


_to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_from_json = json.JSONDecoder().decode

JSON: Codec[Any] = Codec(_to_json, lambda data: _from_json(data.decode()))
TEXT: Codec[str] = Codec(str.encode, bytes.decode)
BYTES: Codec[bytes] = Codec(lambda row: memoryview(row).tobytes(), bytes)


@dataclass(frozen=True, slots=True)
class FilterSource:
    """How a client keeps a filter built. `scan` yields every id, from the database's primary."""

    scan: Callable[[], Any]
    _: KW_ONLY
    capacity: int
    every: Duration = 86_400
    error_rate: float = 0.01
    trust: Duration | None = None


class Rebuild(StrEnum):
    COMMITTED = "COMMITTED"
    BUSY = "BUSY"
    """Another instance is rebuilding. The ids were not read."""
    EMPTY = "EMPTY"
    """There were no ids, so nothing was committed: an empty filter turns every read away."""


class Throttle(NamedTuple):
    """A rate limit's verdict, which is true if the call is allowed."""

    allowed: bool
    remaining: int
    retry_after: float

    def __bool__(self) -> bool:
        return self.allowed


@dataclass(frozen=True, slots=True)
class Counts:
    """A cache's totals in this process. The first ten are reads, by their status."""

    hit: int
    stale: int
    loaded: int
    null: int
    absent: int
    invalid: int
    busy: int
    failed: int
    limited: int
    challenge: int
    unconfirmed: int
    loads: int
    failed_loads: int
    probes: int
    load_seconds: float
