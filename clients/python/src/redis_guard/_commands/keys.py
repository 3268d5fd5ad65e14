"""The names of keys and filters, which every client and the CLI agree on."""

from binascii import crc_hqx
from datetime import date
from decimal import Decimal
from enum import Enum
from uuid import UUID

from ..errors import RejectedError


def shard_of(id: str, shards: int) -> int:
    """The shard that holds an id: CRC16-XMODEM of the id, modulo the number of shards."""
    return crc_hqx(id.encode(), 0) % shards


def spell_id(id: object) -> str:
    """An id as it stands in a key. Types whose text may not identify them are refused."""
    if type(id) is int:
        return str(id)
    if isinstance(id, Enum):
        return spell_id(id.value)
    if isinstance(id, str):
        if not id.isascii():
            # A lone surrogate must fail here, not in the middle of a pipeline.
            id.encode()
        return str.__str__(id)
    if isinstance(id, int):
        return str(int(id))
    if isinstance(id, bytes):
        return id.decode()
    if isinstance(id, UUID | Decimal):
        return str(id)
    if isinstance(id, date):
        return id.isoformat()
    if isinstance(id, tuple):
        # A cursor's row of one column is that column.
        return spell_id(id[0]) if len(id) == 1 else ":".join(map(spell_part, id))
    kinds = "str, int, bytes, UUID, Decimal, date or Enum, or a tuple of those"
    raise TypeError(f"an id must be {kinds}, not {type(id).__name__}")


def spell_part(part: object) -> str:
    if part is None:
        return "%-"
    if isinstance(part, tuple):
        return f"%({':'.join(map(spell_part, part))}%)"
    return spell_id(part).replace("%", "%25").replace(":", "%3A")


class KeySpace:
    def __init__(self, prefix: str, version: int, filter: str | None, shards: int | None) -> None:
        def versioned(n: int) -> str:
            # In front, so that a policy's id pattern cannot take it for part of the id.
            return f"v{n}:{prefix}" if n else prefix

        self.prefix = versioned(version)
        self.neighbours = [versioned(n) for n in (version - 1, version + 1) if n >= 0]
        self._has_version = version > 0
        self.filter = filter
        self._shards = shards
        self.filters: list[str] = []
        """In shard order."""
        if filter:
            sharded = [f"{filter}:{shards}:{{{shard}}}" for shard in range(shards or 0)]
            self.filters = sharded or [filter]

    def excuses(self, error: RejectedError) -> bool:
        """A user who may not touch version 1's keys runs no such neighbour."""
        return not self._has_version and error.code == "NOPERM"

    def shard(self, id: str) -> int:
        return shard_of(id, self._shards) if self._shards else 0

    def key(self, id: str, prefix: str | None = None) -> str:
        prefix = prefix or self.prefix
        return f"{prefix}{{{self.shard(id)}}}:{id}" if self._shards else prefix + id

    def filter_for(self, id: str) -> str | None:
        return self.filters[self.shard(id)] if self.filters else None
