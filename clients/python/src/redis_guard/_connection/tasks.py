"""The runtime of the asyncio client."""

import asyncio
import inspect
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Sequence
from concurrent import futures
from contextlib import suppress
from contextvars import Context
from typing import Any

from redis.exceptions import RedisError, ResponseError

from .packing import pack
from .runtime import Command, OnLateReplies, T, Work
from .target import hang_up, pass_invalidations

_PATIENCE = 5.0


async def _within(timeout: float | None, waiting: Awaitable[object]) -> bool:
    try:
        async with asyncio.timeout(timeout):
            await waiting
    except TimeoutError:
        return False
    return True


class Signal:
    def __init__(self) -> None:
        self._event = asyncio.Event()
        self.clear = self._event.clear

    def set(self) -> None:
        try:
            self._event.set()
        except RuntimeError:
            # Its waiter's loop is closed.
            return

    async def wait(self, timeout: float | None) -> bool:
        return await _within(timeout, self._event.wait()) or self._event.is_set()


class Permits:
    def __init__(self, count: int) -> None:
        self._semaphore = asyncio.Semaphore(count)
        self.give = self._semaphore.release

    async def take(self, timeout: float | None) -> bool:
        if not self._semaphore.locked():
            return await self._semaphore.acquire()
        return timeout != 0 and await _within(timeout, self._semaphore.acquire())


class Connection:
    def __init__(self, runtime: "Tasks", connection: Any, timeout: float) -> None:
        self._runtime = runtime
        self._connection = connection
        self._timeout = timeout
        self.used_at = 0.0

    async def exchange(
        self, commands: Sequence[Command], wait: float, on_late_replies: OnLateReplies | None = None
    ) -> list[Any]:
        connection = self._connection
        replies: list[Any] = []
        try:
            async with asyncio.timeout(wait + self._timeout):
                await connection.send_packed_command(pack(commands), False)
                await self._read(replies, len(commands))
        except BaseException as error:
            # Closing is how a waiter leaves the server's queue. Other reads may get a lease.
            may_lease = not wait and any(command[0] == "GUARD.GET" for command in commands)
            is_cancelled = isinstance(error, asyncio.CancelledError) and connection.is_connected
            if is_cancelled and may_lease and on_late_replies:
                self._runtime.spawn(self._read_rest(commands, replies, on_late_replies))
            else:
                await self.close()
            raise
        return replies

    async def send(self, command: Command) -> None:
        pass_invalidations(self._connection, self._runtime.resolve)
        async with asyncio.timeout(self._timeout):
            await self._connection.send_packed_command(pack([command]), False)

    async def receive(self, timeout: float) -> Any:
        return await self._connection.read_response(
            timeout=timeout, disconnect_on_error=False, push_request=True
        )

    async def _read(self, replies: list[Any], count: int) -> None:
        while len(replies) < count:
            try:
                replies.append(await self._connection.read_response(disconnect_on_error=False))
            except ResponseError as error:
                replies.append(error)

    async def _read_rest(
        self, commands: Sequence[Command], replies: list[Any], on_late_replies: OnLateReplies
    ) -> None:
        try:
            with suppress(RedisError, OSError):
                await _within(self._timeout, self._read(replies, len(commands)))
        finally:
            await self.close()
        on_late_replies(commands, replies)

    async def close(self) -> None:
        # There is no loop to close it on when an abandoned coroutine is collected.
        with suppress(RuntimeError):
            await self._connection.disconnect(nowait=True)


class Tasks:
    scope = staticmethod(asyncio.get_running_loop)
    signal, permits = staticmethod(Signal), staticmethod(Permits)

    def __init__(self) -> None:
        # The loop keeps only weak references to its tasks.
        self._tasks: set[asyncio.Task[Any]] = set()
        self._finishing: set[asyncio.Task[Any]] = set()
        self._connections: weakref.WeakKeyDictionary[Any, object] = weakref.WeakKeyDictionary()
        """redis-py's, each with its loop."""

    def is_running(self, scope: object) -> bool:
        return isinstance(scope, asyncio.AbstractEventLoop) and scope.is_running()

    def leave(self, scope: object) -> None:
        # `asyncio.run` cancels our tasks, which then tidy up. `run_until_complete` does not.
        for connection, loop in list(self._connections.items()):
            if loop is scope:
                hang_up(connection)
                del self._connections[connection]
        for task in [it for it in self._tasks if it.get_loop() is scope]:
            task._log_destroy_pending = False  # type: ignore[attr-defined]
            self._forget(task)

    def caller(self) -> object:
        try:
            return asyncio.current_task()
        except RuntimeError:
            return None

    def has_gone(self, caller: "asyncio.Task[Any] | None", is_thread_local: bool) -> bool:
        # One that has returned may have handed the lock to another.
        return caller is not None and caller.cancelled()

    def connection(
        self, connection_class: Any, settings: dict[str, Any], timeout: float
    ) -> Connection:
        # One time-out around an exchange costs less than redis-py's, one for each step.
        connection = connection_class(**settings, socket_timeout=None)
        self._connections[connection] = self.scope()
        return Connection(self, connection, timeout)

    def spawn(self, work: Work[object], context: Context | None = None) -> None:
        self._start(work, Context() if context is None else context)

    async def begin(self, work: Work[object]) -> None:
        self.spawn(work)

    def _start(self, work: Work[T], context: Context | None) -> "asyncio.Task[T]":
        task = asyncio.create_task(work, name="redis-guard", context=context)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        self._finishing.discard(task)

    async def drain(self, timeout: float) -> None:
        if unfinished := self._tasks & self._finishing:
            await asyncio.wait(unfinished, timeout=timeout)

    async def stop(self) -> None:
        loop = asyncio.get_running_loop()
        # A task that is cancelled may spawn another, to give its leases back.
        while tasks := [task for task in self._tasks if task.get_loop() is loop]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def sleep(self, seconds: float, /) -> None:
        await asyncio.sleep(seconds)

    async def finish(self, work: Work[T]) -> T:
        task = self._start(work, None)
        self._finishing.add(task)
        return await asyncio.shield(task)

    def carry_out(
        self, work: Work[None], scope: Any, suspend: Callable[[Awaitable[Any]], object] | None
    ) -> None:
        try:
            here = self.scope()
        except RuntimeError:
            here = None
        if scope is not here and self.is_running(scope):
            # With a limit, since that loop may be waiting for this thread.
            futures.wait([asyncio.run_coroutine_threadsafe(self.finish(work), scope)], _PATIENCE)
        elif here is None:
            asyncio.run(work)
        else:
            self._finishing.add(task := self._start(work, None))
            if suspend:
                suspend(asyncio.shield(task))

    async def resolve(self, result: Any) -> Any:
        return await result if inspect.isawaitable(result) else result

    async def iterate(self, items: Any) -> AsyncIterator[Any]:
        if isinstance(items, AsyncIterable):
            async for item in items:
                yield item
        else:
            for item in items:
                yield item
