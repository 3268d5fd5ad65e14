"""A Django cache backend whose `get_or_set` is guarded, and a middleware for its refusals.

It has the keys and the stored format of Django's own RedisCache, so it can replace that one.
"""

import math
import re
from collections.abc import Iterable
from typing import Any

from asgiref.sync import sync_to_async
from django.core.cache.backends.base import DEFAULT_TIMEOUT, BaseCache
from django.core.cache.backends.redis import RedisSerializer
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin
from django.utils.module_loading import import_string
from redis import Redis

from ._blocking import Guard
from ._checks import CENTURY
from ._client.direct import Direct
from ._client.store import Store
from ._connection.threads import run
from ._loading.asker import Asker
from ._loading.read import read_one
from .errors import RefusedError
from .values import Codec, Row, Status

__all__ = ["GuardCache", "RefusalMiddleware"]

# Django makes a backend for each thread, and the threads must share their loads.
_shared: dict[str, tuple[Guard, Store]] = {}


# None is a value to Django, and "no such row" to a guard.
_NONE = object()


def _boxed(value: Any) -> Any:
    return _NONE if value is None else value


def _unboxed(found: Any, default: Any = None) -> Any:
    return default if found is None else None if found is _NONE else found


def _imported(setting: Any) -> Any:
    return import_string(setting) if isinstance(setting, str) else setting


def _open(location: Any, prefix: str, options: dict[str, Any]) -> tuple[Guard, Store]:
    options = {k: v for k, v in options.items() if k not in ("MAX_ENTRIES", "CULL_FREQUENCY")}
    serializer = _imported(options.pop("serializer", RedisSerializer))
    serializer = serializer() if callable(serializer) else serializer
    guard_options = {"start_in_outage": True, **options.pop("guard", {})}
    cache_options = {
        # A timeout is exact in Django.
        "ttl": CENTURY,
        "jitter": 0,
        # A thread of ours would open a database connection that Django never closes.
        "refresh_inline": True,
        **options.pop("get_or_set", {}),
    }
    if factory := options.pop("connection", None):
        connection = _imported(factory)()
    else:
        # The others are replicas, and a guarded read is a write.
        primary = (re.split("[;,]", location) if isinstance(location, str) else location)[0]
        if "parser_class" in options:
            options["parser_class"] = _imported(options["parser_class"])
        pool_class = _imported(options.pop("pool_class", "redis.ConnectionPool"))
        connection = Redis(connection_pool=pool_class.from_url(primary, **options))

    def encode(value: Any) -> bytes | str:
        data = serializer.dumps(_unboxed(value))
        return data if isinstance(data, bytes) else str(data)

    codec = Codec(encode, lambda data: _boxed(serializer.loads(data)))
    guard = Guard(connection, **guard_options)
    store = Store(guard._client, prefix, codec, **cache_options)
    # Under pickle, a class itself says what a copy of it needs, as it does for Django's backend.
    store.checks_rows = type(serializer) is not RedisSerializer
    store.is_one_table = False
    store.table.is_store = True
    return guard, store


class GuardCache(BaseCache):
    def __init__(self, location: Any, params: dict[str, Any]) -> None:
        super().__init__(params)
        # What a custom function's keys have in common is not known.
        self._prefix = "" if params.get("KEY_FUNCTION") else f"{self.key_prefix}:"
        settings = (location, self._prefix, params.get("OPTIONS", {}))
        name = repr(settings)
        self.guard, self._store = _shared.get(name) or _shared.setdefault(name, _open(*settings))
        self._direct = Direct(self._store)

    def _id(self, key: Any, version: int | None) -> str:
        return self.make_and_validate_key(key, version).removeprefix(self._prefix)

    def _seconds(self, timeout: Any) -> float | None:
        timeout = self.default_timeout if timeout is DEFAULT_TIMEOUT else timeout
        return None if timeout is None else min(max(timeout, 0), CENTURY)

    def get_or_set(
        self, key: Any, default: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> Any:
        """One caller among all processes computes `default`. May raise RefusedError."""
        seconds = self._seconds(timeout)

        def load(_: str) -> Row[Any]:
            value = default() if callable(default) else default
            return Row(_boxed(value), ttl=seconds or CENTURY, store=seconds != 0)

        asker = Asker(self._store, load, probe=False)
        found = run(read_one(asker, self._id(key, version))).value()
        return _unboxed(found)

    def get(self, key: Any, default: Any = None, version: int | None = None) -> Any:
        (found,) = run(self._direct.peek([self._id(key, version)]))
        return _unboxed(found, default)

    def get_many(self, keys: Iterable[Any], version: int | None = None) -> dict[Any, Any]:
        keys = list(keys)
        values = run(self._direct.peek([self._id(key, version) for key in keys]))
        return {key: _unboxed(it) for key, it in zip(keys, values, strict=True) if it is not None}

    def set(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> None:
        self.set_many({key: value}, timeout, version)

    def set_many(
        self, data: dict[Any, Any], timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> list[Any]:
        values = {self._id(key, version): _boxed(value) for key, value in data.items()}
        run(self._direct.put(values, self._seconds(timeout)))
        return []

    def add(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        return run(self._direct.add(self._id(key, version), _boxed(value), self._seconds(timeout)))

    def touch(self, key: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> bool:
        return run(self._direct.touch(self._id(key, version), self._seconds(timeout)))

    def incr(self, key: Any, delta: int = 1, version: int | None = None) -> int:
        total = run(self._direct.increment(self._id(key, version), delta))
        if total is None:
            raise ValueError(f"Key '{key}' not found.")
        return total

    def delete(self, key: Any, version: int | None = None) -> bool:
        return run(self._direct.remove(self._id(key, version)))

    def delete_many(self, keys: Iterable[Any], version: int | None = None) -> None:
        run(self._store.invalidate([self._id(key, version) for key in keys]))

    def clear(self) -> None:
        """Removes this backend's keys, where Django's own flushes the database."""
        run(self._store.clear())

    # The base class builds these from single gets and sets, neither guarded nor atomic.
    async def aget_or_set(self, *args: Any, **kwargs: Any) -> Any:
        return await sync_to_async(self.get_or_set)(*args, **kwargs)

    async def aincr(self, *args: Any, **kwargs: Any) -> int:
        return await sync_to_async(self.incr)(*args, **kwargs)


class RefusalMiddleware(MiddlewareMixin):
    """Answers a RefusedError with 503, or 429 for a caller's limit, and Retry-After."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, RefusedError):
            return None
        status = 429 if error.status in (Status.LIMITED, Status.CHALLENGE) else 503
        return HttpResponse(status=status, headers={"Retry-After": math.ceil(error.retry_after)})
