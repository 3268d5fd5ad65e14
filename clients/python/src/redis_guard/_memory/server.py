"""Answers a client's commands itself. All else in the client runs as it does with Redis."""

import threading
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

from redis.exceptions import ResponseError

from .._connection.runtime import Command, OnLateReplies, Runtime
from .._connection.target import Dialer, Target
from .call import Call
from .filters import Filters
from .keys import Keys
from .limits import Limits

_POLL = 0.002


def memory_target() -> Target:
    server = _Server()
    return Target(Dialer(None, {}, 1000, None, lambda runtime: _Connection(server, runtime)))


class _Server:
    def __init__(self) -> None:
        filters, limits = Filters(), Limits()
        keys = Keys(filters)
        self._mutex = threading.Lock()
        self._commands: dict[str, Callable[[Call], Any]] = {
            "HELLO": lambda _: [],
            "PING": lambda _: b"PONG",
            "SCAN": keys.scan,
            "GET": limits.holder,
            "SET": limits.set_if_free,
            "PTTL": limits.time_left,
            "GUARD.GET": keys.get,
            "GUARD.SETJITTER": keys.set_value,
            "GUARD.SETNULL": keys.set_null,
            "GUARD.INVALIDATE": keys.invalidate,
            "GUARD.INVALIDATETAG": keys.invalidate_tag,
            "GUARD.RENEW": keys.renew,
            "GUARD.UNLOCK": lambda call: limits.unlock(call) or keys.release(call),
            "GUARD.LOCK": limits.lock,
            "GUARD.VERIFY": limits.verify,
            "GUARD.THROTTLE": limits.throttle,
            "GUARD.BFRESERVE": filters.reserve,
            "GUARD.BFCLAIM": filters.claim,
            "GUARD.BFLOAD": filters.load,
            "GUARD.BFCOMMIT": filters.commit,
            "GUARD.BFABORT": filters.abort,
            "GUARD.AWAIT": lambda _: [b"UNFOLLOWED", None],
        }

    def run(self, command: Command) -> Any:
        with self._mutex:
            call = Call(command)
            if handler := self._commands.get(call.name):
                return handler(call)
        return ResponseError(f"a Guard in memory has no command {call.name}")


class _Connection:
    used_at = 0.0

    def __init__(self, server: _Server, runtime: Runtime) -> None:
        self._server, self._runtime = server, runtime

    async def exchange(
        self, commands: Sequence[Command], wait: float, on_late_replies: OnLateReplies | None = None
    ) -> list[Any]:
        deadline = monotonic() + wait
        while True:
            replies = [self._server.run(command) for command in commands]
            if not wait or monotonic() >= deadline or (replies[0] and replies[0][0] != b"BUSY"):
                return replies
            await self._runtime.sleep(_POLL)

    async def send(self, command: Command) -> None:
        raise ResponseError("a Guard in memory tracks nothing")

    async def receive(self, timeout: float) -> None:
        """There are no pushes."""

    async def close(self) -> None:
        """There is no socket."""
