"""What a type checker makes of the package. mypy checks this file; nothing runs it."""

from typing import assert_type

import redis
import redis.asyncio

import redis_guard
import redis_guard.asyncio
from redis_guard import TEXT, Row


def blocking(guard: redis_guard.Guard) -> None:
    names = guard.cache("name:", TEXT, ttl=60)
    assert_type(names.get(7, lambda id: f"name {id + 1}"), str | None)
    assert_type(names.get_many([7], lambda ids: dict.fromkeys(ids, "name")), dict[int, str])
    names.get(7, lambda id: id)  # type: ignore[arg-type, return-value]
    guard.cache("name:", tll=60)  # type: ignore[call-overload]

    assert_type(guard.cache("ids:", list[int]).get(7, lambda id: [id]), list[int] | None)

    @names.cached()
    def name(id: int) -> Row[str]:
        return Row("name", tags=["names"])

    assert_type(name(7), str | None)
    name("7")  # type: ignore[arg-type]
    assert_type(name.refresh(7), str | None)
    name.invalidate("7")  # type: ignore[arg-type]

    class Names:
        @names.cached(id=lambda self, id: id)
        def find(self, id: int) -> str:
            return "name"

    assert_type(Names().find(7), str | None)
    Names().find.invalidate(7)


async def suspending() -> None:
    names = redis_guard.asyncio.Guard(redis.asyncio.Redis()).cache("name:", TEXT)

    @names.cached()
    async def name(id: int) -> str:
        return "name"

    assert_type(await name(7), str | None)
    await name.invalidate(7)
    assert_type(await names.get(7, name), str | None)
