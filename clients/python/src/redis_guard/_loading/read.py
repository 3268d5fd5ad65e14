"""One call of `get` or `get_many`."""

from collections.abc import Iterable
from typing import Any

from .._client.flights import Flight
from .._client.store import Store
from .._commands.keys import spell_id
from .._connection.runtime import Work
from .._rows.typed import codec_of_loader
from .._telemetry import active, observed
from .._transactions import covers
from ..values import Outcome
from .asker import Asker
from .batch import Batch


def kept_row(store: Store, original: object, load: object) -> Any:
    """The shortest way, for a local hit of a read with no options. None leaves it to `read_one`."""
    session, table = store.client.session(), store.table
    if session.local is None or store.max_staleness or active():
        return None
    entry = session.local.get(key := table.keys.key(spell_id(original)))
    if entry is None or entry.data is None or session.pending.covers(table, key) or covers(key):
        return None
    try:
        row = entry.row(store.codec or codec_of_loader(load, False))
    except Exception:
        return None
    store.counts[entry.status] += 1
    return row


def read_one(asker: Asker, original: object) -> Work[Outcome[Any]]:
    return observed("read", asker.store.table.keys.prefix, _read_one(asker, original), _status)


def read_many(asker: Asker, originals: Iterable[Any]) -> Work[dict[Any, Outcome[Any]]]:
    return observed("read", asker.store.table.keys.prefix, _read_many(asker, originals), _statuses)


def _status(outcome: Outcome[Any]) -> list[str]:
    return [outcome.status]


def _statuses(outcomes: dict[Any, Outcome[Any]]) -> list[str]:
    return [it.status for it in outcomes.values()]


async def _read_one(asker: Asker, original: object) -> Outcome[Any]:
    """A hit takes the short way: none of a batch's bookkeeping."""
    id = spell_id(original)
    if asker.local is not None and (kept := asker.kept(asker.store.table.keys.key(id))):
        asker.store.counts[kept.status] += 1
        return kept
    flight, is_leader = asker.join_flight(id)
    led = [flight] if is_leader else []
    try:
        heard = await asker.session.link.run(asker.ask(flight)) if is_leader else None
        if isinstance(heard, Outcome):
            flight.land(heard, asker.is_dated(heard))
            outcome = heard
        else:
            batch = Batch(asker, {id: original}, led)
            await batch.run([(flight, heard)] if heard else [], [] if heard else [flight])
            outcome = batch.outcomes[id]
    except BaseException:
        asker.abandon(led)
        raise
    asker.store.counts[outcome.status] += 1
    return outcome


async def _read_many(asker: Asker, originals: Iterable[Any]) -> dict[Any, Outcome[Any]]:
    if isinstance(originals, str | bytes):
        raise TypeError("ids must be a collection, not one string")
    names = {original: spell_id(original) for original in originals}
    led: list[Flight] = []
    batch = Batch(asker, {id: original for original, id in names.items()}, led)
    try:
        await batch.run(*await batch.begin(list(dict.fromkeys(names.values()))))
    except BaseException:
        asker.abandon(led)
        raise
    for outcome in batch.outcomes.values():
        asker.store.counts[outcome.status] += 1
    return {original: batch.outcomes[id] for original, id in names.items()}
