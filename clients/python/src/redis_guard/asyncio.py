"""The client for redis.asyncio.Redis and redis.asyncio.RedisCluster."""

import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping
from typing import Any, Generic, Literal, ParamSpec, Protocol, Self, TypeVar, Unpack, overload

import redis.asyncio.lock
from redis.asyncio import Redis, RedisCluster

from ._client.client import GuardOptions
from ._client.store import CacheOptions
from ._connection.runtime import Work
from ._connection.target import Target
from ._connection.tasks import Tasks
from ._decorating import Cached, Call, decorated, id_finder
from ._front import CacheFront, GuardFront, found_rows
from ._loading.asker import Asker, ReadOptions
from ._loading.read import kept_row, read_many, read_one
from ._lock import LockFront, LockOptions
from .values import Codec, Duration, FilterSource, Outcome, Rebuild, Row, Throttle

__all__ = ["Cache", "Guard", "Lock"]

T = TypeVar("T")
R = TypeVar("R")
Id = TypeVar("Id")
P = ParamSpec("P")

Load = Callable[[Id], Awaitable[T | Row[T] | None]]
LoadMany = Callable[[list[Id]], Awaitable[Mapping[Id, T | Row[T] | None]]]


class Decorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[P, Awaitable[Row[R]]], /
    ) -> Cached[P, Work[R | None], Work[None]]: ...
    @overload
    def __call__(
        self, function: Callable[P, Awaitable[R]], /
    ) -> Cached[P, Work[R | None], Work[None]]: ...


class Guard(GuardFront):
    """Caches, locks and rate limits on the server that `connection` talks to.

    Make one and keep it. It needs no event loop until its first use, and serves one at a time.
    """

    def __init__(self, connection: Redis | RedisCluster, **options: Unpack[GuardOptions]) -> None:
        if not isinstance(connection, Redis | RedisCluster | Target):
            kinds = "of redis.asyncio; for a blocking one use redis_guard.Guard"
            raise TypeError(f"connection must be {kinds}")
        super().__init__(Tasks(), connection, options)

    async def connect(self) -> None:
        """Fails now if Redis is unavailable. Without this call, a guard starts in an outage."""
        await self._client.connect()

    async def aclose(self) -> None:
        """Tries the pending writes once more, and closes the guard's own connections."""
        await self._client.close()

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    @overload
    def cache(self, prefix: str, **options: Unpack[CacheOptions]) -> "Cache[Any]": ...
    @overload
    def cache(
        self, prefix: str, codec: Codec[T] | type[T], **options: Unpack[CacheOptions]
    ) -> "Cache[T]": ...
    def cache(
        self, prefix: str, codec: object = None, **options: Unpack[CacheOptions]
    ) -> "Cache[Any]":
        """The rows under one prefix, as JSON. `codec` is the rows' type, or a Codec.

        Without it, each read takes the type from its loader's annotation.
        """
        return Cache(self, prefix, codec, options)

    async def invalidate_tag(
        self, tag: str | bytes, *, soft: Duration | None = None, settle: Duration | None = None
    ) -> None:
        """After the database commits: removes whatever was loaded with this tag, in every cache."""
        await self._client.invalidate_tag(tag, soft, settle)

    async def throttle(self, key: str, limit: int, window: Duration, *, cost: int = 1) -> Throttle:
        """Allows at most `limit` in any span of `window`."""
        return await self._client.throttle(key, limit, window, cost)

    def lock(
        self, name: str, timeout: Duration | None = None, **options: Unpack[LockOptions]
    ) -> "Lock":
        """A lock that is renewed while it is held. `timeout` is how long it outlives its holder."""
        return Lock(self, name, timeout, renew=True, **options)


