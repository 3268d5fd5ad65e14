"""Follows the transactions of SQLAlchemy's connections and sessions, blocking or asyncio."""

import math
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from time import monotonic
from typing import Any

from sqlalchemy import event
from sqlalchemy.engine import Engine
from sqlalchemy.orm import InstanceState, Session
from sqlalchemy.util import concurrency

from .state import Transaction, may_write


class _Transaction(Transaction):
    """A connection's, or a session's. A session commits through its connections."""

    def __init__(self, owner: Any) -> None:
        super().__init__()
        self._owner = weakref.ref(owner)
        self.connections: list[Transaction] = []
        """A session's."""

    def join(self) -> None:
        super().join()
        for transaction in self.connections:
            transaction.join()

    def is_older_than(self, seconds: float) -> bool:
        # With expire_on_commit off, its objects outlive their transaction.
        if isinstance(session := self._owner(), Session) and len(session.identity_map) > 0:
            return monotonic() - _loaded_at.get(session, math.inf) >= seconds
        return super().is_older_than(seconds)

    @property
    def is_open(self) -> bool:
        return not self.has_ended and self._owner() is not None

    @property
    def has_written(self) -> bool:
        # A query gives a session's own objects, with the changes that it has not flushed.
        if isinstance(session := self._owner(), Session):
            return bool(session.new or session.dirty or session.deleted)
        return self.has_sent_a_write


_open: weakref.WeakKeyDictionary[object, _Transaction] = weakref.WeakKeyDictionary()
_loaded_at: weakref.WeakKeyDictionary[Session, float] = weakref.WeakKeyDictionary()
_committing: ContextVar[Transaction | None] = ContextVar("redis_guard_committing", default=None)


def _join(owner: object, *_: object) -> _Transaction:
    """At each use, since a web framework may begin it in one context and go on in another."""
    transaction = _open.get(owner) or _open.setdefault(owner, _Transaction(owner))
    transaction.join()
    return transaction


def _drop(owner: object, *_: object) -> None:
    if transaction := _open.pop(owner, None):
        transaction.end(may_be_committed=False)


def _on_statement(connection: Any, _cursor: object, sql: str, *_: object) -> None:
    if connection.in_transaction():
        transaction = _join(connection)
        # At any level of isolation, since a session gives the objects that it has already loaded.
        transaction.note_snapshot()
        if not transaction.has_sent_a_write and may_write(sql):
            is_committed_at_once = getattr(connection, "_is_autocommit_isolation", bool)()
            transaction.has_sent_a_write = not is_committed_at_once


def _on_commit(connection: Any, *_: object) -> None:
    """This comes before the commit, and a connection has no event after it."""
    _committing.set(_open.pop(connection, None))
    dialect = connection.dialect
    if not getattr(dialect, "_guard_is_watching", False):
        for name in ("do_commit", "do_commit_twophase"):
            setattr(dialect, name, partial(_commit, getattr(dialect, name), dialect.is_async))
        dialect._guard_is_watching = True


def _commit(commit: Callable[..., None], is_async: bool, *args: Any, **kwargs: Any) -> None:
    transaction = _committing.get()
    _committing.set(None)
    try:
        commit(*args, **kwargs)
    finally:
        # One that fails may have been made all the same.
        if transaction:
            transaction.end(True, concurrency.await_only if is_async else None)


def _on_session_connection(session: Session, _transaction: object, connection: Any) -> None:
    ours, of_session = _join(connection), _join(session)
    of_session.connections.append(ours)
    if session not in _loaded_at or len(session.identity_map) == 0:
        _loaded_at[session] = monotonic()
    known = set(ours.repeats)
    for repeat in of_session.repeats:
        if repeat not in known:
            ours.add(repeat)


def _on_session_query(state: Any) -> None:
    _join(state.session)


def _on_session_end(session: Session, transaction: Any) -> None:
    if transaction.parent is None:
        _drop(session)
        if session.expire_on_commit:
            _loaded_at.pop(session, None)


def _join_before(kind: type, name: str, session_of: Callable[[Any], object]) -> None:
    """For a use of a session that has no event."""
    method = getattr(kind, name)

    @wraps(method)
    def joining(self: Any, *args: Any, **kwargs: Any) -> Any:
        if session := session_of(self):
            _join(session)
        return method(self, *args, **kwargs)

    setattr(kind, name, joining)


def watch() -> None:
    listeners: list[tuple[type, str, Callable[..., object]]] = [
        (Engine, "begin", _join),
        (Engine, "before_cursor_execute", _on_statement),
        (Engine, "commit", _on_commit),
        (Engine, "commit_twophase", _on_commit),
        (Engine, "rollback", _drop),
        (Engine, "rollback_twophase", _drop),
        (Session, "after_transaction_create", _join),
        (Session, "before_attach", _join),
        (Session, "do_orm_execute", _on_session_query),
        (Session, "after_begin", _on_session_connection),
        (Session, "after_transaction_end", _on_session_end),
    ]
    for target, name, listener in listeners:
        event.listen(target, name, listener)
    _join_before(Session, "_identity_lookup", lambda it: it)
    _join_before(InstanceState, "_modified_event", lambda it: it.session)
