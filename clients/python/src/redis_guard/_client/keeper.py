"""Builds a filter from its source whenever the server says so. Every instance runs a keeper."""

from .._checks import seconds
from .._commands.filters import Build
from .._commands.keys import KeySpace
from .._connection.link import Link, log
from ..errors import UnavailableError
from ..values import FilterSource, Rebuild

_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 60.0


async def keep_built(link: Link, keys: KeySpace, source: FilterSource) -> None:
    pause, backoff = 0.0, _FIRST_PAUSE
    while not await link.closing.wait(pause):
        build, end = Build(link, keys, source), None
        try:
            end = await build.run(only_if_due=True)
        except UnavailableError as error:
            log.debug("%s", error)
            pause = _FIRST_PAUSE
            continue
        except Exception:
            log.warning("cannot build the filter %r", keys.filter, exc_info=True)
        if end is Rebuild.BUSY:
            pause = build.ask_again_in
        elif end is Rebuild.COMMITTED:
            log.info("built the filter %r", keys.filter)
            pause, backoff = min(_FIRST_PAUSE, seconds("every", source.every)), _FIRST_PAUSE
        else:
            if end is Rebuild.EMPTY:
                log.warning("the source of the filter %r has no ids", keys.filter)
            pause, backoff = backoff, min(backoff * 2, _LONGEST_PAUSE)
