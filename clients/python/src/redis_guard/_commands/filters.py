"""Builds all of a filter's shards from one scan, under one token."""

import math
from time import monotonic

from .._checks import count, option, require
from .._connection.link import Link
from .._connection.runtime import Command, Signal
from ..values import FilterSource, Rebuild
from .keys import KeySpace, spell_id
from .leases import random_token

_BATCH = 10_000
# The server gives a silent build away after a minute, and a scan may take longer to begin.
_KEEP_ALIVE = 5.0


def check_source(keys: KeySpace, source: FilterSource) -> None:
    require(keys.filters, "this cache has no filter to build")
    complaint = "scan must be a function: ids read before the build may lack new rows"
    require(callable(source.scan), complaint)
    count("capacity", source.capacity)
    require(1e-9 <= source.error_rate < 1, "error_rate must be from 0.000000001 to under 1")
    option("trust", source.trust)
    option("every", source.every)


class Build:
    """It scans only once every shard is reserved, so that no new row is missed."""

    def __init__(self, link: Link, keys: KeySpace, source: FilterSource) -> None:
        self._link, self._keys, self._source = link, keys, source
        self._token = random_token()
        self._reserved: list[str] = []
        """The shards that may hold this build, in the order in which they were asked."""
        self.ask_again_in = math.inf
        """Seconds, after a claim that got no build."""

    async def run(self, *, only_if_due: bool) -> Rebuild:
        try:
            if not await (self._claim() if only_if_due else self._reserve()):
                return Rebuild.BUSY
            if not await self._load():
                return Rebuild.EMPTY
            # The shard that was taken first goes last: it keeps rivals out until the end.
            trust = option("trust", self._source.trust)
            while self._reserved:
                await self._link.call(("GUARD.BFCOMMIT", self._reserved[-1], self._token, *trust))
                self._reserved.pop()
            return Rebuild.COMMITTED
        finally:
            if self._reserved:
                await self._link.runtime.finish(self._tell_all("GUARD.BFABORT"))

    def _request(self, command: str, shard: str) -> Command:
        """The shard counts as reserved from now on, since a call that fails may have run."""
        self._reserved.append(shard)
        capacity = -(-self._source.capacity // len(self._keys.filters))
        return command, shard, f"{self._source.error_rate:.12f}", capacity, "TOKEN", self._token

    async def _reserve(self) -> bool:
        # In shard order, so that rivals meet at the first and exactly one goes on.
        for shard in self._keys.filters:
            if not await self._link.call(self._request("GUARD.BFRESERVE", shard)):
                return False
        return True

    async def _claim(self) -> bool:
        """Asks each shard in order. If one is due, it takes the rest too."""
        for first in self._keys.filters:
            if (status := await self._claim_shard(first)) != b"CURRENT":
                break
        if status != b"BUILD":
            return False
        self.ask_again_in = math.inf
        for shard in self._keys.filters:
            if shard != first and await self._claim_shard(shard, "FORCE") != b"BUILD":
                return False
        return True

    async def _claim_shard(self, shard: str, *force: str) -> bytes:
        claim = (*self._request("GUARD.BFCLAIM", shard), *option("every", self._source.every))
        status, token, ms = await self._link.call((*claim, *force))
        if not token:
            self._reserved.pop()
            self.ask_again_in = min(self.ask_again_in, ms / 1000)
        return bytes(status)

    async def _load(self) -> bool:
        """False if there were no ids."""
        runtime, keys = self._link.runtime, self._keys
        batch: dict[str, list[str]] = {}
        seen, sent_at, done = 0, monotonic(), runtime.signal()

        async def flush() -> None:
            loads = [("GUARD.BFLOAD", shard, self._token, *ids) for shard, ids in batch.items()]
            batch.clear()
            await self._link.call_each(loads)

        runtime.spawn(self._keep_alive(done))
        try:
            async for id in runtime.iterate(await runtime.resolve(self._source.scan())):
                name = spell_id(id)
                batch.setdefault(keys.filters[keys.shard(name)], []).append(name)
                seen += 1
                if seen % _BATCH == 0 or monotonic() - sent_at > _KEEP_ALIVE:
                    await flush()
                    sent_at = monotonic()
            await flush()
        finally:
            done.set()
        return seen > 0

    async def _keep_alive(self, done: Signal) -> None:
        """A build that is gone shows at the next real load."""
        while not await done.wait(_KEEP_ALIVE) and not self._link.is_closed:
            await self._tell_all("GUARD.BFLOAD")

    async def _tell_all(self, command: str) -> None:
        await self._link.pipeline([(command, shard, self._token) for shard in self._reserved[:]])
