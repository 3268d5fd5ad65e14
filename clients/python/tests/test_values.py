"""Ids, rows, codecs and the decorator."""

import contextvars
import enum
import inspect
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
import redis.asyncio
from servers import PATIENCE, ROOT, eventually
from support import in_a_loop, never

import redis_guard.asyncio
from redis_guard import BYTES, Codec, ConfigError, Guard, RefusedError, Row, shard_of
from redis_guard._commands.keys import spell_id
from redis_guard._connection.topology import parse_primaries


class Colour(str, enum.Enum):  # noqa: UP042
    RED = "red"


def test_shards_agree_with_the_other_clients():
    lines = (ROOT / "tests/fixtures/shard-vectors.tsv").read_text().splitlines()
    vectors = [line.split("\t") for line in lines]
    assert vectors
    assert [shard_of(id, int(n)) for id, n, _ in vectors] == [int(it) for *_, it in vectors]


def test_ids_are_spelt_as_the_database_would_print_them():
    ids = [7, "7", b"7", (7,), Colour.RED, UUID(int=1), date(2020, 1, 2), (7, "EUR")]
    spelt = ["7"] * 4 + ["red", "00000000-0000-0000-0000-000000000001", "2020-01-02", "7:EUR"]
    assert [spell_id(id) for id in ids] == spelt


def test_unequal_tuples_never_share_a_key():
    ids = [("a:b", "c"), ("a", "b:c"), ("a%3Ab", "c"), (None, "c"), ("None", "c"), ("%-", "c")]
    ids += [(("a", "b"), "c"), ("a", "b", "c"), ("", "c")]
    assert len({spell_id(id) for id in ids}) == len(ids)


@pytest.mark.parametrize("id", [None, 1.5, object(), [1], {"a": 1}])
def test_an_id_that_cannot_be_spelt_is_refused(guard, id):
    with pytest.raises(TypeError, match="an id must be"):
        guard.cache("order:").get(id, never)


def test_every_primary_that_can_hold_a_key_is_listed():
    nodes = """a 10.0.0.1:1@11 myself,master - 0 0 1 connected 0-99
b ::1:2@12,b.example,shard-id=x master - 0 0 2 connected
c 10.0.0.3:3@13,,tls-port=0 master,fail - 0 0 3 disconnected 100
e 10.0.0.5:5@15 master,fail - 0 0 5 disconnected
g 10.0.0.7:7@17 slave a 0 0 1 connected"""
    listed = [("10.0.0.1", "", 1), ("::1", "b.example", 2), ("10.0.0.3", "", 3)]
    assert parse_primaries(nodes) == listed


@pytest.mark.parametrize("row", [{"a": [1, "é"]}, 0, "", False, []])
def test_a_row_is_json_and_a_false_one_is_still_a_row(guard, row):
    orders = guard.cache("order:", ttl=timedelta(hours=1))
    assert orders.get(7, {7: row}.get) == row
    assert orders.get_many([7], never) == {7: row}


def test_a_miss_returns_what_a_hit_would(guard, server):
    orders = guard.cache("order:")
    assert orders.get(7, lambda _: {"1": (2, 3)}) == orders.get(7, never) == {"1": [2, 3]}
    assert server.call("GET", "order:7") == '{"1":[2,3]}'


def test_a_codec_stores_anything(guard):
    for codec, row in [(BYTES, b"\x00\xff"), (Codec(pickle.dumps, pickle.loads), {date.min})]:
        cache = guard.cache(f"{type(row).__name__}:", codec)
        assert cache.get(1, {1: row}.get) == cache.get(1, never) == row


@pytest.mark.parametrize(
    "row,complaint",
    [
        ({"total": Decimal(1)}, "row.total cannot be encoded.*Codec"),
        (Row(1, tags="all"), "not one string"),
        (Row(1, tags=[str(n) for n in range(257)]), "the limit is 256"),
        (Row(1, tags=["x" * 1025]), "the limit is 1024"),
        (Row(1, ttl=0), "above 0"),
    ],
)
def test_a_row_that_cannot_be_stored_fails_its_batch_and_frees_its_leases(guard, row, complaint):
    orders = guard.cache("order:", backoff=0, max_wait=0, lease=3600)
    with pytest.raises((TypeError, ConfigError), match=complaint):
        orders.get_many([1, 2], lambda _: {1: "good", 2: row})
    assert orders.get_many([1, 2], lambda _: {2: "new"}) == {2: "new"}


def test_one_string_is_not_taken_for_a_list_of_ids(guard):
    orders = guard.cache("order:")
    for call in (lambda: orders.get_many("12", never), lambda: orders.invalidate_many("12")):
        with pytest.raises(TypeError, match="not one string"):
            call()


def test_a_batch_finds_rows_whose_ids_came_back_as_another_type(guard):
    assert guard.cache("order:").get_many(["1", 2, 3], lambda _: {1: "a", "2": "b"}) == {
        "1": "a",
        2: "b",
    }


def test_a_refusal_says_when_to_retry_and_is_never_none(guard):
    orders = guard.cache("order:", backoff=300)
    with pytest.raises(IsADirectoryError):
        orders.get(1, lambda _: ROOT.read_text())
    for read in (lambda: orders.get(1, never), lambda: orders.get_many([1], never)):
        with pytest.raises(RefusedError) as refusal:
            read()
        copy = pickle.loads(pickle.dumps(refusal.value))
        assert copy.status == "FAILED" and 60 < copy.retry_after <= 300


