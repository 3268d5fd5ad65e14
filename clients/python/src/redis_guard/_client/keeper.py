"""Builds a filter from its source whenever it needs that. Every instance runs a keeper, and a
lock lets one of them work."""

from dataclasses import replace
from time import monotonic

from .._checks import seconds
from .._commands import filters, locks
from .._commands.filters import Shard, Size
from .._commands.keys import KeySpace
from .._commands.leases import Lease, Renewal
from .._connection.link import log
from ..errors import ServerError, UnavailableError
from ..values import FilterSource, Rebuild
from .session import Session

_BETWEEN_CHECKS = 5.0
_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 60.0
_LOCK_LENGTH = 10.0
_NEARLY_FULL = 0.7

Doubts = tuple[int, int]
"""The link's epoch and the number of suspensions: what can leave a filter without some ids."""


class Keeper:
    def __init__(self, keys: KeySpace, source: FilterSource) -> None:
        self._keys = keys
        self._scan = source.scan
        self._size = Size(source.capacity, source.error_rate, source.trust)
        self._every = seconds("every", source.every)
        self._vouched: Doubts | None = None
        self._repaired = 0
        """How many suspensions for dropped writes our own builds have made good."""
        self._is_due = False
        """We took the schedule's turn, and have not committed since."""
        self._resting_until = 0.0
        self._next_pause = _FIRST_PAUSE

    def trusts(self, session: Session) -> bool:
        """Whether reads may use the filter."""
        return self._vouched == self._doubts(session)

    async def run(self, session: Session) -> None:
        link = session.link
        await link.until_ready()
        with link.listening() as change:
            while not link.is_closed:
                change.clear()
                try:
                    await self._check(session, self._doubts(session))
                except UnavailableError as error:
                    log.debug("%s", error)
                except ServerError as error:
                    log.warning("cannot check the filter %r: %s", self._keys.filter, error)
                usual = _BETWEEN_CHECKS if self.trusts(session) else _FIRST_PAUSE
                rest = self._resting_until - monotonic()
                await change.wait(min(usual, self._every, rest if rest > 0 else usual))

    def _doubts(self, session: Session) -> Doubts:
        return session.link.epoch, session.pending.suspensions.get(self._keys.filter, 0)

    def _vouch(self, doubts: Doubts) -> None:
        """Lets reads use the filter, unless we still owe it a build."""
        self._vouched = (doubts[0], self._repaired)

    async def _check(self, session: Session, doubts: Doubts) -> None:
        link = session.link
        if doubts[1] > self._repaired:
            # Another's build may have begun before our writes were dropped, and committed since.
            await filters.suspend_unless_marked(link, self._keys)
        lock = Lease(f"{self._keys.filter}:keeper", locks.new_token())
        is_ours = False
        try:
            is_ours = await locks.acquire(link, lock, _LOCK_LENGTH, 0)
        finally:
            # Without the lock we only look: a suspension could undo the holder's commit.
            if not is_ours and not link.is_closed:
                shards = await filters.inspect(link, self._keys)
                if not self._yields(shards, doubts) and not _inherited_gates(shards):
                    self._vouch(doubts)
        if is_ours:
            renewal = Renewal(link, [lock], _LOCK_LENGTH, now=False)
            try:
                await self._repair(session, doubts)
            finally:
                renewal.stop()
                await link.pipeline([lock.unlock])

    def _yields(self, shards: list[Shard], doubts: Doubts) -> bool:
        """Leaves a marked filter to whatever marks it, and lets reads use it as it is."""
        is_marked = any(shard.is_marked for shard in shards)
        if is_marked:
            self._repaired = doubts[1]
            self._vouch(doubts)
        return is_marked

    async def _repair(self, session: Session, doubts: Doubts) -> None:
        link = session.link
        shards = await filters.inspect(link, self._keys)
        if self._yields(shards, doubts):
            return
        await filters.suspend(link, _inherited_gates(shards))
        self._vouch(doubts)
        if monotonic() < self._resting_until:
            return
        schedule = Lease(f"{self._keys.filter}:rebuilt", locks.new_token())
        self._is_due |= await locks.acquire(link, schedule, self._every, 0)
        unfit = (it.is_unbuilt or it.is_inherited or it.fill_ratio > _NEARLY_FULL for it in shards)
        if self._is_due or doubts[1] > self._repaired or any(unfit):
            if await self._build(session, shards):
                self._repaired, self._is_due, self._next_pause = doubts[1], False, _FIRST_PAUSE
                self._vouch(doubts)
            else:
                self._resting_until = monotonic() + self._next_pause
                self._next_pause = min(self._next_pause * 2, _LONGEST_PAUSE)

    async def _build(self, session: Session, shards: list[Shard]) -> bool:
        # Shards are of one size, so the fullest decides.
        needed = max(shard.items for shard in shards) * 2 * len(shards)
        size = replace(self._size, capacity=max(self._size.capacity, needed))
        name = self._keys.filter
        try:
            end = await filters.rebuild(session.link, self._keys, size, self._scan)
        except Exception:
            log.warning("cannot build the filter %r", name, exc_info=True)
            return False
        if end is Rebuild.COMMITTED:
            log.info("built the filter %r for %d ids", name, size.capacity)
        elif end is Rebuild.EMPTY:
            log.warning("the source of the filter %r has no ids", name)
        return end is Rebuild.COMMITTED


def _inherited_gates(shards: list[Shard]) -> list[str]:
    return [shard.name for shard in shards if shard.is_inherited and shard.is_gating]
