"""Each test of the stand-in also runs on redis-py's own Lock, so that they cannot differ."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis.asyncio
import redis.asyncio.lock
import redis.lock
from redis.exceptions import LockError, LockNotOwnedError
from servers import PATIENCE, eventually
from support import cut_off, in_a_loop

import redis_guard.asyncio


@pytest.fixture(params=[redis.lock.Lock, redis_guard.Lock], ids=["redis-py", "guard"])
def lock(request, server):
    connection = server.connect(decode_responses=True)
    return lambda **options: connection.lock("lock:a", lock_class=request.param, **options)


def time_left(server):
    return int(server.call("PTTL", "lock:a")) / 1000


def test_it_excludes_its_own_kind_and_redis_pys(lock, server):
    with lock(timeout=3600) as held:
        assert isinstance(held, redis.lock.Lock)
        assert (held.locked(), held.owned(), lock().locked(), lock().owned()) == (1, 1, 1, 0)
        assert not held.acquire(blocking=False)
        assert not lock(blocking_timeout=0.01).acquire()
        assert not server.connect().lock("lock:a").acquire(blocking=False)
        with pytest.raises(LockError), lock(blocking=False):
            pass
    assert not held.locked()
    with pytest.raises(LockError):
        held.release()


def test_a_timeout_ends_it(lock):
    held = lock(timeout=0.05)
    assert held.acquire()
    eventually(lambda: not held.locked())
    for call in (lambda: held.extend(1), held.reacquire, held.release):
        with pytest.raises(LockNotOwnedError):
            call()


def test_it_is_extended_and_reacquired(lock, server):
    with lock(timeout=1000) as held:
        assert held.extend(1000) and 1500 < time_left(server) <= 2000
        assert held.extend(500, replace_ttl=True) and 0 < time_left(server) <= 500
        assert held.reacquire() and 500 < time_left(server) <= 1000
        held.timeout = 3000
        assert held.reacquire() and time_left(server) > 2000
    with lock() as endless, pytest.raises(LockError):
        endless.extend(1)


def test_two_holders_of_one_token_still_exclude_each_other(lock, server):
    assert lock(timeout=3600).acquire(token="host-1")
    assert not lock(timeout=3600).acquire(token="host-1", blocking_timeout=0.01)
    lock().do_release("host-1")
    assert server.call("EXISTS", "lock:a") == "0"


def test_threads_that_share_one_lock_take_turns(lock, server):
    shared, plain = lock(sleep=0.001), server.connect()

    def increment(_):
        with shared:
            plain.set("n", int(plain.get("n") or 0) + 1)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(increment, range(40)))
    assert plain.get("n") == b"40"


@pytest.mark.parametrize("kind", [redis.asyncio.lock.Lock, redis_guard.asyncio.Lock])
@in_a_loop
async def test_the_asyncio_lock_does_the_same(server, kind):
    async with server.connect(redis.asyncio) as connection:
        first, second = (connection.lock("lock:a", 1000, lock_class=kind) for _ in range(2))
        async with first:
            assert await first.owned() and not await second.acquire(blocking=False)
            assert await first.extend(1000) and time_left(server) > 1500
            assert await first.reacquire() and time_left(server) <= 1000
            waiter = asyncio.create_task(second.acquire(blocking_timeout=PATIENCE))
        assert await waiter and await first.locked()
        server.call("DEL", "lock:a")
        with pytest.raises(LockNotOwnedError):
            await second.release()


def test_a_lock_without_a_timeout_would_not_outlive_its_holder_for_long(server):
    with server.connect().lock("lock:a", lock_class=redis_guard.Lock):
        assert 0 < time_left(server) <= 30
        server.call("PEXPIRE", "lock:a", "15000")
        eventually(lambda: time_left(server) > 15)


def test_errors_name_the_lock_and_no_extension_frees_it(server):
    lock = server.connect().lock("lock:a", timeout=1000, lock_class=redis_guard.Lock)
    assert lock.acquire()
    with pytest.raises(LockError, match="no time"):
        lock.extend(0, replace_ttl=True)
    assert lock.owned() and time_left(server) > 900
    server.call("DEL", "lock:a")
    with pytest.raises(LockNotOwnedError) as lost:
        lock.release()
    assert lost.value.lock_name == "lock:a"


def test_a_token_is_handed_to_another_object_as_with_redis_py(lock, server):
    first, second = lock(timeout=1000), lock(timeout=1000)
    assert first.acquire()
    second.local.token = first.local.token
    assert second.owned() and second.extend(1000)
    second.release()
    assert second.local.token is None and not first.owned()


@in_a_loop
async def test_a_task_that_overruns_does_not_free_the_next_tasks_lock(server):
    async with server.connect(redis.asyncio) as connection:
        lock = connection.lock("lock:a", 1000, lock_class=redis_guard.asyncio.Lock)
        assert await asyncio.wait_for(lock.acquire(), PATIENCE)
        first = lock.fence
        server.call("DEL", "lock:a")
        taken, done = asyncio.Event(), asyncio.Event()

        async def next_turn():
            await asyncio.wait_for(lock.acquire(), PATIENCE)
            taken.set()
            await done.wait()
            await asyncio.wait_for(lock.verify(), PATIENCE)
            return lock.fence

        async def too_late():
            return await lock.acquire(blocking=False) or await lock.owned() or lock.is_held

        second = asyncio.create_task(next_turn())
        await taken.wait()
        with pytest.raises(LockNotOwnedError):
            await lock.release()
        assert not await lock.owned() and not await asyncio.create_task(too_late())
        done.set()
        assert await second > first


def test_a_reentrant_lock_lets_only_its_own_thread_in_again(guard):
    lock = guard.lock("lock:a", 1000, reentrant=True, thread_local=False, blocking=False)
    with lock, ThreadPoolExecutor(1) as other:
        fence = lock.fence
        with lock:
            assert lock.fence == fence and not other.submit(lock.acquire).result()
        assert lock.owned()
    assert not lock.locked()


@in_a_loop
async def test_a_reentrant_lock_lets_only_its_own_task_in_again(server):
    async with redis_guard.asyncio.Guard(server.connect(redis.asyncio)) as guard:
        lock = guard.lock("lock:a", 1000, reentrant=True, blocking=False)

        async def rival():
            return await lock.acquire()

        async with lock:
            assert await asyncio.wait_for(lock.acquire(), PATIENCE)
            assert not await asyncio.create_task(rival())
            await lock.release()
        assert not await lock.locked()


def test_renewal_ends_with_the_thread_or_the_last_reference(guard, server):
    kept = guard.lock("lock:a", 1)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(kept.acquire).result()
    assert guard.lock("lock:b", 1).acquire()
    eventually(lambda: server.call("EXISTS", "lock:a", "lock:b") == "0")


@in_a_loop
async def test_renewal_ends_with_a_task_that_is_cancelled(server):
    async with redis_guard.asyncio.Guard(server.connect(redis.asyncio)) as guard:
        lock = guard.lock("lock:a", 1)

        async def careless():
            await asyncio.wait_for(lock.acquire(), PATIENCE)
            asyncio.current_task().cancel()
            await asyncio.sleep(PATIENCE)

        await asyncio.wait([asyncio.create_task(careless())])
        assert await lock.locked()
        assert await guard.lock("lock:a", blocking_timeout=PATIENCE).acquire()


def test_a_call_that_would_mistake_itself_for_a_rival_is_not_sent_again(guard, server):
    lock = guard.lock("lock:a", 3600, blocking=False, thread_local=False)
    with pytest.raises(redis_guard.UnavailableError):
        cut_off(server, lambda: lock.acquire(token="host-1"))
    assert lock.acquire()
    with pytest.raises(redis_guard.UnavailableError):
        cut_off(server, lock.release)
    eventually(lambda: server.call("EXISTS", "lock:a") == "0")
