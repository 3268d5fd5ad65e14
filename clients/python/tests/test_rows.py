"""A row comes back as it went in, or the call fails and names the field."""

import enum
import json
import math
import pickle
import random
from collections import OrderedDict, namedtuple
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cached_property, partial
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from support import never

from redis_guard import Codec, ConfigError, LossyValueError, Row, Status

pydantic = pytest.importorskip("pydantic")

PICKLE = Codec(pickle.dumps, pickle.loads)
SEEDS = range(150)


class State(enum.StrEnum):
    PAID = "paid"


@dataclass
class Line:
    price: Decimal
    weight: float = 0
    extra: Any = None

    @cached_property
    def double(self):
        return self.price * 2


@dataclass
class Discounted(Line):
    off: int = 1


class Order(pydantic.BaseModel):
    id: UUID = pydantic.Field(alias="orderId")
    at: datetime
    lines: list[Line]


class Account(pydantic.BaseModel):
    password: pydantic.SecretStr | None = None
    note: str = pydantic.Field("", exclude=True)


class Opaque:
    def __init__(self, inside):
        self.inside, self.itself = inside, self


class Seasonal(tzinfo):
    def utcoffset(self, time):
        return time and timedelta(hours=1 + (3 < time.month < 11))

    def dst(self, time):
        return None


ORDER = Order(
    orderId=UUID(int=7), at=datetime(2026, 1, 2, tzinfo=UTC), lines=[Line(Decimal("1.10"))]
)


def load_order(id) -> "Order | None":
    return ORDER


def load_tagged(id, currency) -> Row[Order] | None:
    return Row(ORDER, tags=["all"])


def load_orders(ids) -> dict[int, "Row[Order] | Order"]:
    return dict.fromkeys(ids, ORDER)


class Orders:
    def __call__(self, id) -> Order:
        return ORDER


@pytest.mark.parametrize(
    "load", [load_order, partial(load_tagged, currency="EUR"), Orders(), Orders().__call__]
)
def test_a_loaders_annotation_types_its_rows(guard, load):
    orders = guard.cache("order:")
    miss, hit = orders.read(1, load), orders.read(1, load)
    assert (miss.value(), hit.value(), hit.status) == (ORDER, ORDER, Status.HIT)
    assert orders.get_many([1, 2], load_orders) == {1: ORDER, 2: ORDER}


def test_a_caches_type_holds_for_every_loader_and_reads_what_a_codec_stored(guard, server):
    server.call("SET", "order:1", ORDER.model_dump_json())
    orders = guard.cache("order:", Order)
    assert orders.get(1, never) == orders.get(2, lambda _: ORDER) == ORDER
    assert server.call("GET", "order:2") == ORDER.model_dump_json()
    with pytest.raises(ConfigError, match="neither a Codec nor a type"):
        guard.cache("other:", Opaque)


def test_an_annotation_that_is_plain_or_unknown_leaves_the_row_plain(guard, server):
    def plain(id) -> dict[str, tuple[int, ...]]:
        return {"é": (2**70, "not an int")}

    def unknown(id) -> "Imported":  # noqa: F821
        return plain(id)

    for id, load in enumerate([plain, unknown]):
        assert guard.cache("order:").get(id, load) == {"é": [2**70, "not an int"]}
        assert server.call("GET", f"order:{id}") == f'{{"\\u00e9":[{2**70},"not an int"]}}'


def test_what_loses_nothing_is_stored(guard):
    line = Line(Decimal(1), weight=2)
    assert line.double == 2
    assert guard.cache("line:", Line).get(1, lambda _: line) == line
    assert guard.cache("plain:").get(1, lambda _: OrderedDict(a=(1,))) == {"a": [1]}
    back = guard.cache("pickled:", PICKLE).get(1, lambda _: Opaque({math.inf, date.min}))
    assert back.itself.inside == {math.inf, date.min}


AS_TEXT = Codec(partial(json.dumps, default=str), json.loads)
LOSSES = [
    (None, {"a": [0, {7: "hidden"}]}, "row.a[1][7]"),
    (None, {"total": math.nan}, "row.total"),
    (None, {"state": State.PAID}, "row.state"),
    (None, [namedtuple("Pair", "a b")("hidden", 2)], "row[0]"),
    (None, {"tags": {"hidden"}}, "row.tags"),
    (AS_TEXT, {"at": date.min}, "row.at"),
    (Line, Line(Decimal(1), extra=Decimal(2)), "row.extra"),
    (Line, Line(Decimal(1), extra=Opaque("hidden")), "row.extra"),
    (Line, Line(Decimal(1), weight="hidden"), "row.weight"),
    (Line, Line(Decimal(1), weight=2**53 + 1), "row.weight"),
    (list[Line], [Discounted(Decimal(1))], "row[0]"),
    (Order, ORDER.model_copy(update={"at": datetime(2026, 1, 2, tzinfo=Seasonal())}), "row.at"),
    (Account, Account(password="hidden"), "row.password._secret_value"),
    (
        Codec(Account.model_dump_json, Account.model_validate_json),
        Account(note="hidden"),
        "row.note",
    ),
    (Codec(str, lambda data: Decimal(data.decode()).normalize()), Decimal("1.10"), "row"),
    (Codec(lambda row: b"", lambda data: Opaque(None)), Opaque("hidden"), "row.inside"),
]


