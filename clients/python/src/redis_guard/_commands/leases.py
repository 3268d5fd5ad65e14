"""The leases and locks that this process holds, and their renewal."""

import secrets
from collections.abc import Sequence

from .._checks import spell
from .._connection.failures import is_unknown_option
from .._connection.link import Link, Talk
from .._connection.runtime import Command
from ..errors import RejectedError


def random_token() -> str:
    """A token of the caller's own makes a retry safe, and frees what was granted unseen."""
    return secrets.token_hex(16)


class Lease:
    __slots__ = ("is_owed", "key", "token")

    def __init__(self, key: str | bytes, token: bytes) -> None:
        self.key = key
        self.token = token
        self.is_owed = True
        """False once there is nothing to give back."""

    @property
    def unlock(self) -> Command:
        return ("GUARD.UNLOCK", self.key, self.token)

    def release(self) -> Talk[bool]:
        """False if the token no longer held."""
        was_held = yield self.unlock
        self.is_owed = False
        return bool(was_held)

    def fail(self, backoff: float, batch: str | None) -> Talk[None]:
        """Reports a failed load. The breaker counts all reports of one batch as one failure."""
        report = (*self.unlock, "BACKOFF", spell(backoff)) if backoff else self.unlock
        try:
            yield (*report, "BATCH", batch) if batch and backoff else report
        except RejectedError as error:
            if not is_unknown_option(error, "BATCH"):
                raise
            yield report
        self.is_owed = False


class Renewal:
    """Renews leases every third of their length, until it is stopped."""

    def __init__(self, link: Link, leases: Sequence[Lease], length: float, *, now: bool) -> None:
        """`now` is for leases whose time left is not known."""
        self.length = length
        self._link = link
        self._leases = list(leases)
        self._stop = link.runtime.signal()
        link.runtime.spawn(self._run(0 if now else length / 3))

    def stop(self) -> None:
        self._stop.set()

    async def _run(self, pause: float) -> None:
        while self._leases and not await self._stop.wait(pause) and not self._link.is_closed:
            leases = [lease for lease in self._leases if lease.is_owed]
            length = spell(self.length)
            renewals = [("GUARD.RENEW", lease.key, lease.token, length) for lease in leases]
            replies = await self._link.pipeline(renewals)
            # A renewal that fails is not final: the next may arrive in time.
            self._leases = [it for it, reply in zip(leases, replies, strict=True) if reply != 0]
            pause = self.length / 3
