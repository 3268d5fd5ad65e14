"""Hears of every change under the caches' prefixes, on one connection to each primary.

It uses CLIENT TRACKING's broadcasts. Tracking by key ends with the connection that read the key,
and reads come and go on a pool of those.
"""

from collections.abc import Collection
from dataclasses import dataclass
from time import monotonic
from typing import Protocol

from redis.exceptions import RedisError, ResponseError

from .failures import code_of
from .link import Link, log
from .node import Node
from .runtime import Command, Connection

_POLL = 0.1
_BEAT = 0.5
# How late a beat's reply may be, as when an event loop is blocked, before nothing is a hit.
_LATENESS = 1.0
_AFTER_REFUSAL = 60.0


class Keeper(Protocol):
    def invalidate(self, key: str) -> None: ...

    def clear(self) -> None: ...


@dataclass(slots=True)
class Coverage:
    """What one connection vouches for."""

    prefixes: frozenset[str] = frozenset()
    until: float = 0


class Tracking:
    def __init__(self, link: Link, keeper: Keeper, prefixes: Collection[str]) -> None:
        """`prefixes` grows as caches are built."""
        self._link, self._keeper, self._prefixes = link, keeper, prefixes
        self._coverage: dict[Node | None, Coverage] = {}
        self.is_refused = False
        link.on_heartbeat = self._start_listeners

    def coverage(self, prefix: str, key: str) -> Coverage | None:
        """None if a change of that key could go unheard."""
        coverage = self._coverage.get(self._link.topology.node_for(key))
        return coverage if coverage and prefix in coverage.prefixes else None

    def _start_listeners(self) -> None:
        for node in self._link.topology.primaries:
            if not node.fault and node not in self._coverage:
                self._coverage[node] = coverage = Coverage()
                self._link.runtime.spawn(self._listen(node, coverage))

    async def _listen(self, node: Node, coverage: Coverage) -> None:
        link, connection, pause = self._link, node.connection_for_pushes(), 0.0
        try:
            await connection.exchange([("PING",)], 0)
            self._keeper.clear()
            await self._hear(node, connection, coverage)
        except (RedisError, OSError) as error:
            if code_of(error) in ("NOPERM", "ERR"):
                log.warning("the local cache is off, since Redis refuses tracking: %s", error)
                self.is_refused, pause = True, _AFTER_REFUSAL
                self._keeper.clear()
        finally:
            was_working = bool(coverage.prefixes)
            coverage.prefixes, coverage.until = frozenset(), min(coverage.until, monotonic())
            await connection.close()
            if not pause:
                del self._coverage[node]
        if pause:
            await link.closing.wait(pause)
            self.is_refused = False
            del self._coverage[node]
        elif was_working:
            link.raise_alarm()

    async def _hear(self, node: Node, connection: Connection, coverage: Coverage) -> None:
        link, sent_at = self._link, 0.0
        awaited: frozenset[str] | None = None
        while not link.is_closed and node in link.topology.primaries:
            has_news = len(self._prefixes) != len(coverage.prefixes)
            if awaited is None and (has_news or monotonic() - sent_at >= _BEAT):
                awaited, sent_at = frozenset(self._prefixes), monotonic()
                if (command := _request(coverage.prefixes, awaited)) is None:
                    return
                await connection.send(command)
            try:
                message = await connection.receive(_POLL)
            except ResponseError as error:
                if awaited != coverage.prefixes:
                    raise
                # Any reply will do for a PING, which a server that cannot save refuses.
                message = error
            if isinstance(message, list):
                self._take(message)
            elif message is not None and awaited is not None:
                # Whatever changed before it was sent has been heard.
                coverage.until = sent_at + _BEAT + min(link.timeout, _LATENESS)
                coverage.prefixes, awaited = awaited, None
            elif awaited is not None and monotonic() - sent_at > link.timeout:
                return

    def _take(self, push: list[object]) -> None:
        match push:
            case [b"invalidate", None]:
                self._keeper.clear()
            case [b"invalidate", list(keys)]:
                for key in keys:
                    self._keeper.invalidate(key.decode(errors="replace"))


def _request(covered: frozenset[str], wanted: frozenset[str]) -> Command | None:
    """None if it takes a new connection: Redis refuses prefixes that overlap."""
    if covered == wanted:
        return ("PING",)
    had, needs = _shortest(covered), _shortest(wanted)
    if not had <= needs:
        return None
    added = [word for prefix in needs - had for word in ("PREFIX", prefix)]
    return ("CLIENT", "TRACKING", "ON", "BCAST", *added) if added else ("PING",)


def _shortest(prefixes: frozenset[str]) -> set[str]:
    return {it for it in prefixes if not any(it[:n] in prefixes for n in range(len(it)))}