def test_callers_who_share_a_load_get_rows_of_their_own(guard):
    orders, go = guard.cache("order:", max_wait=PATIENCE), threading.Event()
    flights = guard._client.session().flights
    with ThreadPoolExecutor(2) as threads:
        reads = [threads.submit(orders.get, 1, lambda _: go.wait() and []) for _ in range(2)]
        eventually(lambda: any(flight._followers for flight in flights.copy().values()))
        go.set()
    assert reads[0].result() == [] and reads[0].result() is not reads[1].result()


@pytest.mark.parametrize("hangs", ["loader", "probe"])
def test_a_caller_who_shares_a_load_that_hangs_loads_at_the_time_limit(guard, hangs):
    stuck, go = threading.Event(), threading.Event()

    def hang_once(kind):
        if kind == hangs and not stuck.is_set():
            stuck.set()
            go.wait()
        return [1]

    times = {"lease": 0.1, "load_timeout": 0.3, "max_wait": PATIENCE, "settle": 1}
    orders = guard.cache("order:", probe=lambda _: hang_once("probe"), **times)
    orders.get_many(range(100, 132), lambda _: {})
    with ThreadPoolExecutor(1) as thread:
        try:
            first = thread.submit(orders.get, 1, lambda _: hang_once("loader") and "first")
            assert stuck.wait(PATIENCE)
            assert orders.get(1, lambda _: "second") == "second"
        finally:
            go.set()
    assert first.result() == "first"


@pytest.mark.parametrize("time", [0, -1, timedelta(days=36_501)])
def test_a_load_timeout_out_of_range_is_refused(guard, time):
    with pytest.raises(ConfigError, match="load_timeout must be"):
        guard.cache("order:", load_timeout=time)


def test_a_background_refresh_has_the_callers_context(guard):
    tenant, orders = contextvars.ContextVar("tenant"), guard.cache("order:")
    orders.get(1, lambda _: "old")
    orders.invalidate_softly(1, 3600)
    tenant.set("t1")
    eventually(lambda: orders.get(1, lambda _: tenant.get()) == "t1")


def test_tags_are_refused_where_a_probe_could_leave_them_off(guard):
    orders = guard.cache("order:", probe=list, settle=1, backoff=0)
    with pytest.raises(ConfigError, match="probe=False"):
        orders.get(1, lambda _: Row(1, tags=["all"]))


def test_a_decorated_function_has_one_key_however_it_is_called(guard):
    prices, calls = guard.cache("price:"), []

    @prices.cached()
    def price(product, *, currency="EUR"):
        """What it costs."""
        calls.append(currency)
        return f"{product} {currency}"

    assert {price(7), price(7, currency="EUR"), price(currency="EUR", product=7)} == {"7 EUR"}
    assert price(7, currency="USD") == "7 USD"
    prices.invalidate((7, "EUR"))
    price(7)
    assert (calls, price.__doc__) == (["EUR", "USD", "EUR"], "What it costs.")


def test_a_decorated_function_is_invalidated_and_refreshed_by_its_own_arguments(guard):
    prices = {"EUR": 1, "USD": 1}

    @guard.cache("price:").cached()
    def price(product, currency="EUR") -> Decimal:
        return Decimal(prices[currency])

    assert price(7) == price(7, "USD") == 1
    prices.update(EUR=2, USD=2)
    price.invalidate(product=7)
    assert (price(7), price(7, "USD"), price.refresh(7, currency="USD")) == (2, 1, 2)
    prices.clear()
    assert repr(price(7, "USD")) == "Decimal('2')"


@in_a_loop
async def test_so_is_a_method_which_is_still_a_coroutine_function(server):
    async with redis_guard.asyncio.Guard(server.connect(redis.asyncio), timeout=PATIENCE) as guard:

        class Shop:
            total = 1

            @guard.cache("order:").cached(id=lambda self, id: id)
            async def order(self, id):
                return self.total

        shop = Shop()
        forms = (shop.order, Shop.order, vars(Shop)["order"])
        assert all(map(inspect.iscoroutinefunction, forms))
        assert list(inspect.signature(shop.order).parameters) == ["id"]
        assert await shop.order(7) == 1
        shop.total = 2
        assert (await shop.order(7), await shop.order.refresh(7)) == (1, 2)
        shop.total = 3
        await shop.order.invalidate(id=7)
        assert await Shop.order(shop, 7) == 3


def test_the_decorator_asks_for_an_id_where_it_cannot_tell(guard):
    plain, filtered = guard.cache("plain:"), guard.cache("order:", filter="orders")
    unclear = [(plain, lambda self, id: 1), (plain, lambda *ids: 1), (filtered, lambda id, at: 1)]
    for cache, function in unclear:
        with pytest.raises(ConfigError, match="say what the id"):
            cache.cached()(function)

    class Orders:
        @filtered.cached(id=lambda self, id: id)
        def find(self, id):
            return id * 2

    assert Orders().find(4) == filtered.get(4, never) == 8


def test_mixing_the_two_clients_is_an_error_that_names_the_right_one(guard, server):
    async def load(id):
        return id

    orders, connection = guard.cache("order:"), server.connect(redis.asyncio)
    for mistake in (
        lambda: orders.get(1, load),
        lambda: orders.cached()(load),
        lambda: Guard(connection),
    ):
        with pytest.raises(TypeError, match="redis_guard.asyncio"):
            mistake()
    with pytest.raises(TypeError, match="redis_guard.Guard"):
        redis_guard.asyncio.Guard(server.connect())
