"""The backend. It has the keys and the stored format of Django's RedisCache, so can replace it."""

import re
from collections import deque
from collections.abc import Iterable
from typing import Any, TypeVar

from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.cache.backends.base import DEFAULT_TIMEOUT, BaseCache
from django.utils.safestring import SafeString

from .._blocking import Lock
from .._checks import CENTURY
from .._client.direct import Direct
from .._client.turn import Turn
from .._commands.clear import escaped
from .._connection.link import log
from .._connection.runtime import Work
from .._connection.threads import run
from .._loading.asker import Asker
from .._loading.read import read_one
from ..errors import ServerError, UnavailableError
from ..values import Row
from ._opening import boxed, open_shared, unboxed

T = TypeVar("T")

# Pages, fragments and DRF's throttles. Their callers catch nothing, and can do without a cache.
_DISPENSABLE = re.compile(r"views\.decorators\.cache\.|template\.cache\.|throttle_")
# Sessions and throttles hold no copy of a row, so a rollback leaves them.
_ORIGINAL = re.compile(r"django\.contrib\.sessions\.cache(?!d_db)|throttle_")


def _storable(key: Any, value: Any) -> Any:
    # A fragment is never escaped again, so a serializer may drop its mark of safety.
    is_fragment = isinstance(value, SafeString) and str(key).startswith("template.cache.")
    return str.__str__(value) if is_fragment else boxed(value)


