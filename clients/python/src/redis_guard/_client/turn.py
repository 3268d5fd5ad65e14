"""The turn to compute what a framework stores for itself, under a key that is not known yet."""

from contextlib import suppress
from time import monotonic
from typing import Self

from .._checks import spell
from .._commands.ask import Question
from .._commands.leases import Lease, Renewal
from .._connection.link import LONGEST_WAIT, Link
from ..errors import ServerError
from .store import Store

# Long enough for the waiters who poll.
_WORD_OF_THE_END = 0.1


class Turn:
    """A lease on a key of its own. Filling that key wakes all the waiters at once."""

    def __init__(self, link: Link, store: Store, lease: Lease) -> None:
        self._link, self._lease = link, lease
        self._renewal = Renewal(link, [lease], store.table.limit_option)
        self.is_held = True

    @classmethod
    async def take(cls, store: Store, id: str) -> Self | None:
        """None once another's turn has ended or `max_wait` has passed, and in an outage."""
        link, key = store.client.session().link, store.table.keys.key(id)
        question = Question(link, store.table, [], True, False, None, None, None)
        deadline, wait = monotonic() + store.max_wait, 0.0
        with suppress(ServerError):
            while True:
                answer = await link.run(question.ask(id, key, None, wait), wait)
                if answer.lease:
                    return cls(link, store, answer.lease)
                wait = min(deadline - monotonic(), LONGEST_WAIT)
                if answer.status != "BUSY" or wait <= 0 or link.is_down:
                    break
        return None

    async def end(self, no_turns_for: float | None = None) -> None:
        """With None, the next waiter takes over. Otherwise they all go on."""
        if self.is_held:
            self.is_held, lease = False, self._lease
            self._renewal.close()
            time = spell(max(no_turns_for or 0, _WORD_OF_THE_END))
            fill = ("GUARD.SETNULL", lease.key, time, "TOKEN", lease.token)
            await self._link.pipeline([lease.unlock if no_turns_for is None else fill])
