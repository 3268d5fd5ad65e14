"""The runtime of the blocking client."""

import inspect
import os
import queue
import threading
import time
from collections.abc import AsyncIterator, Sequence
from contextvars import Context
from typing import Any

from redis.exceptions import ResponseError

from .packing import pack
from .runtime import Command, OnLateReplies, T, Work
from .target import pass_invalidations

_process = object()


def _note_fork() -> None:
    global _process
    _process = object()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def run(work: Work[T]) -> T:
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking call was suspended")


class Signal:
    def __init__(self) -> None:
        self._event = threading.Event()
        self.set, self.clear = self._event.set, self._event.clear

    async def wait(self, timeout: float | None) -> bool:
        return self._event.wait(timeout)


class Permits:
    # A queue of tokens is several times as fast as threading.Semaphore.
    def __init__(self, count: int) -> None:
        self._free: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(count):
            self._free.put(None)

    async def take(self, timeout: float | None) -> bool:
        try:
            self._free.get(timeout=timeout)
        except queue.Empty:
            return False
        return True

    def give(self) -> None:
        self._free.put(None)


class Connection:
    def __init__(self, connection: Any, timeout: float) -> None:
        self._connection = connection
        self._timeout = timeout
        self.used_at = 0.0

    async def exchange(
        self, commands: Sequence[Command], wait: float, on_late_replies: OnLateReplies | None = None
    ) -> list[Any]:
        connection = self._connection
        replies: list[Any] = []
        try:
            connection.send_packed_command(pack(commands), False)
            if wait and not connection.can_read(timeout=wait + self._timeout):
                raise TimeoutError("no reply")
            for _ in commands:
                try:
                    replies.append(connection.read_response())
                except ResponseError as error:
                    replies.append(error)
        except BaseException:
            connection.disconnect()
            raise
        return replies

    async def send(self, command: Command) -> None:
        pass_invalidations(self._connection, lambda push: push)
        self._connection.send_packed_command(pack([command]), False)

    async def receive(self, timeout: float) -> Any:
        connection = self._connection
        return connection.read_response(push_request=True) if connection.can_read(timeout) else None

    async def close(self) -> None:
        self._connection.disconnect()


class Threads:
    signal, permits = staticmethod(Signal), staticmethod(Permits)

    def scope(self) -> object:
        return _process

    def is_running(self, scope: object) -> bool:
        return scope is _process

    def leave(self, scope: object) -> None:
        """A process has only the one."""

    def caller(self) -> object:
        return threading.current_thread()

    def has_gone(self, caller: threading.Thread, is_thread_local: bool) -> bool:
        return is_thread_local and not caller.is_alive()

    def connection(
        self, connection_class: Any, settings: dict[str, Any], timeout: float
    ) -> Connection:
        return Connection(connection_class(**settings, socket_timeout=timeout), timeout)

    def spawn(self, work: Work[object], context: Context | None = None) -> None:
        within = (Context() if context is None else context).run
        threading.Thread(target=within, args=(run, work), name="redis-guard", daemon=True).start()

    async def begin(self, work: Work[object]) -> None:
        await work

    async def drain(self, timeout: float) -> None:
        """A thread finishes its own work."""

    async def stop(self) -> None:
        """A thread cannot be cancelled. Each ends when it finds its link closed."""

    async def sleep(self, seconds: float, /) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def finish(self, work: Work[T]) -> T:
        return await work

    def carry_out(self, work: Work[None], scope: object, suspend: object) -> None:
        run(work)

    async def resolve(self, result: Any) -> Any:
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError("a coroutine needs the Guard of redis_guard.asyncio")
        return result

    async def iterate(self, items: Any) -> AsyncIterator[Any]:
        for item in items:
            yield item
