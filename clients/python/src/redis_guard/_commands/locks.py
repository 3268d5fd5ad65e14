"""Takes and gives back locks."""

import math
from time import monotonic

from .._checks import spell
from .._connection.link import LONGEST_WAIT, POLL, Link
from ..errors import ServerError
from .leases import Lease, random_token

# It lets `clear` tell a lock from a value.
TOKEN_PREFIX = b"lock:"


def new_token() -> bytes:
    return TOKEN_PREFIX + random_token().encode()


async def acquire(link: Link, lock: Lease, wait: float) -> bool:
    """Waits in the server's queue. The token must be this call's alone."""
    ask = ("GUARD.LOCK", lock.key, spell(lock.length), "TOKEN", lock.token)
    deadline = monotonic() + wait
    try:
        while not await link.call(ask):
            left = min(deadline - monotonic(), LONGEST_WAIT)
            if left <= 0:
                return False
            if await link.call_waiting((*ask, "WAIT", spell(left)), left):
                break
    except ServerError:
        link.send_and_forget([lock.unlock])
        raise
    except BaseException:
        if not link.is_closed:
            link.runtime.spawn(_free_unseen(link, lock))
        raise
    return True


async def acquire_by_polling(link: Link, lock: Lease, wait: float, pause: float) -> bool:
    """For a token that others may share: GUARD.LOCK would take each for a retry by the holder."""
    deadline = monotonic() + wait
    ask = ("SET", lock.key, lock.token, "NX", "PX", math.ceil(lock.length * 1000))
    while not await link.call(ask):
        if monotonic() + pause > deadline:
            return False
        await link.runtime.sleep(pause)
    return True


async def _free_unseen(link: Link, lock: Lease) -> None:
    # The grant may yet come, until the server has seen that its connection is gone.
    for pause in (0, POLL, 1, 5):
        await link.runtime.sleep(pause)
        if await link.pipeline([lock.unlock]) == [1]:
            return
