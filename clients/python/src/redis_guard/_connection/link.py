"""Sends commands to the servers that have their keys, and notices outages.

A link lives in one process and, under asyncio, in one event loop.
"""

import logging
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias

from ..errors import ModuleMissingError, ServerError, UnavailableError
from .failures import WRITES_REFUSED, code_of, failure, worst
from .node import Node, Wiring
from .runtime import Command, Runtime, T
from .target import Target
from .topology import Cluster, parse_own_slots, topology_of

log = logging.getLogger("redis_guard")

Operation: TypeAlias = Generator[Command, Any, T]
"""Yields commands, and is sent each reply or thrown its ServerError. Many share a pipeline."""

POLL = 0.05
LONGEST_WAIT = 60.0
_HEARTBEAT = 1.0
_FIRST_RETRY = 0.01
_PIPELINE = 512
_MOST_REDIRECTS = 8


def single(command: Command) -> Operation[Any]:
    return (yield command)


class Link:
    def __init__(
        self, runtime: Runtime, target: Target, timeout: float, waiters: int, replica_wait: float
    ) -> None:
        self.runtime = runtime
        self.timeout, self.replica_wait = timeout, replica_wait
        self.on_heartbeat: Callable[[], None] = lambda: None
        wiring = Wiring(runtime, timeout, self.raise_alarm, self._release_unseen)
        self.topology = topology_of(wiring, target)
        self.failure: ServerError | None = None
        """Why the last heartbeat reached no primary, or would not use one."""
        self.is_closed = False
        self.closing = runtime.signal()
        self.reconnected = runtime.signal()
        """Set when a primary is new or back, and at the close."""
        self._waiting_permits = runtime.permits(waiters)
        self._alarm = runtime.signal()
        self._is_in_doubt = True
        self._has_checked = False
        self._first_check = runtime.signal()

    @property
    def is_down(self) -> bool:
        return isinstance(self.failure, UnavailableError)

    async def until_ready(self) -> None:
        if not self._has_checked:
            await self._first_check.wait(None)

    async def call(self, command: Command, wait: float = 0) -> Any:
        if not self._has_checked:
            await self.until_ready()
        if (node := self._node_for(command)) is None:
            raise self._no_node()
        (reply,) = await node.send((command,), wait)
        if isinstance(reply, Exception):
            reply = await self._follow(node, command, reply, wait)
            if isinstance(reply, ServerError):
                raise reply
        return reply

    async def call_waiting(self, command: Command, wait: float) -> Any:
        """Runs a command that blocks for up to `wait`, on a connection of its own.

        Returns None, after a pause, if none is free or it fails: the caller then asks again.
        """
        if not await self._waiting_permits.take(min(POLL, wait)):
            return None
        try:
            return await self.call(command, wait)
        except UnavailableError as error:
            if error.code == "TRYAGAIN":
                raise
            await self.runtime.sleep(min(POLL, wait))
            return None
        finally:
            self._waiting_permits.give()

    async def run(self, operation: Operation[T], wait: float = 0) -> T:
        """With `wait`, its GUARD.GET blocks for up to that long."""
        try:
            command = next(operation)
            while True:
                try:
                    if wait and command[0] == "GUARD.GET":
                        reply = await self.call_waiting(command, wait)
                    else:
                        reply = await self.call(command)
                except ServerError as error:
                    command = operation.throw(error)
                else:
                    command = operation.send(reply)
        except StopIteration as end:
            result: T = end.value
            return result

    async def run_all(self, operations: Sequence[Operation[T]]) -> list[T | ServerError]:
        """Runs every operation to its end, whichever fails."""
        results: list[Any] = [None] * len(operations)
        heard: dict[int, Any] = dict.fromkeys(range(len(operations)))
        while heard:
            commands = {}
            for index, reply in heard.items():
                operation = operations[index]
                try:
                    is_error = isinstance(reply, ServerError)
                    commands[index] = operation.throw(reply) if is_error else operation.send(reply)
                except StopIteration as end:
                    results[index] = end.value
                except ServerError as error:
                    results[index] = error
            heard = dict(zip(commands, await self.pipeline(list(commands.values())), strict=True))
        return results

    async def pipeline(self, commands: Sequence[Command]) -> list[Any]:
        """A reply or a ServerError for each command."""
        if not commands:
            return []
        await self.until_ready()
        replies: list[Any] = [None] * len(commands)
        routes: dict[Node, list[int]] = {}
        for index, command in enumerate(commands):
            if (node := self._node_for(command)) is None:
                replies[index] = self._no_node()
            else:
                routes.setdefault(node, []).append(index)
        try:
            for node, indexes in routes.items():
                for start in range(0, len(indexes), _PIPELINE):
                    batch = indexes[start : start + _PIPELINE]
                    heard = await node.send([commands[index] for index in batch])
                    for index, reply in zip(batch, heard, strict=True):
                        replies[index] = reply
            for node, indexes in routes.items():
                for index in indexes:
                    if isinstance(reply := replies[index], Exception):
                        replies[index] = await self._follow(node, commands[index], reply, 0)
        except BaseException:
            self._release_unseen(commands, replies)
            raise
        return replies

    async def call_each(self, commands: Sequence[Command]) -> list[Any]:
        replies = await self.pipeline(commands)
        if error := worst(replies):
            raise error
        return replies

    async def primaries(self) -> list[Node]:
        await self.until_ready()
        if self.is_closed or not self.topology.primaries or self.is_down:
            raise self._no_node()
        return await self.topology.all_primaries()

    async def own_slots(self) -> set[str]:
        """Each primary's id and slots, by its own account. A half-moved slot is in brackets."""
        nodes = await self.primaries() if isinstance(self.topology, Cluster) else []
        return {parse_own_slots(await node.call(("CLUSTER", "NODES"))) for node in nodes}

    async def call_primaries(self, command: Command) -> None:
        """Succeeds once a topology, read after the command, has no primary that missed it."""
        replies: dict[Node, object] = {}
        await self.until_ready()
        nodes = self.topology.primaries
        for _ in range(_MOST_REDIRECTS):
            for node in nodes:
                if node not in replies:
                    (replies[node],) = await node.send([command])
            nodes = await self.primaries()
            if all(node in replies for node in nodes):
                causes = [it for node in nodes if isinstance(it := replies[node], Exception)]
                if error := worst([failure(command, cause) for cause in causes]):
                    raise error
                return
        raise UnavailableError("Redis is unavailable: the cluster's primaries keep changing")

    def send_and_forget(self, commands: Sequence[Command]) -> None:
        """For giving back what would lapse by itself anyway."""
        if commands and not self.is_closed:
            self.runtime.spawn(self.pipeline(commands))

    def close(self) -> None:
        """The heartbeat then closes the connections."""
        self.is_closed = True
        self.closing.set()
        self._alarm.set()
        self.reconnected.set()

    async def _follow(self, node: Node, command: Command, reply: Any, wait: float) -> Any:
        """What a failed command comes to, after any redirections."""
        topology = self.topology
        for _ in range(_MOST_REDIRECTS):
            code = code_of(reply)
            if code not in ("ASK", "MOVED") or not isinstance(topology, Cluster):
                break
            is_moved = code == "MOVED"
            slot, address = str(reply).split(" ")[-2:]
            host, _, port = address.rpartition(":")
            node = topology.redirect(node, host, int(port), int(slot) if is_moved else None)
            if is_moved:
                self.raise_alarm()
            reply = (await node.send([command] if is_moved else [("ASKING",), command], wait))[-1]
        if not isinstance(reply, Exception):
            return reply
        error = failure(command, reply)
        if error.code in ("ASK", "MOVED") and isinstance(topology, Cluster):
            return UnavailableError("Redis is unavailable: a slot keeps moving", error.code)
        if error.code in ("READONLY", "CLUSTERDOWN"):
            self.raise_alarm()
        return error

    def _node_for(self, command: Command) -> Node | None:
        key = command[3 if command[0] == "EVAL" else 1]
        return None if self.is_closed else self.topology.node_for(key)

    def _no_node(self) -> Exception:
        if self.is_closed:
            return UnavailableError("the guard is closed")
        self.raise_alarm()
        if self.failure:
            return type(self.failure)(str(self.failure), self.failure.code)
        return UnavailableError("Redis is unavailable: no primary has the key's slot")

    def _release_unseen(self, commands: Sequence[Command], replies: list[Any]) -> None:
        self.send_and_forget(
            [
                ("GUARD.UNLOCK", command[1], reply[2])
                for command, reply in zip(commands, replies, strict=False)
                if command[0] == "GUARD.GET" and isinstance(reply, list) and reply[2]
            ]
        )

    def raise_alarm(self) -> None:
        self._is_in_doubt = True
        self._alarm.set()

    async def watch(self) -> None:
        """The heartbeat."""
        pause = _FIRST_RETRY
        try:
            while not self.is_closed:
                self._alarm.clear()
                is_well = await self._check()
                self.on_heartbeat()
                self._has_checked = True
                self._first_check.set()
                pause = _FIRST_RETRY if is_well else min(pause * 2, _HEARTBEAT)
                await self.runtime.sleep(pause)
                if is_well:
                    await self._alarm.wait(_HEARTBEAT)
        except Exception as error:
            # Such as a setting that the connection class does not take.
            self.failure = ServerError(f"cannot connect: {error!r}")
            log.exception("the guard has stopped")
        finally:
            self._has_checked = True
            self._first_check.set()
            self.close()
            await self.topology.close()

    async def _check(self) -> bool:
        is_in_doubt, self._is_in_doubt = self._is_in_doubt, False
        failures: list[ServerError | None] = []
        reachable = {node for node in self.topology.primaries if not node.fault}
        try:
            await self.topology.refresh(is_in_doubt)
        except ServerError as error:
            failures.append(error)
        failures += [await self._ping(node) for node in self.topology.primaries]
        was_down = self.is_down
        too_old = next((it for it in failures if isinstance(it, ModuleMissingError)), None)
        self.failure = too_old or (failures[-1] if all(failures) else None)
        if any(not node.fault and node not in reachable for node in self.topology.primaries):
            self.reconnected.set()
        if self.is_down and not was_down:
            log.warning("an outage of Redis has begun: %s", self.failure)
        elif was_down and not self.is_down:
            log.info("the outage of Redis has ended")
        self._is_in_doubt |= any(failures)
        return not any(failures)

    async def _ping(self, node: Node) -> ServerError | None:
        """A server that is loading its data is an outage. One that refuses writes is not."""
        (reply,) = await node.send_now([("PING",)])
        error = failure(("PING",), reply) if isinstance(reply, Exception) else None
        if error and (error.code in WRITES_REFUSED or error.code == "NOPERM"):
            error = None
        node.fault = reply if isinstance(error, UnavailableError | ModuleMissingError) else None
        return error
