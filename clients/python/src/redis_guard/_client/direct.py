"""Reads and writes values without a loader, for frameworks whose caches have `get` and `set`.

Such a cache is also a store, of sessions for one. So a write of a value that fails is only an
error: kept, it would be retried as a removal, and too many of those as a clear.
"""

import math
from collections.abc import Iterable
from typing import Any

from .. import _transactions as transactions
from .._commands.ask import UNCONFIRMED, Answer, Question
from .._commands.clear import sweep
from .._commands.leases import Lease
from .._connection.runtime import Command
from .._rows.checking import round_trip
from .._telemetry import observed
from ..errors import ServerError, UnavailableError
from ..values import JSON
from . import writes
from .pending import RowWrite
from .store import Store

# A key that holds only a lease, a marker or a stale value counts as missing.
_LOOK = """
local status, value, _, ms = unpack(redis.call('GUARD.GET_RO', KEYS[1]))
local is_there = status.ok == 'HIT'
local function put(data, life)
  if life == -1 then redis.call('SET', KEYS[1], data)
  elseif life > 0 then redis.call('SET', KEYS[1], data, 'PX', string.format('%d', life))
  else redis.call('GUARD.INVALIDATE', KEYS[1]) end
end
"""
_ADD = _LOOK + "if is_there then return 0 end put(ARGV[1], tonumber(ARGV[2])) return 1"
_TOUCH = _LOOK + "if not is_there then return 0 end put(value, tonumber(ARGV[1])) return 1"
# The total is read back as text, since Lua's numbers lose digits.
_INCREMENT = (
    _LOOK
    + """if not is_there or ms == 0 then return false end
if redis.call('TYPE', KEYS[1]).ok ~= 'string' then put(value, ms) end
redis.call('INCRBY', KEYS[1], ARGV[1])
return redis.call('GET', KEYS[1])"""
)
# As a script it is never sent twice, which would answer that the key was not there.
_REMOVE = "return redis.call('GUARD.INVALIDATE', KEYS[1], unpack(ARGV))"


def _life(seconds: float | None) -> int:
    return -1 if seconds is None else math.ceil(seconds * 1000)


def _outcomes(values: list[Any]) -> list[str]:
    return ["miss" if it is None else "hit" for it in values]


