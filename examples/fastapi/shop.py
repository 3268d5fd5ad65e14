"""An order service whose database is protected by the guard."""

import asyncio
import math
import os
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from typing import Annotated, Any

from fastapi import Body, FastAPI, HTTPException, Path, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from redis.asyncio import Redis
from redis_guard import Counts, FilterSource, RefusedError, Row, UnavailableError
from redis_guard.asyncio import Guard

# SQLite's integers.
Id = Annotated[int, Path(ge=0, lt=2**63)]


class NewOrder(BaseModel):
    customer: str = Field(min_length=1, max_length=100)
    total: int = Field(ge=0, lt=2**63)


class Order(NewOrder):
    id: int


async def query(sql: str, *values: object) -> list[dict[str, Any]]:
    """Runs one statement, and commits."""

    def run() -> list[dict[str, Any]]:
        with closing(sqlite3.connect(os.environ.get("SHOP_DATABASE", "shop.db"), 60)) as db, db:
            db.row_factory = sqlite3.Row
            return [dict(row) for row in db.execute(sql, values)]

    return await asyncio.to_thread(run)


async def load_order(id: int) -> Order | None:
    rows = await query("SELECT * FROM orders WHERE id = ?", id)
    return Order(**rows[0]) if rows else None


async def all_ids() -> list[int]:
    return [row["id"] for row in await query("SELECT id FROM orders")]


redis = Redis.from_url(os.environ.get("REDIS_URL", "redis://127.0.0.1"))
guard = Guard(redis, start_in_outage=True)
orders = guard.cache(
    "order:",
    Order,
    ttl=300,
    early=10,
    filter="orders",
    filter_source=FilterSource(all_ids, capacity=100_000),
)
lists = guard.cache("orders-of:", ttl=300)


@lists.cached()
async def orders_of(customer: str) -> Row[list[Order]]:
    rows = await query("SELECT * FROM orders WHERE customer = ? ORDER BY id", customer)
    return Row([Order(**row) for row in rows], tags=[f"customer:{customer}"])


async def announce(order: Order) -> None:
    """After the commit. A write that Redis misses is kept and retried, so the request succeeds."""
    with suppress(UnavailableError):
        await orders.invalidate(order.id)
    with suppress(UnavailableError):
        await guard.invalidate_tag(f"customer:{order.customer}")


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    await query("CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, customer, total)")
    async with guard:
        yield


app = FastAPI(lifespan=lifespan)


def retry_after(seconds: float) -> dict[str, str]:
    return {"Retry-After": str(math.ceil(seconds))}


@app.exception_handler(RefusedError)
async def refused(_: Request, error: RefusedError) -> JSONResponse:
    status = 429 if error.status in ("LIMITED", "CHALLENGE") else 503
    return JSONResponse({"detail": error.status}, status, retry_after(error.retry_after))


@app.get("/orders/{id}")
async def get_order(id: Id, request: Request) -> Order:
    order = await orders.get(id, load_order, caller=request.client.host if request.client else None)
    if order is None:
        raise HTTPException(404)
    return order


@app.get("/customers/{customer}/orders")
async def list_orders(customer: Annotated[str, Path(max_length=100)]) -> list[Order]:
    return await orders_of(customer) or []


@app.post("/orders", status_code=201)
async def create_order(new: NewOrder) -> Order:
    # In an outage, orders are taken without a limit.
    with suppress(UnavailableError):
        verdict = await guard.throttle(f"rate:{new.customer}", 10, 3600)
        if not verdict.allowed:
            raise HTTPException(429, headers=retry_after(verdict.retry_after))
    sql = "INSERT INTO orders (customer, total) VALUES (?, ?) RETURNING *"
    order = Order(**(await query(sql, new.customer, new.total))[0])
    await announce(order)
    return order


@app.put("/orders/{id}")
async def change_total(id: Id, total: Annotated[int, Body(embed=True, ge=0, lt=2**63)]) -> Order:
    rows = await query("UPDATE orders SET total = ? WHERE id = ? RETURNING *", total, id)
    if not rows:
        raise HTTPException(404)
    order = Order(**rows[0])
    await announce(order)
    return order


@app.get("/stats")
async def stats() -> Counts:
    return orders.counts
