"""Caches inside SQLAlchemy's transactions."""

import asyncio
import contextvars
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis.asyncio
from servers import PATIENCE, eventually
from support import in_a_loop, never, warm

import redis_guard.asyncio
from redis_guard import Guard, Row
from redis_guard._transactions.state import may_write

sql = pytest.importorskip("sqlalchemy")
orm = pytest.importorskip("sqlalchemy.orm")
suspending = pytest.importorskip("sqlalchemy.ext.asyncio")


class Base(orm.DeclarativeBase):
    pass


class Item(Base):
    __tablename__ = "items"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    name: orm.Mapped[str]


NAME, RENAME = sql.select(Item.name), sql.update(Item).values(name="new")


@pytest.fixture
def engine(tmp_path):
    engine = sql.create_engine(f"sqlite:///{tmp_path}/db")
    Base.metadata.create_all(engine)
    with engine.begin() as connection:
        connection.execute(sql.insert(Item).values(id=1, name="old"))
    yield engine
    engine.dispose()


def read_elsewhere(engine, items):
    def load(_):
        with engine.connect() as connection:
            return Row(connection.scalar(NAME), tags=["items"])

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(items.get, 1, load).result()


@pytest.mark.parametrize("begin", [orm.Session, sql.Engine.connect])
@pytest.mark.parametrize("write", ["invalidate", "deleted", "tag", "clear"])
def test_an_old_row_that_another_stores_before_the_commit_goes_after_it(
    guard, engine, begin, write
):
    items = guard.cache("item:")
    with begin(engine) as database:
        database.execute(RENAME)
        other = {"tag": lambda _: guard.invalidate_tag("items"), "clear": lambda _: items.clear()}
        (other.get(write) or getattr(items, write))(1)
        assert read_elsewhere(engine, items) == "old"
        assert items.get(1, lambda _: database.scalar(NAME)) == "new"
        database.commit()
        assert read_elsewhere(engine, items) == "new"


def test_a_transaction_takes_no_row_that_it_has_changed_from_the_local_cache(server, engine):
    with Guard(server.connect(), timeout=PATIENCE, local_cache=9) as guard, engine.begin() as it:
        items = guard.cache("item:")
        it.execute(RENAME)
        items.invalidate(1)
        contextvars.Context().run(warm, server, items, 1, "old")
        assert items.get(1, lambda _: it.scalar(NAME)) == "new"


def test_a_write_may_come_before_the_session_has_a_connection(guard, engine):
    items = guard.cache("item:")
    with orm.Session(engine) as session, session.begin():
        items.invalidate(1)
        assert read_elsewhere(engine, items) == "old"
        session.execute(RENAME)
    assert read_elsewhere(engine, items) == "new"


@pytest.mark.parametrize("is_flushed", [False, True])
def test_a_row_that_is_rolled_back_is_never_stored(guard, engine, is_flushed):
    items = guard.cache("item:")
    with orm.Session(engine) as session:
        item = session.get(Item, 1)
        item.name = "new"
        if is_flushed:
            session.flush()
        assert items.get(1, lambda id: session.get(Item, id).name) == "new"
        session.rollback()
        assert items.get(1, lambda id: session.get(Item, id).name) == items.get(1, never) == "old"


def test_a_transaction_is_followed_from_one_context_to_another(guard, engine):
    """As from a FastAPI dependency to its endpoint, and back."""
    items, session = guard.cache("item:"), orm.Session(engine)
    contextvars.Context().run(session.begin)
    contextvars.Context().run(lambda: (session.execute(RENAME), items.invalidate(1)))
    assert read_elsewhere(engine, items) == "old"
    contextvars.Context().run(session.commit)
    assert read_elsewhere(engine, items) == "new"


def test_a_connection_that_commits_each_statement_fills_the_cache(guard, engine):
    items = guard.cache("item:")
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.execute(RENAME)
        assert items.get(1, lambda _: connection.scalar(NAME)) == items.get(1, never) == "new"