class Direct:
    """A life of None has no end, and one of 0 stores nothing."""

    def __init__(self, store: Store) -> None:
        self._store, self._codec = store, store.codec or JSON
        self._table = store.table

    async def peek(self, ids: list[str]) -> list[Any]:
        """Each fresh value, or None. It holds no lease."""
        return await observed("read", self._table.keys.prefix, self._peek(ids), _outcomes)

    async def time_left(self, id: str) -> int:
        """In milliseconds: -1 if the value has no end, and 0 if there is none."""
        session, key = self._store.client.session(), self._table.keys.key(id)
        is_old = session.pending.covers(self._table, key)
        status, _value, _token, ms, *_ = await session.link.call(("GUARD.GET_RO", key))
        return ms if status == b"HIT" and not is_old else 0

    async def _peek(self, ids: list[str]) -> list[Any]:
        session, keys = self._store.client.session(), [self._table.keys.key(id) for id in ids]
        is_doubtful = [session.pending.covers(self._table, key) for key in keys]
        replies = await session.link.call_each([("GUARD.GET_RO", key) for key in keys])
        found = {
            key: reply[1]
            for key, reply, is_old in zip(keys, replies, is_doubtful, strict=True)
            if reply[0] == b"HIT" and not is_old
        }
        if self._store.max_staleness:
            found = await self._read_current(list(found))
        return [self._decode(found[key]) if key in found else None for key in keys]

    async def _read_current(self, keys: list[str]) -> dict[str, bytes]:
        """The values that are within `max_staleness`, which GET_RO cannot tell."""
        session, most = self._store.client.session(), self._store.max_staleness
        link = session.link
        leases: list[Lease] = []

        async def ask(proofs: dict[str, bytes | None]) -> dict[str, Answer]:
            questions = [
                Question(link, self._table, leases, True, True, None, most, it).ask(
                    "", key, None, 0
                )
                for key, it in proofs.items()
            ]
            answers = {}
            for key, answer in zip(proofs, await link.run_all(questions), strict=True):
                if isinstance(answer, ServerError):
                    raise answer
                answers[key] = answer
            await link.run_all([it.release() for it in leases if it.is_owed])
            return answers

        answers = await ask(dict.fromkeys(keys))
        if doubted := {key: it.barrier for key, it in answers.items() if it.status == UNCONFIRMED}:
            proofs = await session.barriers.proofs(set(doubted.values()))
            proved = {key: proofs[it] for key, it in doubted.items() if it in proofs}
            self._store.counts["unconfirmed"] += len(doubted) - len(proved)
            answers |= await ask({**proved})
        return {key: it.data for key, it in answers.items() if it.data is not None}

    async def put(self, values: dict[str, Any], seconds: float | None) -> None:
        key, encode = self._table.keys.key, self._encode
        if seconds == 0:
            await self._write({id: self._table.invalidation(key(id)) for id in values})
            return
        expiry = () if seconds is None else ("PX", _life(seconds))
        await self._write({id: ("SET", key(id), encode(it), *expiry) for id, it in values.items()})
        self._spare(values)

    def remove_after_rollback(self, ids: list[str]) -> None:
        """For values that may show what the caller's transaction has written."""
        for transaction in transactions.current() if ids else ():
            if transaction.undos is not None and transaction.has_written:
                transaction.undos.append(self._store.removal(ids))

    def _spare(self, ids: Iterable[str]) -> None:
        """A removal that is made again after the commit must not undo a later write."""
        for transaction in transactions.seen():
            if transaction.repeats:
                transaction.spared.update(map(self._table.keys.key, ids))

    async def remove_matching(self, pattern: str) -> int:
        """If Redis is unavailable, this is not kept."""

        async def write(spared: set[str]) -> int:
            session = self._store.client.session()
            try:
                return await sweep(session.link, pattern, spared)
            finally:
                session.forget_all()

        transactions.repeat_after_commit(transactions.Repeat(self._store.client, None, write))
        return await write(set())

    async def remove(self, id: str, again_after_commit: bool = True) -> bool:
        """If Redis is unavailable, this is kept and retried."""
        if again_after_commit:
            transactions.repeat_after_commit(self._store.removal([id]))
        try:
            return bool(await self._script(_REMOVE, id, *self._table.settle_option))
        except UnavailableError:
            writes.keep(self._store.client.session(), RowWrite(self._table, id))
            raise

    async def add(self, id: str, value: Any, seconds: float | None) -> bool:
        if is_added := await self._script(_ADD, id, self._encode(value), _life(seconds)):
            self._spare([id])
        return bool(is_added)

    async def touch(self, id: str, seconds: float | None) -> bool:
        return bool(await self._script(_TOUCH, id, _life(seconds)))

    async def increment(self, id: str, delta: int) -> int | None:
        total = await self._script(_INCREMENT, id, delta)
        return None if total is None else int(total)

    def _encode(self, value: Any) -> bytes | str:
        codec = self._codec
        return round_trip(codec, value)[0] if self._store.checks_rows else codec.encode(value)

    def _decode(self, data: bytes) -> Any:
        try:
            return self._codec.decode(data)
        except Exception:
            return None

    async def _script(self, script: str, id: str, *arguments: str | bytes | int) -> Any:
        key = self._table.keys.key(id)
        return (await self._write({id: ("EVAL", script, 1, key, *arguments)}))[0]

    async def _write(self, commands: dict[str, Command]) -> list[Any]:
        session, keys = self._store.client.session(), [self._table.keys.key(id) for id in commands]
        # The kept writes go first, or their retry would remove what is written now.
        if any(session.pending.covers(self._table, key) for key in keys):
            await writes.retry_round(session)
            if any(session.pending.covers(self._table, key) for key in keys):
                raise UnavailableError("Redis is unavailable: an earlier removal is still pending")
        try:
            return await session.link.call_each(list(commands.values()))
        finally:
            for key in keys:
                session.forget(key)
