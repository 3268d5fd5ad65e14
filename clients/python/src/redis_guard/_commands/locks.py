"""Takes and gives back locks."""

import math
from time import monotonic

from .._checks import spell
from .._connection.link import LONGEST_WAIT, POLL, Link
from .._connection.runtime import Command
from ..errors import ServerError
from .hold import Hold
from .leases import random_token

# By this a server that has just restarted tells a lock from a value.
TOKEN_PREFIX = b"lock:"


def new_token() -> bytes:
    return TOKEN_PREFIX + random_token().encode()


def unlock(lock: Hold) -> Command:
    return ("GUARD.UNLOCK", lock.key, lock.token)


async def acquire(link: Link, lock: Hold, wait: float) -> bool:
    """Waits in the server's queue. The token must be this call's alone."""
    ask = ("GUARD.LOCK", lock.key, spell(lock.length), "TOKEN", lock.token, "DETAILS")
    deadline = monotonic() + wait
    try:
        while True:
            asked = monotonic()
            if grant := await link.call(ask):
                break
            asked = monotonic()
            left = min(deadline - asked, LONGEST_WAIT)
            if left <= 0:
                return False
            if grant := await link.call_waiting((*ask, "WAIT", spell(left)), left):
                break
        await lock.begin(asked, grant)
    except ServerError:
        link.send_and_forget([unlock(lock)])
        raise
    except BaseException:
        if not link.is_closed:
            link.runtime.spawn(_free_unseen(link, lock))
        raise
    return True


async def acquire_by_polling(link: Link, lock: Hold, wait: float, pause: float) -> bool:
    """For a token that others may share: GUARD.LOCK would take each for a retry by the holder."""
    deadline = monotonic() + wait
    ask = ("SET", lock.key, lock.token, "NX", "PX", math.ceil(lock.length * 1000))
    while not await link.call(ask):
        if monotonic() + pause > deadline:
            return False
        await link.runtime.sleep(pause)
    # As the holder's retry, this makes the string a lock, with a fence.
    return await acquire(link, lock, 0)


async def _free_unseen(link: Link, lock: Hold) -> None:
    # The grant may yet come, until the server has seen that its connection is gone.
    for pause in (0, POLL, 1, 5):
        await link.runtime.sleep(pause)
        if await link.pipeline([unlock(lock)]) == [1]:
            return
