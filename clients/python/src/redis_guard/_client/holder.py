"""A lock with the behaviour of redis-py's, on the module's commands."""

import math
from typing import Any

from redis.exceptions import LockNotOwnedError

from .._checks import seconds, spell
from .._commands import locks
from .._commands.leases import Lease, Renewal
from .._connection.link import Link
from ..values import Duration
from .client import Client

DEFAULT_LENGTH = 30.0


class Holder:
    def __init__(self, client: Client, name: Any, timeout: Duration | None, renew: bool) -> None:
        self._client = client
        self._key: str | bytes = name if isinstance(name, str) else bytes(name)
        self.length = seconds("timeout", timeout or DEFAULT_LENGTH)
        self._is_renewed = renew or not timeout
        self._renewals: dict[bytes, Renewal] = {}

    @property
    def _link(self) -> Link:
        return self._client.session().link

    async def acquire(self, wait: float | None, pause: float, own_token: Any) -> bytes | None:
        """The token, or None if the lock stayed taken."""
        link, wait = self._link, math.inf if wait is None else wait
        token = locks.new_token() if own_token is None else encode(own_token)
        lock = Lease(self._key, token, self.length)
        if own_token is None:
            is_ours = await locks.acquire(link, lock, wait)
        else:
            is_ours = await locks.acquire_by_polling(link, lock, wait, pause)
        if is_ours and self._is_renewed:
            # A grant whose reply was lost may be older than the retry that found it.
            self._renewals[token] = Renewal(link, [lock], now=wait > 0)
        return lock.token if is_ours else None

    async def release(self, token: Any) -> None:
        link, lock = self._link, Lease(self._key, encode(token))
        if renewal := self._renewals.pop(lock.token, None):
            renewal.close()
        self._require_owned(await link.runtime.finish(link.call(lock.unlock)), "release")

    async def extend(self, token: Any, time: float, is_total: bool) -> None:
        link = self._link
        if not is_total:
            time += max(await link.call(("PTTL", self._key)), 0) / 1000
        if renewal := self._renewals.get(encode(token)):
            # Or the next renewal would shorten it again.
            for lock in renewal.leases:
                lock.length = max(time, self.length)
        renew = ("GUARD.RENEW", self._key, encode(token), spell(max(time, 0.001)))
        self._require_owned(await link.call(renew), "extend")

    async def locked(self) -> bool:
        return await self._link.call(("GET", self._key)) is not None

    async def owned(self, token: Any) -> bool:
        return token is not None and await self._link.call(("GET", self._key)) == encode(token)

    def _require_owned(self, is_owned: object, action: str) -> None:
        if not is_owned:
            raise LockNotOwnedError(f"Cannot {action} a lock that's no longer owned")


def encode(token: Any) -> bytes:
    return bytes(token) if isinstance(token, bytes | memoryview) else str(token).encode()


def patience(lock: Any, blocking: bool | None, blocking_timeout: float | None) -> float | None:
    """How long an `acquire` waits, given its arguments and the lock's own. None is for ever."""
    if not (lock.blocking if blocking is None else blocking):
        return 0
    return lock.blocking_timeout if blocking_timeout is None else blocking_timeout
