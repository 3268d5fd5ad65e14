"""Removes one cache's values, and nothing else that shares their prefix."""

import re
from collections.abc import Collection

from .._connection.link import Link
from ..errors import RejectedError
from .keys import KeySpace


def escaped(text: str) -> str:
    """As a glob that matches only itself."""
    return re.sub(r"[*?\[\]\\]", r"\\\g<0>", text)


async def clear(link: Link, keys: KeySpace, known: list[str], spared: Collection[str]) -> None:
    """`known` has the prefixes of all the client's caches."""
    # While one primary is down, each retry would otherwise empty the others again.
    await link.call_primaries(("PING",))
    for prefix in (*keys.neighbours, keys.prefix):
        others = [it for it in known if len(it) > len(prefix)]
        try:
            await sweep(link, escaped(prefix) + "*", spared, others)
        except RejectedError as error:
            if prefix == keys.prefix or not keys.excuses(error):
                raise


async def sweep(
    link: Link, pattern: str, spared: Collection[str], spared_prefixes: Collection[str] = ()
) -> int:
    """Returns how many keys it has removed."""
    keys, prefixes = {it.encode() for it in spared}, tuple(it.encode() for it in spared_prefixes)

    async def once() -> int:
        removed = 0
        for node in await link.primaries():
            cursor = None
            while cursor != b"0":
                scan = ("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 1000)
                cursor, found = await node.call(scan)
                ours = [key for key in found if key not in keys and not key.startswith(prefixes)]
                removals = [("GUARD.INVALIDATE", it, "CACHED") for it in ours]
                removed += sum(await link.call_each(removals))
        return removed

    before = await link.own_slots()
    removed = await once()
    # A key may have moved to a primary that had been scanned.
    after = await link.own_slots()
    if after != before or any("[" in slots for slots in after):
        removed += await once()
    return removed
