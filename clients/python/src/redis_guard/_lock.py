"""A lock with the behaviour of redis-py's, on the module's commands."""

import math
import weakref
from typing import Any

from redis.exceptions import LockNotOwnedError

from ._checks import seconds, spell
from ._commands import locks
from ._commands.leases import Lease, Renewal
from ._connection.link import Link
from ._front import GuardFront
from .errors import UnavailableError
from .values import Duration

_DEFAULT_LENGTH = 30.0

# Clients that share a pool share the guard behind their locks.
_guards: "weakref.WeakKeyDictionary[object, GuardFront]" = weakref.WeakKeyDictionary()


class LockFront:
    """Stands before one of redis-py's Lock classes, which sets these four attributes."""

    local: Any
    sleep: float
    blocking: bool
    blocking_timeout: Any
    _guard_class: Any

    def __init__(
        self,
        redis: Any,
        name: str | bytes | memoryview,
        timeout: Duration | None = None,
        sleep: float = 0.1,
        blocking: bool = True,
        blocking_timeout: float | None = None,
        thread_local: bool = True,
        raise_on_release_error: bool = True,
        *,
        renew: bool = False,
    ) -> None:
        owner = getattr(redis, "connection_pool", redis)
        guard = redis if isinstance(redis, self._guard_class) else _guards.get(owner)
        if not isinstance(guard, self._guard_class):
            guard = _guards.setdefault(owner, self._guard_class(redis, start_in_outage=True))
        self._guard: GuardFront = guard
        self._key: str | bytes = name if isinstance(name, str) else bytes(name)
        self._length = seconds("timeout", timeout or _DEFAULT_LENGTH)
        self._is_renewed = renew or not timeout
        self._renewals: dict[bytes, Renewal] = {}
        base: Any = super()
        length = self._length if timeout else None
        base.__init__(redis, name, length, sleep, blocking, blocking_timeout, thread_local)
        self.raise_on_release_error = raise_on_release_error

    def register_scripts(self) -> None:
        """It needs none."""

    @property
    def _link(self) -> Link:
        return self._guard._client.session().link

    async def _acquire(
        self, sleep: float | None, blocking: bool | None, timeout: float | None, token: Any
    ) -> bool:
        wait = self.blocking_timeout if timeout is None else timeout
        if not (self.blocking if blocking is None else blocking):
            wait = 0
        link, wait = self._link, math.inf if wait is None else wait
        lock = Lease(
            self._key, locks.new_token() if token is None else _encode(token), self._length
        )
        if token is None:
            is_ours = await locks.acquire(link, lock, wait)
        else:
            pause = self.sleep if sleep is None else sleep
            is_ours = await locks.acquire_by_polling(link, lock, wait, pause)
        if is_ours:
            self.local.token = lock.token
        if is_ours and self._is_renewed:
            # A grant whose reply was lost may be older than the retry that found it.
            self._renewals[lock.token] = Renewal(link, [lock], now=wait > 0)
        return is_ours

    async def _release(self, token: Any) -> None:
        link, lock = self._link, Lease(self._key, _encode(token))
        if renewal := self._renewals.pop(lock.token, None):
            renewal.close()
        try:
            _require_owned(await link.runtime.finish(link.call(lock.unlock)), "release")
        except UnavailableError:
            # A second try cannot tell whether the lock was lost, but it frees it sooner. A token
            # of the application's may be the next holder's too.
            if lock.token.startswith(locks.TOKEN_PREFIX):
                link.send_and_forget([lock.unlock])
            raise

    async def _extend(self, time: float, is_total: bool) -> None:
        link, token = self._link, _encode(self.local.token)
        if not is_total:
            time += max(await link.call(("PTTL", self._key)), 0) / 1000
        if renewal := self._renewals.get(token):
            # Or the next renewal would shorten it again.
            for lock in renewal.leases:
                lock.length = max(time, self._length)
        renew = ("GUARD.RENEW", self._key, token, spell(max(time, 0.001)))
        _require_owned(await link.call(renew), "extend")

    async def _locked(self) -> bool:
        return await self._link.call(("GET", self._key)) is not None

    async def _owned(self) -> bool:
        token = getattr(self.local, "token", None)
        return token is not None and await self._link.call(("GET", self._key)) == _encode(token)


def _require_owned(is_owned: object, action: str) -> None:
    if not is_owned:
        raise LockNotOwnedError(f"Cannot {action} a lock that's no longer owned")


def _encode(token: Any) -> bytes:
    return bytes(token) if isinstance(token, bytes | memoryview) else str(token).encode()
