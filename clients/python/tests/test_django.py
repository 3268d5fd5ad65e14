"""The backend inside Django: its cache API, its own RedisCache, views and sessions."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.core.cache import cache, caches
from django.db import OperationalError
from django.http import Http404, HttpResponse
from django.test import AsyncClient, Client, override_settings
from django.urls import path
from django.views.decorators.cache import cache_page
from django_site import OURS, PATIENT, backends
from servers import HOST, PATIENCE, Servers, eventually
from support import cut_off, follow, never, pass_barrier

from redis_guard import LossyValueError, UnavailableError

pytestmark = pytest.mark.usefixtures("configured")


def find(name):
    if name == "missing":
        raise Http404
    if name == "0":
        raise OperationalError("the database is down")
    return 10 // int(name)


def visit(request):
    request.session["visits"] = request.session.get("visits", 0) + 1
    return HttpResponse(request.session["visits"])


async def async_order(request, name):
    return HttpResponse(await cache.aget_or_set(name, lambda: find(name)))


urlpatterns = [
    path("order/<name>", lambda _, name: HttpResponse(cache.get_or_set(name, lambda: find(name)))),
    path("async/<name>", async_order),
    path("visit", visit),
    path("page", cache_page(3600)(lambda _: HttpResponse(cache.incr("renders")))),
]


@pytest.fixture
def configured(server):
    with backends(server), override_settings(ROOT_URLCONF=__name__):
        yield


def exercise(cache):
    """What every call of the API returns."""
    return [
        (
            cache.get("a"),
            cache.get("a", 5),
            cache.has_key("a"),
            cache.delete("a"),
            cache.touch("a"),
        ),
        (cache.add("a", {"x": 1}), cache.add("a", 2), cache.get("a"), "a" in cache),
        (cache.set("none", None), cache.get("none", 5), cache.get_or_set("none", never)),
        (cache.get_or_set("b", lambda: None), cache.has_key("b"), cache.get_or_set("c", 3)),
        (cache.incr("c"), cache.decr("c", 10), cache.incr("c", 2**62), cache.get("c")),
        (cache.set("a", 1, 0), cache.get("a"), cache.add("a", 1, -1), cache.get("a")),
        (cache.get_or_set("a", 1, 0), cache.get("a"), cache.touch("c", 0), cache.get("c")),
        (cache.set_many({"x": "1", "y": True}, None), cache.get_many(["x", "y", "z"])),
        (cache.incr_version("x"), cache.get("x"), cache.get("x", version=2), cache.touch("y", 50)),
        (cache.delete_many(["y", "z"]), cache.get_many([]), cache.delete("b"), cache.get("y")),
        (asyncio.run(cache.aget_or_set("n", 1)), asyncio.run(cache.aincr("n"))),
    ]


@pytest.mark.parametrize("topology", ["single", "cluster"])
@pytest.mark.parametrize("stale", [None, 60])
def test_it_answers_as_djangos_own_backend_does(server, shared_servers, topology, stale):
    expected = exercise(caches["theirs"])
    with backends(server, connection=shared_servers(topology).connect, get_or_set={"stale": stale}):
        assert exercise(cache) == expected
        with pytest.raises(ValueError, match="not found"):
            cache.incr("nothing")


def test_it_shares_keys_and_timeouts_with_djangos_own_backend(server):
    caches["theirs"].set("a", {"x": 1})
    cache.get_or_set("b", lambda: {"y": 2}, 1000)
    cache.set("c", 3, None)
    assert (cache.get_or_set("a", never), caches["theirs"].get("b")) == ({"x": 1}, {"y": 2})
    assert 900 < int(server.call("TTL", ":1:b")) <= 1000
    assert server.call("TTL", ":1:c") == "-1"


def test_only_the_first_location_is_used(shared_servers):
    servers = shared_servers("sentinel")
    (replica,) = servers.replicas
    location = [servers.url, f"redis://{HOST}:{replica.port}"]
    with override_settings(
        CACHES={"default": {"BACKEND": OURS, "LOCATION": location, "OPTIONS": PATIENT}}
    ):
        replica.call("CLIENT", "PAUSE", 600_000, "WRITE")
        try:
            cache.set("a", 1)
            assert (cache.get("a"), cache.get_or_set("a", never)) == (1, 1)
        finally:
            replica.call("CLIENT", "UNPAUSE")


def test_threads_share_one_computation(server):
    def compute():
        flights = cache.guard._client.session().flights
        eventually(lambda: len(flights[":1:a", False]._followers) == 9)
        return threading.get_ident()

    with ThreadPoolExecutor(10) as threads:
        assert len(set(threads.map(lambda _: cache.get_or_set("a", compute), range(10)))) == 1
    assert server.sent("guard.get") == 1


@pytest.mark.parametrize(
    "write,left", [(lambda: cache.delete("a"), None), (lambda: cache.set("a", 2), 2)]
)
def test_a_write_voids_a_computation_under_way(write, left):
    def overtaken():
        assert cache.get("a") is None
        write()
        return "old"

    assert cache.get_or_set("a", overtaken) == "old"
    assert cache.get("a") == left


def test_clearing_spares_other_backends_and_other_data(server):
    cache.set("a", 1)
    caches["other"].set("a", 2)
    server.call("SET", "job", "queued")
    cache.clear()
    assert (cache.get("a"), caches["other"].get("a"), server.call("GET", "job")) == (
        None,
        2,
        "queued",
    )


@pytest.mark.parametrize("route", ["order", "async"])
def test_a_failure_backs_off_with_503_and_a_404_does_not(route):
    def get(name):
        if route == "async":
            return asyncio.run(AsyncClient(raise_request_exception=False).get(f"/async/{name}"))
        return Client(raise_request_exception=False).get(f"/order/{name}")

    assert get("5").content == b"2"
    assert [get(name).status_code for name in ("missing", "missing", "0", "0")] == [
        404,
        404,
        500,
        503,
    ]
    assert int(get("0")["Retry-After"]) > 60


def test_sessions_and_cached_pages_work():
    client = Client()
    cache.set("renders", 0)
    assert [client.get("/visit").content for _ in range(2)] == [b"1", b"2"]
    assert [client.get("/page").content for _ in range(2)] == [b"1", b"1"]


def test_a_delete_that_redis_missed_is_made_later_and_a_set_is_not():
    with Servers("single") as servers, backends(servers):
        cache.set_many({"a": "old", "b": "old"})
        servers.call("SAVE")
        servers.kill()
        assert cache.get_or_set("c", "computed") == "computed"
        for write in (lambda: cache.set("a", "new"), lambda: cache.delete("b")):
            with pytest.raises(UnavailableError):
                write()
        servers.restart()
        eventually(lambda: cache.guard.pending_writes == 0)
        assert cache.get_many(["a", "b"]) == {"a": "old"}


@contextmanager
def refusing_writes(server):
    server.call("CONFIG", "SET", "min-replicas-to-write", 9)
    yield
    server.call("CONFIG", "SET", "min-replicas-to-write", 0)
    # It makes whatever writes were kept.
    cache.guard.close()


def test_a_session_outlives_a_save_that_failed(server):
    client = Client(raise_request_exception=False)
    assert client.get("/visit").content == b"1"
    with refusing_writes(server):
        assert client.get("/visit").status_code == 500
    assert caches["theirs"].get(client.session.cache_key) == {"visits": 1}


VALUE_WRITES = {
    "set": lambda: cache.set("a", 2),
    "set that expires at once": lambda: cache.set("a", 2, 0),
    "set_many": lambda: cache.set_many({"a": 2, "b": 2}),
    "set_many past the kept writes": lambda: cache.set_many(dict.fromkeys(range(10_001), 2)),
    "add": lambda: cache.add("b", 2),
    "touch": lambda: cache.touch("a", 50),
    "touch that expires at once": lambda: cache.touch("a", 0),
    "incr": lambda: cache.incr("a"),
    "decr": lambda: cache.decr("a"),
    "incr_version": lambda: cache.incr_version("a"),
    "aincr_version": lambda: asyncio.run(cache.aincr_version("a")),
    "aset": lambda: asyncio.run(cache.aset("a", 2)),
    "aset_many": lambda: asyncio.run(cache.aset_many({"a": 2})),
}


@pytest.mark.parametrize("name", VALUE_WRITES)
def test_a_failed_write_of_a_value_removes_nothing(server, name):
    cache.set("a", 1)
    with refusing_writes(server):
        with pytest.raises(UnavailableError):
            VALUE_WRITES[name]()
        meanwhile = (cache.get("a"), cache.guard.pending_writes, cache.guard.dropped_writes)
    assert (meanwhile, caches["theirs"].get("a")) == ((1, 0, 0), 1)


@pytest.mark.parametrize("name", ["set", "add", "touch", "incr", "delete"])
def test_a_write_whose_connection_drops_is_not_sent_again(server, name):
    cache.set("a", 1)
    with pytest.raises(UnavailableError):
        cut_off(server, VALUE_WRITES.get(name) or (lambda: cache.delete("a")))


@pytest.mark.parametrize(
    "read", [lambda key: cache.get(key), lambda key: cache.get_or_set(key, None)]
)
def test_max_staleness_holds_with_a_loader_and_without(server, read):
    follow(server, ":1:fed:")
    guard = {"timeout": PATIENCE, "confirm_wait": PATIENCE}
    with (
        backends(server, guard=guard, get_or_set={"max_staleness": 0}),
        ThreadPoolExecutor(1) as thread,
    ):
        cache.set_many({"fed:1": "row", "other": "row"})
        assert read("other") is None
        kept = thread.submit(read, "fed:1")
        pass_barrier(server)
        assert kept.result() == "row"

        changed = thread.submit(read, "fed:1")
        eventually(lambda: server.info("blocked_clients"))
        server.call("GUARD.INVALIDATE", ":1:fed:1")
        pass_barrier(server)
        assert changed.result() is None
        assert "BUSY" not in server.call("GUARD.EXPLAIN", ":1:fed:1")


def test_a_value_that_is_set_after_a_kept_delete_outlives_its_retry(server):
    for _ in range(20):
        server.call("CONFIG", "SET", "min-replicas-to-write", 9)
        with pytest.raises(UnavailableError):
            cache.delete("a")
        server.call("CONFIG", "SET", "min-replicas-to-write", 0)
        cache.set("a", "new")
        assert (cache.guard.pending_writes, caches["theirs"].get("a")) == (0, "new")


def test_a_timeout_is_seconds_as_for_djangos_own_backend():
    for timeout in ([], [10], [1.5], [0], [-1], [None]):
        assert cache.get_backend_timeout(*timeout) == caches["theirs"].get_backend_timeout(*timeout)


@pytest.mark.parametrize("topology", ["single", "cluster"])
def test_django_redis_calls(server, shared_servers, topology):
    with backends(server, connection=shared_servers(topology).connect, get_or_set={"stale": 60}):
        cache.set_many({"a1": 1, "a2": 2, "b": 3}, 1000)
        cache.set("a1", 4, None, version=2)
        caches["other"].set("a1", 5)
        cache.get_or_set("a3", 6, 1000), cache.get_or_set("endless", 7, None)
        assert all(900 < cache.ttl(key) <= 1000 for key in ("a1", "a3"))
        assert (cache.ttl("a1", version=2), cache.ttl("endless"), cache.ttl("c")) == (None, None, 0)
        with cache.lock("a-lock", timeout=PATIENCE):
            assert cache.delete_pattern("a*") == 3
            assert not cache.lock("a-lock", blocking=False).acquire()
        assert not cache.lock("a-lock").locked()
        assert cache.get_many(["a1", "a2", "a3", "b"]) == {"b": 3}
        assert (cache.get("a1", version=2), caches["other"].get("a1")) == (4, 5)


def test_ignore_exceptions_makes_an_outage_a_miss():
    with Servers("single") as servers, backends(servers, IGNORE_EXCEPTIONS=True):
        cache.set("a", 1)
        servers.kill()
        assert (cache.get("a", 5), cache.get_many(["a"]), cache.has_key("a")) == (5, {}, False)
        assert (cache.set("a", 2), cache.set_many({"a": 2}), cache.incr("a")) == (None, ["a"], None)
        assert not any([cache.add("a", 2), cache.touch("a"), cache.ttl("a"), cache.delete("a")])
        assert not any([cache.delete_many(["a"]), cache.delete_pattern("*"), cache.clear()])
        with pytest.raises(UnavailableError):
            cache.lock("lock").acquire()


@pytest.mark.parametrize("name", VALUE_WRITES)
def test_a_failed_write_that_is_ignored_removes_nothing(server, name):
    with backends(server, IGNORE_EXCEPTIONS=True):
        cache.set("a", 1)
        with refusing_writes(server):
            VALUE_WRITES[name]()
        assert caches["theirs"].get("a") == 1


def test_the_backends_own_writes_reach_its_local_cache(server):
    with backends(server, guard={"timeout": PATIENCE, "local_cache": 10}):
        local = cache.guard._client.session().local
        for value, write in enumerate([cache.delete, cache.delete_pattern, cache.incr] * 5):
            cache.set("a", value)
            eventually(lambda: cache.get_or_set("a", never) == value and local.get(":1:a"))  # noqa: B023
            write("a")
            assert cache.get_or_set("a", value + 1) == value + 1


def test_a_serializer_of_ones_own_may_lose_nothing(server):
    with backends(server, serializer=json):
        for write in (cache.set, cache.add, cache.get_or_set):
            with pytest.raises(LossyValueError, match=r"row\.ids\[7\]"):
                write("a", {"ids": {7: True}})
        assert (cache.get_or_set("a", None), cache.get("a", "missing")) == (None, None)


def test_failed_deletes_past_the_kept_writes_remove_nothing_else(server):
    with backends(server, guard={"pending_writes": 2}):
        cache.set_many({"session": 1, "a": 1})
        with refusing_writes(server):
            with pytest.raises(UnavailableError):
                cache.delete_many(["a", "b", "c"])
            dropped = cache.guard.dropped_writes
        assert (dropped, caches["theirs"].get_many(["session", "a"])) == (1, {"session": 1})


def test_a_full_server_is_ignored_like_an_outage():
    with Servers("single") as servers, backends(servers, IGNORE_EXCEPTIONS=True):
        cache.set("a", 1)
        servers.call("CONFIG", "SET", "maxmemory", "1")
        assert (cache.set_many({"a": 2}), cache.get("a")) == (["a"], 1)
