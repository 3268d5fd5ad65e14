"""One cache as the server sees it: its names, its times, and the commands that write to it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from .._checks import argument, option, require, seconds, spell
from .._connection.link import Link, Operation
from .._connection.runtime import Command
from .._transactions import Transaction
from ..errors import RejectedError, ServerError, UnavailableError
from ..values import Duration
from .keys import KeySpace
from .leases import Lease

LONGEST_MARKER = 300
_DEFAULT_LOAD_TIMEOUT = 30.0
_MOST_TAGS = 256
_LONGEST_TAG = 1024


def encode_tag(tag: str | bytes) -> bytes:
    require(isinstance(tag, str | bytes), f"a tag must be str or bytes, not {type(tag).__name__}")
    data = tag.encode() if isinstance(tag, str) else tag
    require(len(data) <= _LONGEST_TAG, f"a tag of {len(data)} bytes; the limit is {_LONGEST_TAG}")
    return data


def tags_option(tags: Iterable[str | bytes]) -> Command:
    require(not isinstance(tags, str | bytes), "tags must be a collection, not one string")
    distinct = dict.fromkeys(map(encode_tag, tags))
    require(len(distinct) <= _MOST_TAGS, f"{len(distinct)} tags; the limit is {_MOST_TAGS}")
    return ("TAGS", len(distinct), *distinct) if distinct else ()


@dataclass(frozen=True, slots=True)
class Fill:
    """A row as it is stored."""

    data: bytes | None
    tags: Command = ()
    ttl: float | None = None
    is_stored: bool = True


class Table:
    """A time that is None comes from the server's policy."""

    def __init__(
        self,
        keys: KeySpace,
        *,
        ttl: Duration | None = None,
        jitter: Duration | None = None,
        stale: Duration | None = None,
        early: Duration | None = None,
        null_ttl: Duration | None = None,
        lease: Duration | None = None,
        load_timeout: Duration | None = None,
        settle: Duration | None = None,
    ) -> None:
        require(jitter is None or ttl is not None, "jitter needs a ttl")
        self.keys = keys
        self.is_followed: bool | None = None
        """Whether replies name a barrier. Until one with no value has come, that is not known."""
        self._followed_prefix = ""
        self.is_store = False
        """Whether it may hold what no loader can bring back, so that only its user clears it."""
        self._ttl = argument("ttl", ttl)
        self._null_ttl = argument("null_ttl", null_ttl, most=LONGEST_MARKER)
        self._after_ttl = (
            *argument("jitter", jitter, zero=True),
            *(("STALE", "FOREVER") if stale == math.inf else option("stale", stale, zero=True)),
            *option("early", early, zero=True),
        )
        self.lease_option = option("lease", lease, most=3600)
        limit = argument("load_timeout", load_timeout)
        self.limit_option = ("LIMIT", *limit) if limit else ()
        self.load_timeout = seconds("load_timeout", load_timeout or _DEFAULT_LOAD_TIMEOUT)
        self._settle = None if settle is None else seconds("settle", settle, zero=True)

    @property
    def settle(self) -> float:
        if self._settle is not None:
            return self._settle
        return 0 if self.is_store else Transaction.usual_settle

    @property
    def settle_option(self) -> Command:
        return option("settle", self.settle or None)

    @property
    def oldest_snapshot(self) -> float:
        """The age from which a snapshot's rows are not stored. A follower's writes do not settle."""
        return 0 if self.is_followed else self.settle

    def barrier_for(self, key: str, named: bytes | None, marked_filter: str) -> str:
        """The key to await after a reply with no value, or "". An empty name ends the following."""
        # It is remembered: a node that has restarted empty, or is new to a cluster, does not know.
        if named is not None:
            self._followed_prefix, self.is_followed = named.decode(), bool(named)
        prefix = self._followed_prefix
        barrier = (prefix if key.startswith(prefix) else "") or marked_filter
        if barrier or self.is_followed is None:
            self.is_followed = bool(barrier)
        return barrier

    def fill(self, lease: Lease, row: Fill) -> Operation[bool]:
        """Stores a value or a null marker. False if the token no longer holds."""
        if not row.is_stored:
            return (yield from lease.release())
        command: Command
        if row.data is None:
            ttl = (spell(min(row.ttl, LONGEST_MARKER)),) if row.ttl else self._null_ttl
            command = ("GUARD.SETNULL", lease.key, *ttl)
        else:
            ttl = (spell(row.ttl),) if row.ttl else self._ttl
            command = ("GUARD.SETJITTER", lease.key, row.data, *ttl, *self._after_ttl)
        reply = yield (*command, "TOKEN", lease.token, *row.tags)
        lease.is_owed = False
        return reply is not None

    def announce(
        self, link: Link, id: str, soft: Command = (), is_deleted: bool = False
    ) -> list[Operation[object]]:
        """Tells the row's key, the filter and the neighbouring versions of a change."""
        keys = self.keys
        own = self._mark_deleted(keys.key(id)) if is_deleted else self._invalidate(link, id, soft)
        return [own, *(self._tell_neighbour(keys.key(id, it), soft) for it in keys.neighbours)]

    def _tell_neighbour(self, key: str, soft: Command) -> Operation[object]:
        try:
            return (yield (*self.invalidation(key, soft), "CACHED"))
        except RejectedError as error:
            if not self.keys.excuses(error):
                raise
            return None

    def invalidation(self, key: str, soft: Command = ()) -> Command:
        return ("GUARD.INVALIDATE", key, *soft, *self.settle_option)

    def _invalidate(self, link: Link, id: str, soft: Command) -> Operation[object]:
        key, filter = self.keys.key(id), self.keys.filter_for(id)
        invalidate = self.invalidation(key, soft)
        if filter is None:
            return (yield invalidate)
        if link.topology.can_share_command(key, filter):
            try:
                return (yield (*invalidate, "FILTER", filter, id))
            except UnavailableError as error:
                if error.code != "TRYAGAIN":
                    raise
        try:
            yield ("GUARD.BFADD", filter, id)
        except ServerError:
            # The old value must go even if the filter's node is down.
            yield invalidate
            raise
        return (yield invalidate)

    def _mark_deleted(self, key: str) -> Operation[object]:
        try:
            return (yield ("GUARD.SETNULL", key, "DELETED"))
        except RejectedError as error:
            if error.code != "OOM":
                raise
        # A full server has no room for a marker, but the old value must still go.
        return (yield ("GUARD.INVALIDATE", key))