@in_a_loop
async def test_an_asyncio_commit_returns_once_the_row_is_invalidated(server, engine):
    database = suspending.create_async_engine(engine.url.set(drivername="sqlite+aiosqlite"))
    async with redis_guard.asyncio.Guard(server.connect(redis.asyncio), timeout=PATIENCE) as guard:
        items = guard.cache("item:")
        async with suspending.AsyncSession(database) as session:
            await session.execute(RENAME)
            assert await items.get(2, lambda _: session.scalar(NAME)) == "new"
            await items.invalidate(1)
            server.call("SET", "item:1", '"old"')
            await session.commit()
            assert server.call("GUARD.GET_RO", "item:1").startswith("MISS")

        # A blocking session, which commits in another thread.
        with orm.Session(engine) as session:
            session.execute(RENAME)
            await items.invalidate(1)
            server.call("SET", "item:1", '"old"')
            await asyncio.to_thread(session.commit)
            assert server.call("GUARD.GET_RO", "item:1").startswith("MISS")
    await database.dispose()


def test_a_commit_may_come_after_the_event_loop_has_ended(server, engine):
    items = redis_guard.asyncio.Guard(server.connect(redis.asyncio), timeout=PATIENCE).cache(
        "item:"
    )
    with engine.begin() as connection:
        connection.execute(RENAME)
        asyncio.run(items.invalidate(1))
        server.call("SET", "item:1", '"old"')
    assert server.call("GUARD.GET_RO", "item:1").startswith("MISS")


def test_only_what_is_known_to_read_is_no_write():
    reads = ["select 1", " /* a */ (SELECT 1 FOR UPDATE)", "WITH a AS (SELECT 1) SELECT 2"]
    writes = [
        "-- select\nDELETE FROM a",
        "WITH a AS (DELETE FROM b) SELECT 2",
        "CALL a()",
        object(),
    ]
    assert not any(map(may_write, reads)) and all(map(may_write, writes))


@pytest.mark.parametrize("wait", [0, 2.1])
def test_a_row_that_a_session_loaded_earlier_does_not_outlive_its_invalidation(guard, engine, wait):
    items = guard.cache("item:", ttl=3600)

    def rename():
        with engine.begin() as connection:
            connection.execute(RENAME)
        items.invalidate(1)

    with orm.Session(engine) as session:
        held = session.get(Item, 1)
        contextvars.Context().run(rename)
        time.sleep(wait)
        assert items.get(1, lambda id: session.get(Item, id).name) == held.name == "old"
    eventually(lambda: read_elsewhere(engine, items) == "new")


def elsewhere(function, *args):
    """As FastAPI runs a dependency."""
    return contextvars.copy_context().run(function, *args)


@pytest.mark.parametrize("is_flushed", [False, True])
def test_a_session_from_a_dependency_keeps_its_change_out_of_the_cache(guard, engine, is_flushed):
    items = guard.cache("item:")
    with orm.Session(engine) as session:
        held = elsewhere(session.get, Item, 1)
        elsewhere(setattr, held, "name", "rolled back")
        if is_flushed:
            elsewhere(session.flush)
        assert items.get(1, lambda id: session.get(Item, id).name) == "rolled back"
    assert read_elsewhere(engine, items) == "old"


def test_a_change_to_a_dependencys_object_is_invalidated_after_the_commit(guard, engine):
    items = guard.cache("item:", settle=0)
    with orm.Session(engine) as session:
        held = elsewhere(session.get, Item, 1)
        held.name = "new"
        items.invalidate(1)
        assert read_elsewhere(engine, items) == "old"
        elsewhere(session.commit)
        assert read_elsewhere(engine, items) == "new"


def test_an_object_that_outlived_its_commit_is_not_stored(guard, engine):
    items = guard.cache("item:", settle=0.05)
    with orm.Session(engine, expire_on_commit=False) as session:
        held = session.get(Item, 1)
        session.commit()
        with engine.begin() as connection:
            connection.execute(RENAME)
        time.sleep(0.1)
        assert items.get(1, lambda id: session.get(Item, id).name) == held.name == "old"
    assert read_elsewhere(engine, items) == "new"


def test_a_second_statement_may_write():
    assert may_write("SET LOCAL lock_timeout = 50; UPDATE items SET name = 'new'")
    assert not may_write("SELECT 1; ")
