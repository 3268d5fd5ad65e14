"""Waits for a marked filter to catch up with the start of a read, before its ABSENT is believed."""

from time import monotonic

from .._client.flights import Flight
from .._client.session import Session
from .._commands.ask import gate
from .._commands.keys import KeySpace


async def confirm(session: Session, keys: KeySpace, doubted: list[Flight]) -> set[Flight] | None:
    """The reads whose ABSENT is confirmed. None if no permit was free."""
    link, settings = session.link, session.settings
    if not await session.confirming_permits.take(0):
        return None
    confirmed = set()
    try:
        deadline = monotonic() + settings.confirm_wait
        while doubted and (left := deadline - monotonic()) > 0:
            await link.runtime.sleep(min(settings.confirm_interval, left))
            now = monotonic()
            checks = [gate(keys.filter_for(it.id) or "", it.id) for it in doubted]
            asked, doubted = doubted, []
            for flight, reply in zip(asked, await link.run_all(checks), strict=True):
                if isinstance(reply, tuple) and reply[0] == b"ABSENT":
                    if reply[1] < int((now - flight.begun) * 1000):
                        confirmed.add(flight)
                    else:
                        doubted.append(flight)
    finally:
        session.confirming_permits.give()
    return confirmed
