"""The database of a scenario. Its functions are coroutines for either client; see flavours.py."""

import threading
from collections import Counter

from redis_guard import Row


class NoSuchOrder(Exception):
    pass


class Database:
    def __init__(self, ids, flavour):
        self.rows = {id: f"v{id}" for id in ids}
        self.counts = Counter()
        self.broken = None
        self.open = flavour.event()
        self.open.set()
        self._flavour = flavour
        self._mutex = threading.Lock()

    async def _query(self, kind, ids):
        with self._mutex:
            found = {id: self.rows[id] for id in ids if id in self.rows}
            self.counts[f"{kind}s"] += 1
            self.counts["rows"] += len(ids) * (kind == "load")
        await self._flavour.resolve(self.open.wait())
        if self.broken == kind:
            raise OSError("disk on fire")
        if self.broken == "own" and kind == "load":
            raise NoSuchOrder("no such order")
        return found

    async def scan(self):
        return list(await self._query("scan", list(self.rows)))

    async def probe(self, ids):
        return list(await self._query("probe", ids))

    def loaders(self, cache, load):
        """For one id, and for many."""

        async def many(ids):
            if reads := load.get("reads"):
                inner, _ = self.loaders(cache, {"reads": reads[1:]})
                await self._flavour.resolve(cache.get(reads[0], inner))
            found = await self._query("load", ids)
            return (
                {id: describe(id, found.get(id), load) for id in ids} if is_tagging(load) else found
            )

        async def one(id):
            return (await many([id])).get(id)

        return self._flavour.function(one), self._flavour.function(many)


def is_tagging(load):
    return bool(load.keys() - {"reads"})


def describe(id, value, load):
    tags = [tag.replace("$id", id) for tag in load.get("tags", [])]
    ttl = load["ttl"] / 1000 if "ttl" in load else None
    return Row(value, tags=tags, ttl=ttl, store=load.get("store", True))
