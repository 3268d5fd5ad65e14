"""Shares GUARD.AWAIT: one is in flight for each key that is awaited, and a read takes the next.

The one in flight was sent before the read asked, and so may not cover a commit that it must see.
"""

import threading
from collections.abc import Collection
from dataclasses import dataclass
from time import monotonic

from .._checks import spell
from .._connection.link import LONGEST_WAIT, Link, log
from .._connection.runtime import Permits, Signal
from ..errors import ServerError, UnavailableError

# With confirming off, `max_staleness` still needs its barriers.
_SPARE_PERMITS = 65_535


@dataclass(slots=True)
class _Barrier:
    over: Signal
    proof: bytes | None = None
    is_abandoned: bool = False
    """Its sender was interrupted, which says nothing to the other reads."""


@dataclass(slots=True)
class _Queue:
    """One key's barriers."""

    key: str
    turn: Permits
    next: _Barrier | None = None
    free_at: float = 0
    has_warned: bool = False


class Barriers:
    def __init__(self, link: Link, permits: int, wait: float, interval: float) -> None:
        self._link = link
        self._free_permits = permits or _SPARE_PERMITS
        self._wait = min(wait, LONGEST_WAIT)
        self._interval = interval
        self._queues: dict[str, _Queue] = {}
        # Never held across an await.
        self._lock = threading.Lock()

    async def proofs(self, keys: Collection[str]) -> dict[str, bytes]:
        """For each key, the proof of a barrier sent after this call. A batch takes one permit."""
        with self._lock:
            if not self._free_permits:
                return {}
            self._free_permits -= 1
        try:
            proofs: dict[str, bytes] = {}
            while keys and not (self._link.is_down or self._link.is_closed):
                barriers = await self._pass(keys)
                proofs |= {key: it.proof for key, it in barriers.items() if it.proof}
                keys = [key for key, it in barriers.items() if it.is_abandoned]
            return proofs
        finally:
            with self._lock:
                self._free_permits += 1

    async def _pass(self, keys: Collection[str]) -> dict[str, _Barrier]:
        runtime, barriers, ours = self._link.runtime, {}, []
        with self._lock:
            for key in keys:
                queue = self._queues.get(key)
                if queue is None:
                    queue = self._queues[key] = _Queue(key, runtime.permits(1))
                if queue.next is None:
                    queue.next = _Barrier(runtime.signal())
                    ours.append((queue, queue.next))
                barriers[key] = queue.next
        for other in ours[1:]:
            runtime.spawn(self._send_in_turn(*other))
        if ours:
            await runtime.begin(self._send_in_turn(*ours[0]))
        for barrier in barriers.values():
            await barrier.over.wait(None)
        return barriers

    async def _send_in_turn(self, queue: _Queue, barrier: _Barrier) -> None:
        has_turn = False
        try:
            has_turn = await queue.turn.take(None)
            if (rest := queue.free_at - monotonic()) > 0:
                await self._link.runtime.sleep(rest)
            self._close_to_joiners(queue, barrier)
            queue.free_at = monotonic() + self._interval
            barrier.proof = await self._send(queue)
        except BaseException as error:
            barrier.is_abandoned = not isinstance(error, Exception)
            self._close_to_joiners(queue, barrier)
            raise
        finally:
            if has_turn:
                queue.turn.give()
            barrier.over.set()

    def _close_to_joiners(self, queue: _Queue, barrier: _Barrier) -> None:
        with self._lock:
            if queue.next is barrier:
                queue.next = None

    async def _send(self, queue: _Queue) -> bytes | None:
        try:
            command = ("GUARD.AWAIT", queue.key, spell(self._wait))
            reply: list[bytes | None] = await self._link.call(command, self._wait)
        except UnavailableError as error:
            log.debug("%s", error)
            return None
        except ServerError as error:
            cause = str(error)
        else:
            if reply[0] != b"UNFOLLOWED":
                return reply[1]
            cause = "no follower has that prefix"
        if not queue.has_warned:
            queue.has_warned = True
            log.warning("reads under %r cannot be confirmed, so they load: %s", queue.key, cause)
        return None
