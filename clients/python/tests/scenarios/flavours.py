"""Runs a step as the blocking client or the asyncio client needs: in a thread, or in a task."""

import asyncio
import inspect
import sys
import threading
from concurrent.futures import Future

import redis
import redis.asyncio

import redis_guard
import redis_guard.asyncio
from redis_guard._connection.threads import run


def new_guard(kind, connection, options):
    return kind.in_memory(**options) if connection is None else kind(connection, **options)


class Flavour:
    async def resolve(self, result):
        return await result if inspect.isawaitable(result) else result


class Asyncio(Flavour):
    driver = redis.asyncio
    lacks = frozenset({"local_filter"})
    event = asyncio.Event

    def function(self, coroutine_function):
        return coroutine_function

    async def open(self, connection, **options):
        guard = new_guard(redis_guard.asyncio.Guard, connection, options)
        await guard.connect()
        return guard

    async def close(self, guard):
        await guard.aclose()

    def start(self, work):
        return asyncio.create_task(work)

    async def until_waiting(self, copies):
        await asyncio.sleep(0)


class Blocking(Flavour):
    driver = redis
    lacks = frozenset({"local_filter", "cancel"})
    event = threading.Event

    def __init__(self):
        self._threads = {}

    def function(self, coroutine_function):
        return lambda *arguments: run(coroutine_function(*arguments))

    async def open(self, connection, **options):
        return new_guard(redis_guard.Guard, connection, options)

    async def close(self, guard):
        guard.close()

    def start(self, work):
        result = Future()

        def main():
            result.set_running_or_notify_cancel()
            try:
                result.set_result(run(work))
            except BaseException as error:
                result.set_exception(error)

        copy = asyncio.wrap_future(result)
        self._threads[copy] = threading.Thread(target=main, daemon=True)
        self._threads[copy].start()
        return copy

    async def until_waiting(self, copies):
        for copy in copies:
            while not copy.done():
                frame = sys._current_frames().get(self._threads[copy].ident)
                if frame and frame.f_code.co_name in ("wait", "take", "sleep", "call_waiting"):
                    break
                # A throttle, and the sender of a barrier, wait only for their reply.
                waits = ("call_waiting", "throttle", "_send_in_turn")
                while frame and frame.f_code.co_name not in waits:
                    frame = frame.f_back
                if frame:
                    break
                await asyncio.sleep(0.001)
