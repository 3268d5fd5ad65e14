"""Removes one cache's values, and nothing else that shares their prefix."""

import re

from .._connection.link import Link
from .keys import KeySpace


async def clear(link: Link, keys: KeySpace, known: list[str]) -> None:
    """`known` has the prefixes of all the client's caches."""
    # While one primary is down, each retry would otherwise empty the others again.
    await link.call_primaries(("PING",))
    nodes = await link.primaries()
    for prefix in (*keys.neighbours, keys.prefix):
        others = tuple(it.encode() for it in known if len(it) > len(prefix))
        pattern = re.sub(r"[*?\[\]\\]", r"\\\g<0>", prefix) + "*"
        for node in nodes:
            cursor = b"0"
            while True:
                cursor, found = await node.call(("SCAN", cursor, "MATCH", pattern, "COUNT", 1000))
                ours = [key for key in found if not key.startswith(others)]
                await link.call_each([("GUARD.INVALIDATE", key, "CACHED") for key in ours])
                if cursor == b"0":
                    break
