"""Makes a write, and keeps trying in the background if Redis is unavailable.

The database has already changed, so a caller who is cancelled does not take a write with it.
"""

import random
from collections.abc import Callable, Sequence

from .._checks import option
from .._commands.clear import clear
from .._commands.table import Table
from .._connection.failures import worst
from .._connection.link import log
from .._connection.runtime import Command, Work
from ..errors import RejectedError, ServerError, UnavailableError
from .pending import Clearing, RowWrite, TagWrite, Write
from .session import Session

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0
_BATCH = 512

Failures = list[ServerError | None]


async def write_rows(
    session: Session, table: Table, ids: list[str], soft: Command = (), is_deleted: bool = False
) -> None:
    """Every id is tried, whichever fails."""
    rows = [RowWrite(table, id) for id in ids]
    await _first_attempt(session, rows, lambda: _announce(session, rows, soft, is_deleted))


async def write_other(session: Session, write: TagWrite | Clearing) -> None:
    await _first_attempt(session, [write], lambda: _make(session, write))


async def _first_attempt(
    session: Session, writes: Sequence[Write], attempt: Callable[[], Work[Failures]]
) -> None:
    async def run() -> ServerError | None:
        # If the attempt is interrupted, any of them may be missing.
        failures: Failures = [UnavailableError("interrupted")] * len(writes)
        try:
            failures = await attempt()
        finally:
            for write, failure in zip(writes, failures, strict=True):
                if isinstance(failure, UnavailableError):
                    keep(session, write)
                _forget(session, write)
        return worst([*failures])

    if error := await session.link.runtime.finish(run()):
        raise error


def keep(session: Session, write: Write) -> None:
    session.pending.keep(write, list(session.tables.values()))
    start_retries(session)


def start_retries(session: Session) -> None:
    if not session.link.is_closed and session.pending.begin_retries():
        session.link.runtime.spawn(_retry(session))


async def _announce(
    session: Session, rows: list[RowWrite], soft: Command = (), is_deleted: bool = False
) -> Failures:
    link = session.link
    # Where a key and its filter are is not known before.
    await link.until_ready()
    groups = [row.table.announce(link, row.id, soft, is_deleted) for row in rows]
    results = iter(await link.run_all([operation for group in groups for operation in group]))
    return [worst([next(results) for _ in group]) for group in groups]


async def _make(session: Session, write: TagWrite | Clearing) -> Failures:
    link = session.link
    try:
        match write:
            case TagWrite(tag, soft, settle):
                windows = (*option("soft", soft or None), *option("settle", settle or None))
                await link.call_primaries(("GUARD.INVALIDATETAG", tag, *windows))
            case Clearing(table, is_repeat, shards):
                await link.call_each([("GUARD.BFSUSPEND", shard, "LOST") for shard in shards])
                # Or each retry of the clear would void the filter's new build.
                write.lossy_shards = frozenset()
                tables = list(session.tables.values())
                known = [it for t in tables for it in (t.keys.prefix, *t.keys.neighbours)]
                await clear(link, table.keys, known, write.spared)
                if table.settle and not is_repeat:
                    link.runtime.spawn(_clear_when_settled(session, table))
    except ServerError as error:
        return [error]
    return [None]


async def _clear_when_settled(session: Session, table: Table) -> None:
    """A key that was not there to clear may be filled from a lagging replica during the window."""
    if not await session.link.closing.wait(table.settle):
        try:
            await write_other(session, Clearing(table, is_repeat=True))
        except ServerError as error:
            log.warning("a cache was not cleared at the end of its settle window: %s", error)


def _forget(session: Session, write: Write) -> None:
    if isinstance(write, RowWrite):
        keys = write.table.keys
        for prefix in (keys.prefix, *keys.neighbours):
            session.forget(keys.key(write.id, prefix))
    else:
        session.forget_all(only_tagged=isinstance(write, TagWrite))


async def _retry(session: Session) -> None:
    link, pause = session.link, _FIRST_PAUSE
    while not link.is_closed:
        # Other processes serve old values until this is done: a reconnection ends the pause.
        is_back = await link.reconnected.wait(pause)
        link.reconnected.clear()
        if not session.pending.goes_on():
            return
        has_progressed = not link.is_down and await retry_round(session)
        pause = _FIRST_PAUSE if has_progressed or is_back else min(pause * 2, _LONGEST_PAUSE)


async def retry_round(session: Session) -> bool:
    """True if any write was made."""
    # One at a time, or a late copy of a removal could undo a value that was set since.
    await session.retry_turn.take(None)
    try:
        return await _retry_each(session, session.pending.writes())
    finally:
        session.retry_turn.give()


async def _retry_each(session: Session, writes: list[Write]) -> bool:
    has_progressed = False

    def conclude(batch: Sequence[Write], failures: Failures) -> None:
        nonlocal has_progressed
        if refusal := next((it for it in failures if isinstance(it, RejectedError)), None):
            log.warning("a pending write was refused, and will be tried again: %s", refusal)
        for write, failure in zip(batch, failures, strict=True):
            if failure is None:
                # In this order, so that no answer from before the write outlasts the bypass.
                _forget(session, write)
                session.pending.settle(write)
                has_progressed = True

    rows = [write for write in writes if isinstance(write, RowWrite)]
    # So that the keys of one dead node cannot always come first.
    random.SystemRandom().shuffle(rows)
    for start in range(0, len(rows), _BATCH):
        batch = rows[start : start + _BATCH]
        # Always hard: a late marker could hide a row that was created again.
        failures = await _announce(session, batch)
        conclude(batch, failures)
        if all(failures):
            break
    for write in writes:
        if not isinstance(write, RowWrite):
            conclude([write], await _make(session, write))
    return has_progressed
