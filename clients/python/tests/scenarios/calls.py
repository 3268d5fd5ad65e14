"""The verbs that act on a client."""

import math

from redis.exceptions import LockError
from servers import PATIENCE

from redis_guard import TEXT, Codec, ConfigError, FilterSource, RejectedError, UnavailableError

from .database import NoSuchOrder, is_tagging

ERROR_RATE = 0.000000001
TIMES = {"timeout", "confirm_wait", "confirm_interval", "ttl", "jitter", "stale", "early"}
TIMES |= {"null_ttl", "lease", "settle", "max_wait", "backoff", "soft", "trust", "every"}
TIMES |= {"load_timeout", "max_staleness", "replica_wait", "absent_ttl", "outage_serving"}
KINDS = {
    UnavailableError: "unavailable",
    RejectedError: "rejected",
    ConfigError: "config",
    LockError: "lock",
    OSError: "load",
    NoSuchOrder: "load",
}


def in_seconds(settings):
    def seconds(time):
        return math.inf if time == "forever" else time / 1000

    return {name: seconds(it) if name in TIMES else it for name, it in settings.items()}


def options(step, *names):
    return in_seconds({name: step[name] for name in names if name in step})


def decode_unless_bad(data):
    if data == b"bad":
        raise ValueError("cannot decode")
    return data.decode()


def show(outcome):
    row = None if outcome.retry_after else outcome.value()
    return f"{outcome.status} {row}" if row else str(outcome.status)


class Calls:
    def __init__(self, flavour, connection, database):
        self.flavour, self.connection, self.database = flavour, connection, database
        self.guards, self.caches, self.locks, self.losses = {}, {}, {}, {}

    async def call(self, step, verb, words):
        try:
            result = await self.flavour.resolve(self._begin(step, verb, words))
        except tuple(KINDS) as error:
            kind = next(kind for base, kind in KINDS.items() if isinstance(error, base))
            return [f"ERROR {kind}: {error}"]
        return result if isinstance(result, list) else ["OK" if result is None else str(result)]

    def _begin(self, step, verb, words):
        if verb == "open":
            return self._open(step, *words)
        name = step.get("with", "a")
        guard, cache = self.guards[name], self.caches[name]
        match verb, *words:
            case "get" | "get_many", *ids:
                return self._read(cache, step, ids, is_batch=verb == "get_many")
            case ("invalidate" | "created" | "deleted", _) | ("clear",):
                return getattr(cache, verb)(*words)
            case "invalidate_many", *ids:
                return cache.invalidate_many(ids)
            case "invalidate_softly", id, window:
                return cache.invalidate_softly(id, int(window) / 1000)
            case "invalidate_tag", tag:
                return guard.invalidate_tag(tag, **options(step, "soft", "settle"))
            case "rebuild", capacity:
                size = {"capacity": int(capacity), "error_rate": ERROR_RATE}
                scan = self.flavour.function(self.database.scan)
                return cache.rebuild_filter(scan, **size, **options(step, "trust"))
            case "lock", key, length, wait:
                return self._lock(name, key, int(length) / 1000, int(wait) / 1000)
            case "held", key:
                return str(self.locks[name, key].is_held).lower()
            case "fence", key:
                return self.locks[name, key].fence
            case "verify", key:
                return self.locks[name, key].verify()
            case "await_loss", key:
                return self._await_loss(self.losses[name, key])
            case "unlock", key:
                return lock.release() if (lock := self.locks.pop((name, key), None)) else "NONE"
            case "throttle", key, limit, window, cost:
                return self._throttle(guard, key, int(limit), int(window) / 1000, int(cost))
            case "stat", "in_outage":
                return int(guard.is_in_outage)
            case "stat", "pending_writes" | "dropped_writes" | "local_entries" as field:
                return getattr(guard, field)
            case "stat", "load_ms":
                return int(cache.counts.load_seconds * 1000)
            case "stat", field:
                return getattr(cache.counts, field)
        raise AssertionError(f"unknown step: {step}")

    async def _open(self, step, name, other=None):
        if other is None:
            client = {"timeout": PATIENCE, **in_seconds(step.get("client", {}))}
            self.guards[name] = await self.flavour.open(self.connection, **client)
        else:
            self.guards[name] = self.guards[other]
        settings = {"max_wait": PATIENCE, **in_seconds(step.get("cache", {}))}
        codec = Codec(str.encode, decode_unless_bad) if settings.pop("decodable", None) else TEXT
        if settings.get("own_errors"):
            settings["own_errors"] = NoSuchOrder
        if settings.get("probe"):
            settings["probe"] = self.flavour.function(self.database.probe)
        if source := settings.get("filter_source"):
            scan = self.flavour.function(self.database.scan)
            settings["filter_source"] = FilterSource(
                scan, error_rate=ERROR_RATE, **in_seconds(source)
            )
        prefix = settings.pop("prefix", "order:")
        self.caches[name] = self.guards[name].cache(prefix, codec, **settings)

    async def _read(self, cache, step, ids, is_batch):
        load = step.get("load", {})
        one, many = self.database.loaders(cache, load)
        how = {"probe": not is_tagging(load), **options(step, "fresh", "max_staleness", "caller")}
        if not is_batch:
            return [show(await self.flavour.resolve(cache.read(*ids, one, **how)))]
        outcomes = await self.flavour.resolve(cache.read_many(ids, many, **how))
        return [show(outcomes[id]) for id in ids]

    async def _lock(self, name, key, length, wait):
        loss = self.flavour.event()
        options = {"blocking_timeout": wait, "thread_local": False, "on_lost": loss.set}
        lock = self.guards[name].lock(key, length, **options)
        if not await self.flavour.resolve(lock.acquire()):
            return "TAKEN"
        self.locks[name, key], self.losses[name, key] = lock, loss
        return "HELD"

    async def _await_loss(self, loss):
        await self.flavour.resolve(loss.wait())

    async def _throttle(self, guard, key, limit, window, cost):
        verdict = await self.flavour.resolve(guard.throttle(key, limit, window, cost=cost))
        return f"{verdict.allowed} {verdict.remaining} {round(verdict.retry_after * 1000)}".lower()
