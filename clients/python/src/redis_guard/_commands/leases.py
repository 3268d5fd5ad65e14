"""The leases that this process holds, and their renewal."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from .._checks import spell
from .._connection.link import Link, Operation
from .._connection.runtime import Command


def random_token() -> str:
    """A token of the caller's own makes a retry safe, and frees what was granted unseen."""
    return secrets.token_hex(16)


@dataclass(slots=True)
class Lease:
    key: str | bytes
    token: bytes
    length: float = 0
    is_owed: bool = True
    """False once there is nothing to give back."""

    @property
    def unlock(self) -> Command:
        return ("GUARD.UNLOCK", self.key, self.token)

    def release(self, *report: str) -> Operation[bool]:
        """False if the token no longer held. `report` has the options for a failed load."""
        was_held = yield (*self.unlock, *report)
        self.is_owed = False
        return bool(was_held)


class Renewal:
    """Renews leases every third of their length, until it is closed."""

    def __init__(self, link: Link, leases: Iterable[Lease], limit: Command = ()) -> None:
        self.leases = list(leases)
        self._link, self._limit = link, limit
        self._stop = link.runtime.signal()
        if self.leases:
            link.runtime.spawn(self._run())

    def close(self) -> None:
        self._stop.set()

    async def _run(self) -> None:
        while self.leases:
            pause = min(lease.length for lease in self.leases) / 3
            if await self._stop.wait(pause) or self._link.is_closed:
                return
            owed = [lease for lease in self.leases if lease.is_owed]
            replies = await self._link.pipeline(
                [("GUARD.RENEW", it.key, it.token, spell(it.length), *self._limit) for it in owed]
            )
            # A renewal that fails is not final: the next may arrive in time.
            self.leases = [it for it, reply in zip(owed, replies, strict=True) if reply != 0]
