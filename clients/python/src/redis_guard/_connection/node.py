"""One server, with its connections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any

from redis import exceptions

from ..errors import ServerError
from .failures import failure
from .runtime import Command, Runtime, Unheard, Wire
from .target import Address, Dialer

_BROKEN = (exceptions.RedisError, OSError)
_SILENT = (exceptions.TimeoutError, TimeoutError)


@dataclass(frozen=True)
class Wiring:
    """What all the nodes of a link share."""

    runtime: Runtime
    timeout: float
    on_broken: Callable[[], None]
    on_unheard: Unheard


class Node:
    def __init__(self, wiring: Wiring, dialer: Dialer, address: Address | None = None) -> None:
        self._wiring = wiring
        self._connection_class = dialer.connection_class
        self._settings = {**dialer.settings, "socket_connect_timeout": wiring.timeout}
        if address:
            self._settings["host"], self._settings["port"] = address
        self.address = address
        self.outage: Exception | None = None
        """Set by the heartbeat, so that commands fail at once."""
        self._turns = wiring.runtime.turns(dialer.most_connections)
        self._idle: list[Wire] = []
        self._idle_for_waiting: list[Wire] = []
        self._lent: set[Wire] = set()
        self._is_closed = False

    async def send(self, commands: Sequence[Command], wait: float = 0) -> list[Any]:
        """A reply or redis-py's exception for each command."""
        if wait:
            return await self.send_now(commands, wait)
        await self._turns.take(None)
        try:
            return [self.outage] * len(commands) if self.outage else await self.send_now(commands)
        finally:
            self._turns.give()

    async def call(self, command: Command, *, at_once: bool = False) -> Any:
        """`at_once` is for the heartbeat, which neither queues nor believes in an outage."""
        (reply,) = await (self.send_now if at_once else self.send)([command])
        if isinstance(reply, Exception):
            raise failure(command, reply)
        return reply

    async def attempt(self, command: Command) -> ServerError | None:
        try:
            await self.call(command)
        except ServerError as error:
            return error
        return None

    async def send_now(self, commands: Sequence[Command], wait: float = 0) -> list[Any]:
        idle = self._idle_for_waiting if wait else self._idle
        wire = _pop(idle)
        while True:
            may_be_dead = wire is not None
            try:
                wire = wire or await self._open(may_borrow=not wait)
            except _BROKEN as error:
                if not wait:
                    self._wiring.on_broken()
                return [error] * len(commands)
            if not wait:
                self._lent.add(wire)
            try:
                replies = await wire.exchange(commands, wait, self._wiring.on_unheard)
                idle.append(wire)
            except _BROKEN as error:
                self._wiring.on_broken()
                await self.close_idle()
                # A server or a proxy may have closed it while it was idle.
                if not may_be_dead or isinstance(error, _SILENT):
                    return [error] * len(commands)
            else:
                if self._is_closed:
                    await self.close_idle()
                return replies
            finally:
                self._lent.discard(wire)
            wire = None

    async def _open(self, may_borrow: bool) -> Wire:
        runtime, timeout = self._wiring.runtime, self._wiring.timeout
        deadline = monotonic() + timeout
        wire = runtime.wire(self._connection_class, self._settings, timeout)
        try:
            await wire.open()
        except Exception as error:
            # At `maxclients`, the connections that are open still work.
            while may_borrow and (self._lent or self._idle) and monotonic() < deadline:
                if borrowed := _pop(self._idle):
                    return borrowed
                await runtime.sleep(0.002)
            if isinstance(error, _BROKEN):
                raise
            # Such as a credential provider's, which must not end the heartbeat or the retries.
            raise exceptions.ConnectionError(f"cannot connect: {error!r}") from error
        return wire

    async def close_idle(self) -> None:
        while wire := _pop(self._idle) or _pop(self._idle_for_waiting):
            await wire.close()

    async def close(self) -> None:
        self._is_closed = True
        await self.close_idle()


def _pop(wires: list[Wire]) -> Wire | None:
    try:
        return wires.pop()
    except IndexError:
        return None
