"""Turns a backend's settings into a guard and a store."""

import re
from typing import Any

from django.core.cache.backends.redis import RedisSerializer
from django.utils.module_loading import import_string
from redis import Redis

from .._blocking import Guard
from .._checks import CENTURY
from .._client.store import Store
from ..values import Codec

_NOT_FOR_REDIS = ("MAX_ENTRIES", "CULL_FREQUENCY", "IGNORE_EXCEPTIONS")

# Django makes a backend for each thread, and the threads must share their loads.
shared: dict[str, tuple[Guard, Store]] = {}

# None is a value to Django, and "no such row" to a guard.
_NONE = object()


def boxed(value: Any) -> Any:
    return _NONE if value is None else value


def unboxed(found: Any, default: Any = None) -> Any:
    return default if found is None else None if found is _NONE else found


def open_shared(location: Any, prefix: str, options: dict[str, Any]) -> tuple[Guard, Store]:
    name = repr((location, prefix, options))
    return shared.get(name) or shared.setdefault(name, _open(location, prefix, options))


def _imported(setting: Any) -> Any:
    return import_string(setting) if isinstance(setting, str) else setting


def _open(location: Any, prefix: str, options: dict[str, Any]) -> tuple[Guard, Store]:
    options = {k: v for k, v in options.items() if k not in _NOT_FOR_REDIS}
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
        data = serializer.dumps(unboxed(value))
        return data if isinstance(data, bytes) else str(data)

    codec = Codec(encode, lambda data: boxed(serializer.loads(data)))
    guard = Guard(connection, **guard_options)
    store = Store(guard._client, prefix, codec, **cache_options)
    # Under pickle, a class itself says what a copy of it needs, as it does for Django's backend.
    store.checks_rows = type(serializer) is not RedisSerializer
    store.is_one_table = False
    store.table.is_store = True
    if "version" not in cache_options:
        # Django has versions of its own.
        store.table.keys.neighbours = []
    return guard, store