@pytest.mark.parametrize("codec,row,path", LOSSES, ids=[it[2] for it in LOSSES])
def test_a_loss_names_its_field_stores_nothing_and_starts_no_backoff(
    guard, server, codec, row, path
):
    cache = guard.cache("order:", codec, backoff=300, lease=3600, max_wait=0, own_errors=KeyError)
    for _ in range(2):
        with pytest.raises(LossyValueError) as loss:
            cache.get(1, lambda _: row)
    assert loss.value.path == path and str(loss.value).startswith(f"{path} ")
    assert "hidden" not in str(loss.value) and loss.value.__cause__ is None
    assert server.call("EXISTS", "order:1") == "0"


def text(chance):
    return "".join(chance.choices('aé"\\\n\0😀', k=chance.randrange(4)))


def instant(chance):
    zone = chance.choice([None, UTC, timezone(timedelta(minutes=-210))])
    return datetime(2000, 1, 1, tzinfo=zone) + timedelta(microseconds=chance.getrandbits(50))


PLAIN = {
    int: lambda chance: chance.getrandbits(90) - 2**60,
    float: lambda chance: chance.choice([-0.0, 1e300, chance.random()]),
    bool: lambda chance: chance.random() < 0.5,
    str: text,
}
RICH = {
    Decimal: lambda chance: Decimal(chance.getrandbits(70)).scaleb(-chance.randrange(9)),
    datetime: instant,
    date: lambda chance: instant(chance).date(),
    UUID: lambda chance: UUID(int=chance.getrandbits(128)),
    bytes: lambda chance: chance.randbytes(5),
    State: lambda chance: State.PAID,
}


def typed_row(chance, depth):
    """A type, and a value of it."""
    if not depth:
        kind, make = chance.choice(list((PLAIN | RICH).items()))
        return kind, make(chance)
    (a, x), (b, y) = (typed_row(chance, chance.randrange(depth)) for _ in range(2))
    record = make_dataclass("Record", [("x", a), ("y", b | None, field(default=None))])
    return chance.choice(
        [
            (list[a], [x, x]),
            (tuple[a, b], (x, y)),
            (dict[int, a], {7: x}),
            (record, record(x, y)),
        ]
    )


def plain_row(chance, depth):
    if not depth:
        return chance.choice(list(PLAIN.values()))(chance)
    parts = [plain_row(chance, chance.randrange(depth)) for _ in range(chance.randrange(1, 4))]
    return chance.choice([parts, {f"f{n}": it for n, it in enumerate(parts)}])


def test_any_typed_row_comes_back_the_same(guard):
    for seed in SEEDS:
        kind, row = typed_row(random.Random(seed), 4)
        cache = guard.cache("order:", kind)
        miss, hit = cache.get(seed, {seed: row}.get), cache.get(seed, never)
        assert miss == hit == row and type(hit) is type(row), seed


def test_any_plain_row_is_plain_json_and_a_change_anywhere_in_it_is_found(guard, server):
    for seed in SEEDS:
        chance = random.Random(seed)
        row = plain_row(chance, 4)
        assert repr(guard.cache("order:").get(seed, {seed: row}.get)) == repr(row), seed
        assert server.call("GET", f"order:{seed}") == json.dumps(row, separators=(",", ":"))

        inner, path = row, "row"
        while isinstance(inner, list | dict):
            parent = inner
            step = chance.choice(range(len(inner)) if isinstance(inner, list) else list(inner))
            inner, path = inner[step], path + (f"[{step}]" if isinstance(step, int) else f".{step}")
        parent[step] = chance.choice(list(RICH.values()))(chance)
        for codec in (None, AS_TEXT):
            with pytest.raises(LossyValueError) as loss:
                guard.cache("other:", codec).get(seed, {seed: row}.get)
            assert loss.value.path == path, seed
        assert guard.cache("pickled:", PICKLE).get(seed, {seed: row}.get) == row, seed


def test_a_zone_with_no_summer_time_may_come_back_as_its_offset(guard):
    moment = datetime(2026, 7, 1, tzinfo=ZoneInfo("Asia/Tokyo"))
    assert guard.cache("at:", datetime).get(1, lambda _: moment).isoformat() == moment.isoformat()


def test_a_tuple_of_one_is_not_taken_for_a_longer_one(guard):
    joined = guard.cache("tags:").cached()(lambda tags: len(tags))
    assert (joined(("a", "b")), joined(("a:b",))) == (2, 1)