class GuardCache(BaseCache):
    def __init__(self, location: Any, params: dict[str, Any]) -> None:
        super().__init__(params)
        # What a custom function's keys have in common is not known.
        self._prefix = "" if params.get("KEY_FUNCTION") else f"{self.key_prefix}:"
        options = params.get("OPTIONS", {})
        self.guard, self._store = open_shared(location, self._prefix, options)
        self._direct = Direct(self._store)
        usual = getattr(settings, "DJANGO_REDIS_IGNORE_EXCEPTIONS", False)
        self._ignores_outages = options.get("IGNORE_EXCEPTIONS", usual)
        self._added: deque[str] = deque(maxlen=100)
        self._turns: list[Turn] = []

    def _id(self, key: Any, version: int | None) -> str:
        return self.make_and_validate_key(key, version).removeprefix(self._prefix)

    def _seconds(self, timeout: Any) -> float | None:
        timeout = self.default_timeout if timeout is DEFAULT_TIMEOUT else timeout
        return None if timeout is None else min(max(timeout, 0), CENTURY)

    def _run(self, work: Work[T], in_outage: T, keys: Iterable[Any] = (None,)) -> T:
        try:
            return run(work)
        except ServerError as error:
            if not isinstance(error, UnavailableError) and error.code != "OOM":
                raise
            if not (self._ignores_outages or all(_DISPENSABLE.match(str(it)) for it in keys)):
                raise
            log.debug("%s", error)
            return in_outage

    def get_backend_timeout(self, timeout: Any = DEFAULT_TIMEOUT) -> int | None:
        seconds = self._seconds(timeout)
        return None if seconds is None else int(seconds)

    def get_or_set(
        self, key: Any, default: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> Any:
        """One caller among all processes computes `default`. May raise RefusedError."""
        seconds = self._seconds(timeout)

        def load(_: str) -> Row[Any]:
            value = default() if callable(default) else default
            return Row(_storable(key, value), ttl=seconds or CENTURY, store=seconds != 0)

        asker = Asker(self._store, load, probe=False)
        return unboxed(run(read_one(asker, self._id(key, version))).value())

    def get(self, key: Any, default: Any = None, version: int | None = None) -> Any:
        (found,) = self._run(self._direct.peek([self._id(key, version)]), [None], [key])
        return unboxed(found, default)

    def get_many(self, keys: Iterable[Any], version: int | None = None) -> dict[Any, Any]:
        keys = list(keys)
        values = self._run(self._direct.peek([self._id(key, version) for key in keys]), [], keys)
        return {key: unboxed(it) for key, it in zip(keys, values, strict=False) if it is not None}

    def set(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> None:
        self.set_many({key: value}, timeout, version)

    def set_many(
        self, data: dict[Any, Any], timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> list[Any]:
        """Returns the keys that were not set, in an outage that is ignored."""
        return [] if self._run(self._put(data, timeout, version), False, data) else list(data)

    async def _put(self, data: dict[Any, Any], timeout: Any, version: int | None) -> bool:
        ids = {key: self._id(key, version) for key in data}
        await self._direct.put(
            {ids[k]: _storable(k, v) for k, v in data.items()}, self._seconds(timeout)
        )
        # A whole number may be a counter.
        copies = [k for k, v in data.items() if type(v) is not int and not _ORIGINAL.match(str(k))]
        self._direct.remove_after_rollback([ids[key] for key in copies])
        return True

    def add(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        id = self._id(key, version)
        if is_added := self._run(self._direct.add(id, boxed(value), self._seconds(timeout)), False):
            self._added.append(id)
        return is_added

    def touch(self, key: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> bool:
        return self._run(self._direct.touch(self._id(key, version), self._seconds(timeout)), False)

    def incr(self, key: Any, delta: int = 1, version: int | None = None) -> Any:
        async def increment() -> int:
            total = await self._direct.increment(self._id(key, version), delta)
            if total is None:
                raise ValueError(f"Key '{key}' not found.")
            return total

        return self._run(increment(), None)

    def incr_version(self, key: Any, delta: int = 1, version: int | None = None) -> Any:
        """The base class would go on to delete after a `set` that was ignored."""
        old = self.version if version is None else version

        async def move() -> int:
            (found,) = await self._direct.peek([self._id(key, old)])
            if found is None:
                raise ValueError(f"Key '{key}' not found")
            await self._direct.put(
                {self._id(key, old + delta): found}, self._seconds(DEFAULT_TIMEOUT)
            )
            await self._direct.remove(self._id(key, old))
            return old + delta

        return self._run(move(), None)

    def delete(self, key: Any, version: int | None = None) -> bool:
        id = self._id(key, version)
        # What the caller has added may be a lock, and another's by the time of the commit.
        if is_own := id in self._added:
            self._added.remove(id)
        return self._run(self._direct.remove(id, again_after_commit=not is_own), False)

    def delete_many(self, keys: Iterable[Any], version: int | None = None) -> None:
        self._run(self._store.invalidate([self._id(key, version) for key in keys]), None)

    def clear(self) -> None:
        """Removes this backend's keys, where Django's own flushes the database."""
        self._run(self._store.clear(), None)

    # These three are django-redis's.

    def delete_pattern(
        self,
        pattern: str,
        version: int | None = None,
        prefix: str | None = None,
        itersize: int | None = None,
    ) -> int:
        """Removes the keys that match a glob, except locks, and returns their number."""
        prefix = escaped(self.key_prefix if prefix is None else prefix)
        whole = self.key_func(pattern, prefix, self.version if version is None else version)
        return self._run(self._direct.remove_matching(whole), 0)

    def ttl(self, key: Any, version: int | None = None) -> int | None:
        """The seconds left: None if there is no end, and 0 if there is no value."""
        ms = self._run(self._direct.time_left(self._id(key, version)), 0)
        return None if ms < 0 or ms > CENTURY * 500 else round(ms / 1000)

    def lock(
        self, key: Any, version: int | None = None, timeout: float | None = None, **options: Any
    ) -> Lock:
        """It takes the options of redis-py's. It never ignores an outage."""
        return Lock(self.guard, self.make_and_validate_key(key, version), timeout, **options)

    def take_turn(self, key: str) -> Turn | None:
        """For `cache_page`. A turn ends with its request at the latest."""
        if turn := run(Turn.take(self._store, self._id(key, None))):
            self._turns = [*(it for it in self._turns if it.is_held), turn]
        return turn

    def close(self, **kwargs: Any) -> None:
        """Django calls it after each request."""
        turns, self._turns = self._turns, []
        for turn in turns:
            run(turn.end())

    # The base class builds these from single gets and sets, neither guarded nor atomic.
    async def aget_or_set(self, *args: Any, **kwargs: Any) -> Any:
        return await sync_to_async(self.get_or_set)(*args, **kwargs)

    async def aincr(self, *args: Any, **kwargs: Any) -> Any:
        return await sync_to_async(self.incr)(*args, **kwargs)

    async def aincr_version(self, *args: Any, **kwargs: Any) -> Any:
        return await sync_to_async(self.incr_version)(*args, **kwargs)
