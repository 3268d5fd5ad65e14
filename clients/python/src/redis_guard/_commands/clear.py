"""Removes one cache's values, and nothing else that shares their prefix."""

import re

from .._connection.failures import worst
from .._connection.link import Link, Talk
from ..errors import RejectedError
from .keys import KeySpace

_TOKEN = re.compile(rb"(lock:)?(?i:[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})")
# Past the end of the longest token.
_LAST_BYTE_READ = 63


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
                removals = [_remove_if_cached(key) for key in found if not key.startswith(others)]
                if error := worst([*await link.talk_all(removals)]):
                    raise error
                if cursor == b"0":
                    break


def _remove_if_cached(key: bytes) -> Talk[None]:
    kind = yield ("TYPE", key)
    if kind == b"string":
        try:
            if _is_lock(key, (yield ("GETRANGE", key, 0, _LAST_BYTE_READ))):
                return
        except RejectedError as error:
            # WRONGTYPE: it has just become an entry.
            if error.code != "WRONGTYPE":
                raise
    elif kind != b"guard-ent":
        return
    yield ("GUARD.INVALIDATE", key)


def _is_lock(key: bytes, value: bytes) -> bool:
    # A token without the prefix may as well be a value, so the key decides.
    token = _TOKEN.fullmatch(value)
    return token is not None and (token[1] is not None or b"lock" in key.split(b":"))
