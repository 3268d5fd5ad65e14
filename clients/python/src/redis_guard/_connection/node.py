"""One server, with its connections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any

from redis import exceptions

from .failures import failure
from .runtime import Command, Connection, OnLateReplies, Runtime
from .target import Address, Dialer
from .version import check_version

_BROKEN = (exceptions.RedisError, OSError)
_SILENT = (exceptions.TimeoutError, TimeoutError)
# The least time after which a server closes an idle connection.
_LONG_IDLE = 1.0
# What may run twice. Others would count twice, or report their own first run as a rival's.
_REPEATABLE = {
    *("PING", "ASKING", "CLUSTER", "SENTINEL", "SCAN", "GET", "PTTL", "GUARD.GET", "GUARD.GET_RO"),
    *("GUARD.SETJITTER", "GUARD.SETNULL", "GUARD.INVALIDATE", "GUARD.INVALIDATETAG"),
    *("GUARD.LOCK", "GUARD.RENEW", "GUARD.VERIFY"),
    *("GUARD.BFADD", "GUARD.BFCHECK", "GUARD.BFSUSPEND"),
    *("GUARD.BFCLAIM", "GUARD.BFRESERVE", "GUARD.BFLOAD", "GUARD.BFABORT", "GUARD.AWAIT"),
}


@dataclass(frozen=True)
class Wiring:
    """What all the nodes of a link share."""

    runtime: Runtime
    timeout: float
    on_broken: Callable[[], None]
    on_late_replies: OnLateReplies


class Node:
    def __init__(self, wiring: Wiring, dialer: Dialer, address: Address | None = None) -> None:
        self._wiring = wiring
        self._dialer = dialer
        self._settings = {**dialer.settings, "socket_connect_timeout": wiring.timeout}
        if address:
            self._settings["host"], self._settings["port"] = address
        self.address = address
        self.fault: Exception | None = None
        """An outage or too old a module. Set by the heartbeat, so that commands fail at once."""
        self._permits = wiring.runtime.permits(dialer.most_connections)
        self._idle: list[Connection] = []
        self._idle_for_waiting: list[Connection] = []
        self._lent: set[Connection] = set()
        self._is_closed = False

    async def send(self, commands: Sequence[Command], wait: float = 0) -> list[Any]:
        """A reply or redis-py's exception for each command."""
        if wait:
            return await self.send_now(commands, wait)
        await self._permits.take(None)
        try:
            return [self.fault] * len(commands) if self.fault else await self.send_now(commands)
        finally:
            self._permits.give()

    async def call(self, command: Command, *, at_once: bool = False) -> Any:
        """`at_once` is for the heartbeat, which neither queues nor believes in an outage."""
        (reply,) = await (self.send_now if at_once else self.send)([command])
        if isinstance(reply, Exception):
            raise failure(command, reply)
        return reply

    async def send_now(self, commands: Sequence[Command], wait: float = 0) -> list[Any]:
        idle = self._idle_for_waiting if wait else self._idle
        connection = _pop(idle)
        while True:
            # A server or a proxy may have closed it while it was idle.
            may_resend = connection is not None
            try:
                connection = connection or await self._open(may_borrow=not wait)
            except _BROKEN as error:
                if not wait:
                    self._wiring.on_broken()
                return [error] * len(commands)
            if not wait:
                self._lent.add(connection)
            try:
                if may_resend and not all(command[0] in _REPEATABLE for command in commands):
                    if monotonic() - connection.used_at >= _LONG_IDLE:
                        await connection.exchange([("PING",)], 0)
                    may_resend = False
                replies = await connection.exchange(commands, wait, self._wiring.on_late_replies)
                connection.used_at = monotonic()
                idle.append(connection)
            except _BROKEN as error:
                self._wiring.on_broken()
                await self.close_idle()
                if not may_resend or isinstance(error, _SILENT):
                    return [error] * len(commands)
            else:
                if self._is_closed:
                    await self.close_idle()
                return replies
            finally:
                self._lent.discard(connection)
            connection = None

    async def _open(self, may_borrow: bool) -> Connection:
        runtime, timeout = self._wiring.runtime, self._wiring.timeout
        deadline = monotonic() + timeout
        connection = self._new_connection(self._settings)
        try:
            # Each connection asks, since it may be the first to reach a restarted server.
            (hello,) = await connection.exchange([("HELLO",)], 0)
            check_version(hello)
        except Exception as error:
            await connection.close()
            # At `maxclients`, the connections that are open still work.
            while may_borrow and (self._lent or self._idle) and monotonic() < deadline:
                if borrowed := _pop(self._idle):
                    return borrowed
                await runtime.sleep(0.002)
            if isinstance(error, _BROKEN):
                raise
            # Such as a credential provider's, which must not end the heartbeat or the retries.
            raise exceptions.ConnectionError(f"cannot connect: {error!r}") from error
        return connection

    def connection_for_pushes(self) -> Connection:
        """It is the caller's to close."""
        return self._new_connection({**self._settings, "protocol": 3})

    def _new_connection(self, settings: dict[str, Any]) -> Connection:
        runtime, dialer = self._wiring.runtime, self._dialer
        if dialer.stand_in:
            return dialer.stand_in(runtime)
        return runtime.connection(dialer.connection_class, settings, self._wiring.timeout)

    async def close_idle(self) -> None:
        while connection := _pop(self._idle) or _pop(self._idle_for_waiting):
            await connection.close()

    async def close(self) -> None:
        self._is_closed = True
        await self.close_idle()


def _pop(connections: list[Connection]) -> Connection | None:
    try:
        return connections.pop()
    except IndexError:
        return None
