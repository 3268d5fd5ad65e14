"""Looks at a filter's shards, and rebuilds them all under one token."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

from .._checks import count, option, require
from .._connection.link import Link, Talk
from ..errors import ModuleMissingError, RejectedError, ServerError
from ..values import Duration, Rebuild
from .keys import KeySpace, spell_id
from .leases import random_token

_BATCH = 10_000
# The server gives a silent build away after a minute.
_LONGEST_SILENCE = 5.0


@dataclass(frozen=True)
class Size:
    capacity: int
    """Of all shards together."""
    error_rate: float
    trust: Duration | None

    def __post_init__(self) -> None:
        count("capacity", self.capacity)
        require(1e-9 <= self.error_rate < 1, "error_rate must be from 0.000000001 to under 1")
        option("trust", self.trust)


@dataclass(frozen=True)
class Shard:
    name: str
    is_unbuilt: bool
    """Missing, uncommitted or lapsed. One that is only suspended is not."""
    is_marked: bool = False
    """Whatever marks it looks after the whole filter."""
    is_gating: bool = False
    is_inherited: bool = False
    items: int = 0
    fill_ratio: float = 0


async def inspect(link: Link, keys: KeySpace) -> list[Shard]:
    shards = []
    for shard in await link.talk_all([_inspect(name) for name in keys.filters]):
        if isinstance(shard, ServerError):
            raise shard
        shards.append(shard)
    return shards


async def suspend(link: Link, names: list[str]) -> None:
    await link.call_each([("GUARD.BFSUSPEND", name) for name in names])


async def suspend_unless_marked(link: Link, keys: KeySpace) -> None:
    """For a filter that has missed an add of ours. A marked one gets that id from its feed."""
    # A user may be allowed to suspend, and not to look.
    with suppress(RejectedError):
        if any(shard.is_marked for shard in await inspect(link, keys)):
            return
    await suspend(link, keys.filters)


def _inspect(name: str) -> Talk[Shard]:
    try:
        info = _fields((yield ("GUARD.BFINFO", name)))
    except RejectedError as error:
        if error.code != "ERR" or isinstance(error, ModuleMissingError):
            raise
        return Shard(name, is_unbuilt=True)
    is_gating = bool(info[b"gating"])
    return Shard(
        name,
        # The module's first release has neither `state` nor `mark_age`.
        is_unbuilt=not is_gating and info.get(b"state") != b"suspended",
        is_marked=info.get(b"mark_age", -1) > 0,
        is_gating=is_gating,
        is_inherited=bool(info[b"inherited"]),
        items=info[b"items"],
        fill_ratio=float(info[b"fill_ratio"]),
    )


def _fields(reply: Any) -> dict[bytes, Any]:
    return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))


async def rebuild(link: Link, keys: KeySpace, size: Size, scan: Callable[[], Any]) -> Rebuild:
    """`scan` is called only once the build is reserved, so that no new row is missed."""
    require(keys.filters, "this cache has no filter to rebuild")
    require(callable(scan), "scan must be a function: ids read before the build may lack new rows")
    token, reserved = random_token(), []
    capacity = -(-size.capacity // len(keys.filters))
    rate = f"{size.error_rate:.12f}"
    try:
        # In shard order, so that rivals meet at the first and exactly one goes on.
        for name in keys.filters:
            reserved.append(name)
            if not await link.call(("GUARD.BFRESERVE", name, rate, capacity, "TOKEN", token)):
                return Rebuild.BUSY
        if not await _load(link, keys, token, await link.runtime.resolve(scan())):
            return Rebuild.EMPTY
        # The first shard goes last: it keeps rivals out until the end.
        while reserved:
            await link.call(("GUARD.BFCOMMIT", reserved[-1], token, *option("trust", size.trust)))
            reserved.pop()
        return Rebuild.COMMITTED
    finally:
        if reserved:
            aborts = [("GUARD.BFABORT", name, token) for name in reserved]
            await link.runtime.finish(link.pipeline(aborts))


async def _load(link: Link, keys: KeySpace, token: str, ids: Any) -> bool:
    """False if there were no ids."""
    shards: dict[int, list[str]] = {}
    seen, sent_at = 0, monotonic()

    async def flush() -> None:
        loads = [("GUARD.BFLOAD", keys.filters[n], token, *ids) for n, ids in shards.items()]
        shards.clear()
        await link.call_each(loads)

    async for id in link.runtime.iterate(ids):
        name = spell_id(id)
        shards.setdefault(keys.shard(name), []).append(name)
        seen += 1
        if seen % _BATCH == 0 or monotonic() - sent_at > _LONGEST_SILENCE:
            await flush()
            sent_at = monotonic()
    await flush()
    return seen > 0
