"""The client for redis.Redis and redis.RedisCluster."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, Literal, ParamSpec, Protocol, Self, TypeVar, Unpack, overload

import redis
import redis.lock

from ._client.client import GuardOptions
from ._client.store import CacheOptions
from ._connection.target import Target
from ._connection.threads import Threads, run
from ._decorating import Cached, Call, decorated, id_finder
from ._front import CacheFront, GuardFront, found_rows
from ._loading.asker import Asker, ReadOptions
from ._loading.read import kept_row, read_many, read_one
from ._lock import LockFront, LockOptions
from .values import Codec, Duration, FilterSource, Outcome, Rebuild, Row, Throttle

T = TypeVar("T")
R = TypeVar("R")
Id = TypeVar("Id")
P = ParamSpec("P")

Load = Callable[[Id], T | Row[T] | None]
LoadMany = Callable[[list[Id]], Mapping[Id, T | Row[T] | None]]


class Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Row[R]], /) -> Cached[P, R | None, None]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Cached[P, R | None, None]: ...


class Guard(GuardFront):
    """Caches, locks and rate limits on the server that `connection` talks to.

    Make one and keep it. It is safe across threads and `fork`.
    """

    def __init__(
        self, connection: redis.Redis | redis.RedisCluster, **options: Unpack[GuardOptions]
    ) -> None:
        if not isinstance(connection, redis.Redis | redis.RedisCluster | Target):
            kinds = "redis.Redis or redis.RedisCluster; for asyncio use redis_guard.asyncio.Guard"
            raise TypeError(f"connection must be {kinds}")
        super().__init__(Threads(), connection, options)
        run(self._client.connect())

    def close(self) -> None:
        """Tries the pending writes once more, and closes the guard's own connections."""
        run(self._client.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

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

    def invalidate_tag(
        self, tag: str | bytes, *, soft: Duration | None = None, settle: Duration | None = None
    ) -> None:
        """After the database commits: removes whatever was loaded with this tag, in every cache."""
        run(self._client.invalidate_tag(tag, soft, settle))

    def throttle(self, key: str, limit: int, window: Duration, *, cost: int = 1) -> Throttle:
        """Allows at most `limit` in any span of `window`."""
        return run(self._client.throttle(key, limit, window, cost))

    def lock(
        self, name: str, timeout: Duration | None = None, **options: Unpack[LockOptions]
    ) -> "Lock":
        """A lock that is renewed while it is held. `timeout` is how long it outlives its holder."""
        return Lock(self, name, timeout, renew=True, **options)


class Cache(CacheFront, Generic[T]):
    """Made by `Guard.cache`. Call its writes after the database commits.

    A write that raises UnavailableError is kept, and retried until it succeeds.
    """

    def get(self, id: Id, load: Load[Id, T], **options: Unpack[ReadOptions]) -> T | None:
        """The row, or None if there is none. `load(id)` runs only if this caller wins the lease.

        Raises RefusedError if the read is turned away.
        """
        if self._has_local and not options:
            row: T | None = kept_row(self._store, id, load)
            if row is not None:
                return row
        outcome: Outcome[T] = run(read_one(Asker(self._store, load, **options), id))
        return outcome.value()

    def read(self, id: Id, load: Load[Id, T], **options: Unpack[ReadOptions]) -> Outcome[T]:
        """As `get`, but says how the read ended, and returns a refusal too."""
        return run(read_one(Asker(self._store, load, **options), id))

    def get_many(
        self, ids: Iterable[Id], load: LoadMany[Id, T], **options: Unpack[ReadOptions]
    ) -> dict[Id, T]:
        """The rows that exist, by id. `load` gets the missing ids together.

        Raises RefusedError if any of the reads is turned away.
        """
        return found_rows(self.read_many(ids, load, **options))

    def read_many(
        self, ids: Iterable[Id], load: LoadMany[Id, T], **options: Unpack[ReadOptions]
    ) -> dict[Id, Outcome[T]]:
        """As `get_many`, with an outcome for every id."""
        return run(read_many(Asker(self._store, load, True, **options), ids))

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
            if inspect.iscoroutinefunction(function):
                raise TypeError("a coroutine needs the Guard of redis_guard.asyncio")
            find = id_finder(function, id, bool(self._store.table.keys.filter))

            def read(*args: Any, **kwargs: Any) -> Any:
                load = Call(function, args, kwargs)
                return self.get(find(*args, **kwargs), load, **options)

            def invalidate(*args: Any, **kwargs: Any) -> None:
                self.invalidate(find(*args, **kwargs))

            def refresh(*args: Any, **kwargs: Any) -> Any:
                invalidate(*args, **kwargs)
                return read(*args, **kwargs)

            return decorated(function, read, invalidate, refresh)

        return decorate

    def invalidate(self, id: object) -> None:
        """After an update: removes the value, and voids loads under way."""
        run(self._store.invalidate([id]))

    def invalidate_many(self, ids: Iterable[object]) -> None:
        """The same, in a pipeline. Every id is tried, whichever fails."""
        run(self._store.invalidate(ids))

    def invalidate_softly(self, id: object, window: Duration) -> None:
        """As `invalidate`, but the old value is served as stale for up to `window`."""
        run(self._store.invalidate([id], soft=window))

    def created(self, id: object) -> None:
        """After an insert: removes "no such row", and adds the id to the filter."""
        run(self._store.invalidate([id]))

    def deleted(self, id: object) -> None:
        """After a delete: stores a long-lived "no such row"."""
        run(self._store.invalidate([id], is_deleted=True))

    def clear(self) -> None:
        """Removes every value and marker of this cache. It scans all the server's keys."""
        run(self._store.clear())

    def rebuild_filter(
        self,
        scan: Callable[[], Iterable[object]],
        *,
        capacity: int,
        error_rate: float = 0.01,
        trust: Duration | None = None,
    ) -> Rebuild:
        """Builds the filter anew from the ids of `scan()`, while the old one goes on gating."""
        source = FilterSource(scan, capacity=capacity, error_rate=error_rate, trust=trust)
        return run(self._store.rebuild_filter(source))


class Lock(LockFront, redis.lock.Lock):
    """redis-py's Lock, with waiters served in order and at once: `redis.lock(lock_class=Lock)`.

    With a timeout it expires as redis-py's does, unless `renew` is set. With none, it is renewed.
    With `reentrant`, the thread or task that holds it may acquire it again. `on_lost` is called in
    the background once it is lost, or may be.
    """

    _guard_class = Guard

    def acquire(
        self,
        sleep: float | None = None,
        blocking: bool | None = None,
        blocking_timeout: float | None = None,
        token: str | bytes | None = None,
    ) -> bool:
        return run(self._acquire(self._turns.enrol(), sleep, blocking, blocking_timeout, token))

    def locked(self) -> bool:
        return run(self._locked())

    def owned(self) -> bool:
        return run(self._owned(self._caller()))

    def verify(self) -> None:
        """Asks the server, and raises LockNotOwnedError unless the lock is still held."""
        run(self._verify(self._caller()))

    def release(self) -> None:
        run(self._release(self._caller()))

    def do_release(self, expected_token: str | bytes) -> None:
        run(self._release(self._caller(), expected_token))

    def do_extend(self, additional_time: float, replace_ttl: bool) -> Literal[True]:
        return run(self._extend(self._caller(), additional_time, replace_ttl))

    def do_reacquire(self) -> Literal[True]:
        return run(self._reacquire(self._caller()))
