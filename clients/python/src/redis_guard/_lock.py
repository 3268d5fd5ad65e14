"""A lock with the behaviour of redis-py's, on the module's commands."""

import math
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypedDict

from redis.exceptions import LockError, LockNotOwnedError

from ._checks import seconds
from ._commands import locks
from ._commands.hold import Hold
from ._connection.link import Link, log
from ._front import GuardFront
from ._turns import Turn, Turns
from .errors import UnavailableError
from .values import Duration

_DEFAULT_LENGTH = 30.0

# Clients that share a pool share the guard behind their locks.
_guards: "weakref.WeakKeyDictionary[object, GuardFront]" = weakref.WeakKeyDictionary()


class LockOptions(TypedDict, total=False):
    blocking: bool
    blocking_timeout: float | None
    thread_local: bool
    reentrant: bool
    on_lost: Callable[[], object] | None


class LockFront:
    """Stands before one of redis-py's Lock classes, which sets these attributes."""

    name: Any
    timeout: Any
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
        reentrant: bool = False,
        on_lost: Callable[[], object] | None = None,
    ) -> None:
        owner = getattr(redis, "connection_pool", redis)
        guard = redis if isinstance(redis, self._guard_class) else _guards.get(owner)
        if not isinstance(guard, self._guard_class):
            guard = _guards.setdefault(owner, self._guard_class(redis, start_in_outage=True))
        self._guard: GuardFront = guard
        self._key: str | bytes = name if isinstance(name, str) else bytes(name)
        self._length = seconds("timeout", timeout or _DEFAULT_LENGTH)
        self._is_renewed = renew or not timeout
        self._is_reentrant, self._is_thread_local, self._on_lost = reentrant, thread_local, on_lost
        self._is_watched = self._is_renewed or on_lost is not None
        base: Any = super()
        length = self._length if timeout else None
        base.__init__(redis, name, length, sleep, blocking, blocking_timeout, thread_local)
        self.raise_on_release_error = raise_on_release_error
        self._new_hold = partial(_new_hold, guard, self._key, self._length)
        self._caller = guard._client.runtime.caller
        self._turns = Turns(guard._client.runtime, thread_local, self._new_hold)
        self.local: Any = self._turns

    def register_scripts(self) -> None:
        """It needs none."""

    @property
    def _link(self) -> Link:
        return self._guard._client.session().link

    @property
    def fence(self) -> int:
        """Greater for each later holder. A store that refuses lower ones is safe from a paused one."""
        fence = self._turn(self._caller(), "read the fence of").hold.fence
        if fence is None:
            raise self._error(LockError, "The fence is known only where the lock was acquired")
        return fence

    @property
    def is_held(self) -> bool:
        """False once the lock is released, is lost, or may be. It asks no server."""
        turn = self._turns.of(self._caller())
        return turn is not None and turn.hold.fence is not None and turn.hold.is_held

    async def _acquire(
        self,
        caller: object,
        sleep: float | None,
        blocking: bool | None,
        timeout: float | None,
        token: Any,
    ) -> bool:
        if self._is_reentrant and (turn := self._turns.own(caller)):
            self._require_owned(turn.hold.is_held, "enter")
            turn.depth += 1
            return True
        wait = self.blocking_timeout if timeout is None else timeout
        if not (self.blocking if blocking is None else blocking):
            wait = 0
        link, wait = self._link, math.inf if wait is None else wait
        hold = self._new_hold(locks.new_token() if token is None else token)
        hold.length = self._length = seconds("timeout", self.timeout or self._length)
        if token is None:
            is_ours = await locks.acquire(link, hold, wait)
        else:
            pause = self.sleep if sleep is None else sleep
            is_ours = await locks.acquire_by_polling(link, hold, wait, pause)
        if is_ours:
            self._watch(link, self._turns.add(hold, caller))
        return is_ours

    def _watch(self, link: Link, turn: Turn) -> None:
        runtime, lock, is_thread_local = link.runtime, weakref.ref(self), self._is_thread_local

        def has_holder() -> bool:
            return lock() is not None and not runtime.has_gone(turn.caller, is_thread_local)

        if self._is_watched:
            runtime.spawn(turn.hold.watch(has_holder, self._is_renewed))
        if self._on_lost:
            runtime.spawn(_report_loss(link, turn.hold, self._on_lost))

    async def _release(self, caller: object, token: Any = None) -> None:
        """Without a token, it is the caller's turn that ends."""
        if token is None:
            turn: Turn | None = self._turn(caller, "release")
            if turn and turn.depth > 1:
                turn.depth -= 1
                return
        else:
            turn = self._turns.with_token(_encode(token), caller)
        link, hold = self._link, self._hold_of(turn) if turn else self._new_hold(token)
        self._turns.remove(turn)
        was_held, unlock = hold.release(), locks.unlock(hold)
        try:
            is_freed = await link.runtime.finish(link.call(unlock))
        except UnavailableError:
            # A second try cannot tell whether the lock was lost, but it frees it sooner. A token
            # of the application's may be the next holder's too.
            if hold.token.startswith(locks.TOKEN_PREFIX):
                link.send_and_forget([unlock])
            self._require_owned(was_held, "release")
            raise
        self._require_owned(was_held and is_freed, "release")

    async def _extend(
        self, caller: object, time: float, is_total: bool, action: str = "extend"
    ) -> Literal[True]:
        link, hold = self._link, self._hold_of(self._turn(caller, action))
        if not is_total:
            time += max(await link.call(("PTTL", self._key)), 0) / 1000
        if time < 0.001:
            raise self._error(LockError, "Cannot extend a lock to no time at all: release it")
        # Or the next renewal would shorten it again.
        hold.length = max(time, self._length)
        self._require_owned(await hold.renew(link, time), action)
        return True

    async def _reacquire(self, caller: object) -> Literal[True]:
        # A program may have changed `timeout` since.
        length = seconds("timeout", self.timeout or self._length)
        return await self._extend(caller, length, True, "reacquire")

    async def _verify(self, caller: object) -> None:
        self._require_owned(
            await self._hold_of(self._turn(caller, "verify")).verify(self._link), "verify"
        )

    async def _locked(self) -> bool:
        return await self._link.call(("GET", self._key)) is not None

    async def _owned(self, caller: object) -> bool:
        turn = self._turns.of(caller)
        return turn is not None and await self._hold_of(turn).verify(self._link)

    def _turn(self, caller: object, action: str) -> Turn:
        if turn := self._turns.of(caller):
            return turn
        raise self._error(LockError, f"Cannot {action} an unlocked lock")

    def _hold_of(self, turn: Turn) -> Hold:
        """Another process may have extended a lock that is not watched, so the server decides."""
        is_known = self._is_watched or turn.hold.is_held
        return turn.hold if is_known else self._new_hold(turn.hold.token)

    def _require_owned(self, is_owned: object, action: str) -> None:
        if not is_owned:
            raise self._error(LockNotOwnedError, f"Cannot {action} a lock that's no longer owned")

    def _error(self, kind: type[LockError], message: str) -> LockError:
        error = kind(message)
        # Older versions of redis-py do not take it as an argument.
        error.lock_name = self.name
        return error


def _new_hold(guard: GuardFront, key: str | bytes, length: float, token: object) -> Hold:
    return Hold(guard._client.session().link, key, _encode(token), length)


async def _report_loss(link: Link, hold: Hold, on_lost: Callable[[], object]) -> None:
    if await hold.is_lost_in_the_end():
        try:
            await link.runtime.resolve(on_lost())
        except Exception:
            log.exception("on_lost failed for the lock %r", hold.key)


def _encode(token: Any) -> bytes:
    return bytes(token) if isinstance(token, bytes | memoryview) else str(token).encode()
