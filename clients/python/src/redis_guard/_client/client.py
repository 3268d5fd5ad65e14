"""A guard's life: it begins a session at first use, and again after a fork or in a new loop."""

import os
import threading
from typing import Any, TypedDict

from .. import _transactions as transactions
from .._checks import argument, count, require, seconds
from .._commands.keys import KeySpace
from .._commands.table import Table, encode_tag
from .._connection.link import log
from .._connection.runtime import Command, Runtime, Work
from .._connection.target import Target, target_of
from .._transactions.state import Suspend
from ..values import Duration, FilterSource, Throttle
from . import writes
from .keeper import keep_built
from .pending import TagWrite
from .session import Session, Settings

_starting = threading.RLock()
# Collecting a parent's asyncio connections would take them out of the parent's selector.
_inherited: list[Session] = []


def _after_fork() -> None:
    global _starting
    _starting = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class GuardOptions(TypedDict, total=False):
    timeout: Duration | None
    local_cache: int
    absent_ttl: Duration
    outage_serving: Duration
    outage_loads: int
    background_refreshes: int
    waiting_connections: int
    start_in_outage: bool
    pending_writes: int
    confirmations: int
    confirm_wait: Duration
    confirm_interval: Duration
    replica_wait: Duration


class Client:
    def __init__(self, runtime: Runtime, connection: Any, options: GuardOptions) -> None:
        self.runtime = runtime
        target = connection if isinstance(connection, Target) else target_of(connection)
        self._settings = Settings(target, **options)
        self.has_local_cache = self._settings.local_cache > 0
        transactions.watch()
        self.tables: dict[str, Table] = {}
        self._sources: dict[tuple[str, ...], tuple[KeySpace, FilterSource]] = {}
        self.latest: Session | None = None
        self._pid = os.getpid()

    def session(self) -> Session:
        session = self.latest
        if session is not None and session.scope is self.runtime.scope():
            return session
        with _starting:
            former = self.latest
            if former and former.scope is self.runtime.scope():
                return former
            if former and self._pid != os.getpid():
                _inherited.append(former)
            elif former:
                is_shared = self.runtime.is_running(former.scope)
                require(not is_shared, "a Guard serves one event loop at a time: make one for each")
                former.link.close()
                self.runtime.leave(former.scope)
            return self._begin(former)

    def _begin(self, former: Session | None) -> Session:
        session = Session(self.runtime, self._settings, self.tables, former)
        self.latest, self._pid = session, os.getpid()
        self.runtime.spawn(session.link.watch())
        for keys, source in self._sources.values():
            self.runtime.spawn(keep_built(session.link, keys, source))
        writes.start_retries(session)
        return session

    def _running_session(self) -> Session | None:
        session = self.latest
        is_ours = session and self._pid == os.getpid() and self.runtime.is_running(session.scope)
        return session if is_ours else None

    def add_source(self, keys: KeySpace, source: FilterSource) -> None:
        """A filter keeps the first that it was given."""
        added = (keys, source)
        with _starting:
            is_first = self._sources.setdefault(tuple(keys.filters), added) is added
            if is_first and (session := self._running_session()):
                self.runtime.spawn(keep_built(session.link, keys, source))

    async def connect(self) -> None:
        if self.latest and self.latest.link.is_closed:
            self.session()
            if self.latest.link.is_closed:
                self._begin(self.latest)
        link = self.session().link
        await link.until_ready()
        if (failure := link.failure) and not (link.is_down and self._settings.start_in_outage):
            link.close()
            await self.runtime.stop()
            raise failure

    async def close(self) -> None:
        session = self._running_session()
        if session is None or session.link.is_closed:
            return
        try:
            await self.runtime.drain(self._settings.timeout)
            if not session.link.is_down:
                await writes.retry_round(session)
        finally:
            self.abandon()
            session.link.close()
            await self.runtime.stop()
            await session.link.topology.close()

    def abandon(self) -> None:
        """Safe in a finalizer, as it takes no lock. The heartbeat then closes the link."""
        session = self._running_session()
        if session and not session.link.is_closed:
            session.link.is_closed = True
            if lost := len(session.pending.writes()):
                log.error("the guard is closed, and %d pending writes are lost", lost)

    def carry_out(self, work: Work[None], suspend: Suspend | None) -> None:
        self.runtime.carry_out(work, self.latest and self.latest.scope, suspend)

    async def invalidate_tag(
        self, tag: str | bytes, soft: Duration | None, settle: Duration | None
    ) -> None:
        soft = 0 if soft is None else seconds("soft", soft)
        usual = transactions.Transaction.usual_settle
        settle = usual if settle is None else seconds("settle", settle)
        name = encode_tag(tag)

        async def write(_spared: object = None) -> None:
            await writes.write_other(self.session(), TagWrite(name, soft, settle))

        transactions.repeat_after_commit(transactions.Repeat(self, None, write))
        await write()

    async def throttle(self, key: str, limit: int, window: Duration, cost: int) -> Throttle:
        count("limit", limit, least=0)
        count("cost", cost, least=0)
        command: Command = ("GUARD.THROTTLE", key, limit, *argument("window", window), "COST", cost)
        allowed, remaining, retry_ms = await self.session().link.call(command)
        return Throttle(bool(allowed), remaining, retry_ms / 1000)
