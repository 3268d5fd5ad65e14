"""Read-through caching with redis-py and the guard module."""

import logging
import time
from collections.abc import Callable

from redis import Redis

log = logging.getLogger(__name__)


class RefusedError(Exception):
    """The read was turned away. The row may well exist: answer 503, never 404."""

    def __init__(self, status: str, retry_after_ms: int) -> None:
        super().__init__(f"{status}: retry after {retry_after_ms} ms")
        self.status = status
        self.retry_after_ms = retry_after_ms


def read_through(
    redis: Redis,
    key: str,
    load: Callable[[], bytes | None],
    gate: tuple[str, str] | None = None,
) -> bytes | None:
    """Return the row, or None if there is none. `gate` is a filter's key and the row's id."""
    call: Callable[..., list[bytes]] = redis.execute_command
    options = ("FILTER", *gate) if gate else ()
    # With WAIT, waiters could take the whole pool and leave no connection for the fill.
    for _ in range(60):
        status, value, token, ms = call("GUARD.GET", key, *options)[:4]
        if status != b"BUSY":
            break
        time.sleep(0.05)

    if token is None:
        if value is not None or status in (b"NULL", b"ABSENT", b"INVALID"):
            return value
        raise RefusedError(status.decode(), int(ms))

    try:
        row = load()
    except Exception:
        call("GUARD.UNLOCK", key, token, "BACKOFF", "1s")
        if value is None:
            raise
        log.exception("refreshing %s failed; serving the cached value", key)
        return value

    if row is None:
        call("GUARD.SETNULL", key, "TOKEN", token)
    else:
        call("GUARD.SETJITTER", key, row, "TOKEN", token)
    return row
