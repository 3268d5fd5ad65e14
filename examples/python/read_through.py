"""Read-through caching with redis-py and the guard module, 0.2.0 or later."""

import json
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from redis import Redis, RedisCluster, RedisError

log = logging.getLogger(__name__)

LONGEST_WAIT_SECONDS = 30


class RefusedError(Exception):
    """The read was turned away. The row may well exist: answer 503, never 404."""

    def __init__(self, status: str, retry_after_ms: int) -> None:
        super().__init__(f"{status}: retry after {retry_after_ms} ms")
        self.status = status
        self.retry_after_ms = retry_after_ms


def read_through(
    redis: Redis | RedisCluster,
    key: str,
    load: Callable[[], object],
    gate: tuple[str, str] | None = None,
) -> bytes | None:
    """Return the row, or None if there is none. `gate` is a filter's key and the row's id.

    A row is always returned as bytes. One that is loaded as neither bytes nor text becomes JSON.
    """
    client: Any = redis
    is_cluster = isinstance(redis, RedisCluster)

    def call(command: str, key: str, *arguments: object) -> Any:
        options: dict[str, Any] = {"NEVER_DECODE": True}
        if is_cluster:
            # It would otherwise send COMMAND GETKEYS before each command.
            options["target_nodes"] = client.get_node_from_key(key)
        return client.execute_command(command, key, *arguments, **options)

    def get() -> Any:
        if gate is None:
            return call("GUARD.GET", key)
        if not is_cluster or client.keyslot(key) == client.keyslot(gate[0]):
            return call("GUARD.GET", key, "FILTER", *gate)
        # The filter is in another slot, so a miss carries its answer.
        cached = call("GUARD.GET", key, "GATE", "UNCHECKED")
        if cached[0] != b"UNCHECKED":
            return cached
        answer = b"OPEN"
        with suppress(RedisError):
            answer = call("GUARD.BFCHECK", *gate, "GATE")
        return call("GUARD.GET", key, "GATE", answer)

    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    # With WAIT, waiters could take the whole pool and leave no connection for the fill.
    while True:
        status, _, token, ms, *_ = reply = get()
        if status != b"BUSY" or time.monotonic() > deadline:
            break
        time.sleep(0.05)

    value: bytes | None = reply[1]
    if token is None:
        if value is not None or status in (b"NULL", b"ABSENT", b"INVALID"):
            return value
        raise RefusedError(status.decode(), int(ms))

    # With a value, `ms` is about that value, and the lease's length comes sixth.
    lease_ms = ms if value is None else reply[5]
    loaded = threading.Event()

    def renew() -> None:
        while not loaded.wait(lease_ms / 3000):
            with suppress(RedisError):
                # The server ends the lease of a load that outlasts the policy's load_timeout.
                if not call("GUARD.RENEW", key, token, f"{lease_ms}ms"):
                    return

    threading.Thread(target=renew, daemon=True).start()
    try:
        row = as_bytes(load())
    except Exception:
        with suppress(RedisError):
            call("GUARD.UNLOCK", key, token, "BACKOFF", "1s")
        if value is None:
            raise
        log.exception("refreshing %s failed; serving the cached value", key)
        return value
    finally:
        loaded.set()

    try:
        if row is None:
            call("GUARD.SETNULL", key, "TOKEN", token)
        else:
            call("GUARD.SETJITTER", key, row, "TOKEN", token)
    except RedisError as error:
        log.warning("%s was not cached: %s", key, error)
        with suppress(RedisError):
            call("GUARD.UNLOCK", key, token)
    return row


def as_bytes(row: object) -> bytes | None:
    if isinstance(row, bytes | bytearray | memoryview):
        return bytes(row)
    return None if row is None else (row if isinstance(row, str) else json.dumps(row)).encode()
