"""A guard's life: it begins a session at first use, and again after a fork or in a new loop."""

import os
import threading
from typing import Any, TypedDict

from .._checks import argument, count, require, seconds
from .._commands.keys import KeySpace
from .._commands.table import Table, encode_tag
from .._connection.link import log
from .._connection.runtime import Command, Runtime
from .._connection.target import target_of
from ..errors import UnavailableError
from ..values import Duration, FilterSource, Throttle
from . import writes
from .keeper import Keeper
from .pending import TagWrite
from .session import Session, Settings

_TIMEOUT = 2.0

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
    outage_loads: int
    background_refreshes: int
    waiting_connections: int
    start_in_outage: bool
    pending_writes: int
    confirmations: int
    confirm_wait: Duration
    confirm_interval: Duration


class Client:
    def __init__(
        self,
        runtime: Runtime,
        connection: Any,
        *,
        timeout: Duration | None = None,
        outage_loads: int = 16,
        background_refreshes: int = 8,
        waiting_connections: int = 32,
        start_in_outage: bool = False,
        pending_writes: int = 10_000,
        confirmations: int = 64,
        confirm_wait: Duration = 1,
        confirm_interval: Duration = 0.01,
    ) -> None:
        self._runtime = runtime
        self._target = target_of(connection)
        if timeout is None:
            timeout = self._target.dialer.socket_timeout or _TIMEOUT
        self._settings = Settings(
            seconds("timeout", timeout),
            count("outage_loads", outage_loads),
            count("background_refreshes", background_refreshes, least=0),
            count("waiting_connections", waiting_connections, least=0),
            start_in_outage,
            count("pending_writes", pending_writes, least=0),
            count("confirmations", confirmations, least=0),
            seconds("confirm_wait", confirm_wait),
            seconds("confirm_interval", confirm_interval),
        )
        self.tables: dict[str, Table] = {}
        self._keepers: dict[tuple[str, ...], Keeper] = {}
        self.latest: Session | None = None
        self._pid = os.getpid()

    def session(self) -> Session:
        session = self.latest
        if session is not None and session.place is self._runtime.place():
            return session
        with _starting:
            former = self.latest
            if former and former.place is self._runtime.place():
                return former
            if former and self._pid != os.getpid():
                _inherited.append(former)
            elif former:
                is_shared = self._runtime.is_running(former.place)
                require(not is_shared, "a Guard serves one event loop at a time: make one for each")
            return self._begin(former)

    def _begin(self, former: Session | None) -> Session:
        session = Session(self._runtime, self._target, self._settings, self.tables, former)
        self.latest, self._pid = session, os.getpid()
        self._runtime.spawn(session.link.watch())
        for keeper in self._keepers.values():
            self._runtime.spawn(keeper.run(session))
        writes.start_retries(session)
        return session

    def _running_session(self) -> Session | None:
        session = self.latest
        is_ours = session and self._pid == os.getpid() and self._runtime.is_running(session.place)
        return session if is_ours else None

    def keeper_of(self, keys: KeySpace, source: FilterSource) -> Keeper:
        """A filter has one, which uses the first source that it was given."""
        made = Keeper(keys, source)
        with _starting:
            keeper = self._keepers.setdefault(tuple(keys.filters), made)
            if keeper is made and (session := self._running_session()):
                self._runtime.spawn(keeper.run(session))
        return keeper

    async def connect(self) -> None:
        if self.latest and self.latest.link.is_closed:
            self._begin(self.latest)
        link = self.session().link
        await link.until_ready()
        failure = link.failure
        if failure and not (
            isinstance(failure, UnavailableError) and self._settings.start_in_outage
        ):
            link.close()
            await self._runtime.stop()
            raise failure

    async def close(self) -> None:
        session = self._running_session()
        if session is None or session.link.is_closed:
            return
        try:
            await self._runtime.drain(self._settings.timeout)
            if not session.link.is_down:
                await writes.retry_round(session, session.pending.writes())
        finally:
            self.abandon()
            session.link.close()
            await self._runtime.stop()
            await session.link.topology.close()

    def abandon(self) -> None:
        """Safe in a finalizer, as it takes no lock. The heartbeat then closes the link."""
        session = self._running_session()
        if session and not session.link.is_closed:
            session.link.is_closed = True
            if lost := len(session.pending.writes()):
                log.error("the guard is closed, and %d pending writes are lost", lost)

    async def invalidate_tag(
        self, tag: str | bytes, soft: Duration | None, settle: Duration | None
    ) -> None:
        soft = 0 if soft is None else seconds("soft", soft)
        settle = 0 if settle is None else seconds("settle", settle)
        await writes.write_other(self.session(), TagWrite(encode_tag(tag), soft, settle))

    async def throttle(self, key: str, limit: int, window: Duration, cost: int) -> Throttle:
        count("limit", limit, least=0)
        count("cost", cost, least=0)
        command: Command = ("GUARD.THROTTLE", key, limit, *argument("window", window), "COST", cost)
        allowed, remaining, retry_ms = await self.session().link.call(command)
        return Throttle(bool(allowed), remaining, retry_ms / 1000)
