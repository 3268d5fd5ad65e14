"""An order service behind the guard. It invalidates nothing: the follower does, for any writer."""

import math
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any, LiteralString

from fastapi import Body, FastAPI, HTTPException, Path, Request
from fastapi.responses import JSONResponse
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool
from pydantic import BaseModel, Field
from redis.asyncio import Redis
from redis_guard import Counts, RefusedError, Row, UnavailableError
from redis_guard.asyncio import Guard

# PostgreSQL's bigint.
Id = Annotated[int, Path(ge=0, lt=2**63)]
# Its text holds no NUL.
NAME = r"^[^\x00]{1,100}$"


class NewOrder(BaseModel):
    customer: str = Field(pattern=NAME)
    total: int = Field(ge=0, lt=2**63)


class Order(NewOrder):
    id: int


pool = AsyncConnectionPool(os.environ["DATABASE_URL"], open=False)
redis = Redis.from_url(
    os.environ.get("REDIS_URL", "redis://127.0.0.1"), password=os.environ.get("REDISCLI_AUTH")
)
guard = Guard(redis, start_in_outage=True)
# An order is never older than its last commit. A list may be, by the follower's lag.
orders = guard.cache("order:", Order, ttl=300, filter="orders", max_staleness=0)
lists = guard.cache("orders-of:", ttl=300, early=10)


async def query(sql: LiteralString, *values: object) -> list[dict[str, Any]]:
    """Runs one statement, and commits."""
    async with pool.connection() as connection, connection.cursor(row_factory=dict_row) as cursor:
        return await (await cursor.execute(sql, values)).fetchall()


async def load_order(id: int) -> Order | None:
    rows = await query("SELECT * FROM orders WHERE id = %s", id)
    return Order(**rows[0]) if rows else None


@lists.cached()
async def orders_of(customer: str) -> Row[list[Order]]:
    rows = await query("SELECT * FROM orders WHERE customer = %s ORDER BY id", customer)
    return Row([Order(**row) for row in rows], tags=[f"customer:{customer}"])


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with pool, guard:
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
async def list_orders(customer: Annotated[str, Path(pattern=NAME)]) -> list[Order]:
    return await orders_of(customer) or []


@app.post("/orders", status_code=201)
async def create_order(new: NewOrder) -> Order:
    # In an outage, orders are taken without a limit.
    with suppress(UnavailableError):
        verdict = await guard.throttle(f"rate:{new.customer}", 10, 3600)
        if not verdict.allowed:
            raise HTTPException(429, headers=retry_after(verdict.retry_after))
    sql = "INSERT INTO orders (customer, total) VALUES (%s, %s) RETURNING *"
    return Order(**(await query(sql, new.customer, new.total))[0])


@app.put("/orders/{id}")
async def change_total(id: Id, total: Annotated[int, Body(embed=True, ge=0, lt=2**63)]) -> Order:
    rows = await query("UPDATE orders SET total = %s WHERE id = %s RETURNING *", total, id)
    if not rows:
        raise HTTPException(404)
    return Order(**rows[0])


@app.get("/stats")
async def stats() -> Counts:
    return orders.counts