class Cache(CacheFront, Generic[T]):
    """Made by `Guard.cache`. Call its writes after the database commits.

    A write that raises UnavailableError is kept, and retried until it succeeds.
    """

    async def get(self, id: Id, load: Load[Id, T], **options: Unpack[ReadOptions]) -> T | None:
        """The row, or None if there is none. `load(id)` runs only if this caller wins the lease.

        Raises RefusedError if the read is turned away.
        """
        if self._has_local and not options:
            row: T | None = kept_row(self._store, id, load)
            if row is not None:
                return row
        outcome: Outcome[T] = await read_one(Asker(self._store, load, **options), id)
        return outcome.value()

    async def read(self, id: Id, load: Load[Id, T], **options: Unpack[ReadOptions]) -> Outcome[T]:
        """As `get`, but says how the read ended, and returns a refusal too."""
        return await read_one(Asker(self._store, load, **options), id)

    async def get_many(
        self, ids: Iterable[Id], load: LoadMany[Id, T], **options: Unpack[ReadOptions]
    ) -> dict[Id, T]:
        """The rows that exist, by id. `load` gets the missing ids together.

        Raises RefusedError if any of the reads is turned away.
        """
        return found_rows(await self.read_many(ids, load, **options))

    async def read_many(
        self, ids: Iterable[Id], load: LoadMany[Id, T], **options: Unpack[ReadOptions]
    ) -> dict[Id, Outcome[T]]:
        """As `get_many`, with an outcome for every id."""
        return await read_many(Asker(self._store, load, True, **options), ids)

    def cached(
        self,
        *,
        id: Callable[..., object] | None = None,
        fresh: bool = False,
        max_staleness: Duration | None = None,
        probe: bool = True,
    ) -> Decorator:
        """Makes a function this cache's loader. `id` takes its arguments and gives the row's id."""
        if max_staleness is not None:
            # Refused now, not at the first call.
            self._store.spell_staleness(max_staleness)
        options = ReadOptions(fresh=fresh, max_staleness=max_staleness, probe=probe)

        def decorate(function: Callable[..., Any], /) -> Any:
            if not inspect.iscoroutinefunction(function):
                raise TypeError("a blocking function needs redis_guard.Guard")
            find = id_finder(function, id, bool(self._store.table.keys.filter))

            async def read(*args: Any, **kwargs: Any) -> Any:
                load = Call(function, args, kwargs)
                return await self.get(find(*args, **kwargs), load, **options)

            async def invalidate(*args: Any, **kwargs: Any) -> None:
                await self.invalidate(find(*args, **kwargs))

            async def refresh(*args: Any, **kwargs: Any) -> Any:
                await invalidate(*args, **kwargs)
                return await read(*args, **kwargs)

            return decorated(function, read, invalidate, refresh)

        return decorate

    async def invalidate(self, id: object) -> None:
        """After an update: removes the value, and voids loads under way."""
        await self._store.invalidate([id])

    async def invalidate_many(self, ids: Iterable[object]) -> None:
        """The same, in a pipeline. Every id is tried, whichever fails."""
        await self._store.invalidate(ids)

    async def invalidate_softly(self, id: object, window: Duration) -> None:
        """As `invalidate`, but the old value is served as stale for up to `window`."""
        await self._store.invalidate([id], soft=window)

    async def created(self, id: object) -> None:
        """After an insert: removes "no such row", and adds the id to the filter."""
        await self._store.invalidate([id])

    async def deleted(self, id: object) -> None:
        """After a delete: stores a long-lived "no such row"."""
        await self._store.invalidate([id], is_deleted=True)

    async def clear(self) -> None:
        """Removes every value and marker of this cache. It scans all the server's keys."""
        await self._store.clear()

    async def rebuild_filter(
        self,
        scan: Callable[[], AsyncIterable[object] | Awaitable[Iterable[object]]],
        *,
        capacity: int,
        error_rate: float = 0.01,
        trust: Duration | None = None,
    ) -> Rebuild:
        """Builds the filter anew from the ids of `scan()`, while the old one goes on gating."""
        source = FilterSource(scan, capacity=capacity, error_rate=error_rate, trust=trust)
        return await self._store.rebuild_filter(source)


class Lock(LockFront, redis.asyncio.lock.Lock):
    """redis-py's Lock, with waiters served in order and at once: `redis.lock(lock_class=Lock)`.

    With a timeout it expires as redis-py's does, unless `renew` is set. With none, it is renewed.
    With `reentrant`, the thread or task that holds it may acquire it again. `on_lost` is called in
    the background once it is lost, or may be.
    """

    _guard_class = Guard

    # These note their caller at once, since `wait_for` may run the rest in a task of its own.

    def acquire(
        self,
        blocking: bool | None = None,
        blocking_timeout: float | None = None,
        token: str | bytes | None = None,
        *,
        sleep: float | None = None,
    ) -> Work[bool]:
        return self._acquire(self._turns.enrol(), sleep, blocking, blocking_timeout, token)

    async def locked(self) -> bool:
        return await self._locked()

    def owned(self) -> Work[bool]:
        return self._owned(self._caller())

    def verify(self) -> Work[None]:
        """Asks the server, and raises LockNotOwnedError unless the lock is still held."""
        return self._verify(self._caller())

    def release(self) -> Work[None]:
        return self._release(self._caller())

    def do_release(self, expected_token: str | bytes) -> Work[None]:
        return self._release(self._caller(), expected_token)

    def do_extend(self, additional_time: float, replace_ttl: bool) -> Work[Literal[True]]:
        return self._extend(self._caller(), additional_time, replace_ttl)

    def do_reacquire(self) -> Work[Literal[True]]:
        return self._reacquire(self._caller())
