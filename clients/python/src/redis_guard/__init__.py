"""Read-through caching that protects the database, on redis-py and the guard module."""

from ._blocking import Cache, Guard, Lock
from ._commands.keys import shard_of
from .errors import (
    ConfigError,
    GuardError,
    LossyValueError,
    ModuleMissingError,
    RefusedError,
    RejectedError,
    ServerError,
    UnavailableError,
)
from .values import (
    BYTES,
    JSON,
    TEXT,
    Codec,
    Counts,
    FilterSource,
    Outcome,
    Rebuild,
    Row,
    Status,
    Throttle,
)

__all__ = [
    "BYTES",
    "JSON",
    "TEXT",
    "Cache",
    "Codec",
    "ConfigError",
    "Counts",
    "FilterSource",
    "Guard",
    "GuardError",
    "Lock",
    "LossyValueError",
    "ModuleMissingError",
    "Outcome",
    "Rebuild",
    "RefusedError",
    "RejectedError",
    "Row",
    "ServerError",
    "Status",
    "Throttle",
    "UnavailableError",
    "shard_of",
]
