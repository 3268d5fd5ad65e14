"""How long a granted lock is sure to last, and the watch that keeps that up to date."""

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from time import monotonic

from .._checks import spell
from .._connection.link import Link, log
from .._connection.runtime import Command
from ..errors import ServerError, UnavailableError

_WATCH_PERIOD = 0.25
# In milliseconds, between polls for the replicas. The last repeats.
_PAUSES = (0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128)
# By this poll a replica is late enough to ask Sentinel about it.
_LATE = 8


class Hold:
    def __init__(self, link: Link, key: str | bytes, token: bytes, length: float) -> None:
        self.key, self.token, self.length = key, token, length
        self.fence: int | None = None
        self._link = link
        self._until = math.inf
        """Once that has passed, it never changes. It is not known for another process's token."""
        self._is_released = False
        self._ended = link.runtime.signal()

    async def begin(self, asked: float, grant: list[int]) -> None:
        """`grant` is the reply to GUARD.LOCK with DETAILS."""
        _token, self.fence, lasts, missing_replicas = grant
        is_sure = not (missing_replicas and self._link.replica_wait)
        self._until = asked + lasts / 1000 if is_sure else await self._replicated(self._link)
        if not self.is_held:
            raise self._unavailable("it ended before it could be used")

    @property
    def is_held(self) -> bool:
        return not self._is_released and monotonic() < self._until

    def release(self) -> bool:
        """Ends the watch, and says whether the lock was held until now."""
        was_held = self.is_held
        self._is_released |= was_held
        self._ended.set()
        return was_held

    async def verify(self, link: Link) -> bool:
        if self.is_held and not (await link.call(("GUARD.VERIFY", self.key, self.token)))[0]:
            self._set_end(0)
        return self.is_held

    async def renew(self, link: Link, length: float) -> bool:
        if self.is_held:
            # Until the reply, only the earlier of the two ends is sure.
            self._until = min(self._until, monotonic() + length)
            self._set_end(await self._replicated(link, ("RENEW", spell(length))))
        return self.is_held

    async def watch(self, has_holder: Callable[[], bool], is_renewed: bool) -> None:
        """Renews the lock once a third of it is gone. Meanwhile it looks for a loss."""
        while not await self._ended.wait(min(_WATCH_PERIOD, self.length / 3, self._left() / 2)):
            if not self.is_held or self._link.is_closed:
                return
            if not has_holder():
                log.warning("the holder of the lock %r is gone: it will lapse", self.key)
                return
            is_due = is_renewed and self._left() <= self.length * 2 / 3
            # A failure is not final: the next try may be in time.
            with suppress(ServerError):
                renewal = ("RENEW", spell(self.length)) if is_due else ()
                self._set_end(await self._replicated(self._link, renewal))

    async def is_lost_in_the_end(self) -> bool:
        """Waits apart from the watch, which a silent server can hold up."""
        while self.is_held:
            await self._ended.wait(min(self._left(), _WATCH_PERIOD))
        return not self._is_released

    def _left(self) -> float:
        return max(self._until - monotonic(), 0)

    def _set_end(self, end: float) -> None:
        if self.is_held:
            self._until = end
        if not self.is_held:
            self._ended.set()

    async def _replicated(self, link: Link, renewal: Command = ()) -> float:
        """The lock's end on every replica that could be promoted. It has passed if that is lost."""
        deadline, trouble = monotonic() + link.replica_wait, ""
        for poll in count():
            is_last = poll > 0 and monotonic() >= deadline
            view: Command = ("SENTINEL", b"") if link.topology.has_sentinel else ()
            if view and (poll >= _LATE or is_last):
                try:
                    view = ("SENTINEL", await link.topology.sentinel_view())
                except ServerError as error:
                    trouble = f", and Sentinel cannot be asked: {error}"
            asked, options = monotonic(), (*view, *(() if poll else renewal))
            left, missing = await link.call(("GUARD.VERIFY", self.key, self.token, *options))
            if not (missing and link.replica_wait):
                return asked + float(left) / 1000
            if is_last:
                break
            pause = min(_PAUSES[min(poll, len(_PAUSES) - 1)] / 1000, deadline - monotonic())
            await link.runtime.sleep(max(pause, 0))
        raise self._unavailable(
            f"{missing} of the replicas that could be promoted lack it{trouble}"
        )

    def _unavailable(self, why: str) -> UnavailableError:
        return UnavailableError(f"the lock {self.key!r} is not safe to use: {why}")
