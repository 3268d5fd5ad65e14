"""Follows the transactions of Django's connections.

`on_commit` would not do: it tells of no rollback, and refuses a transaction that is managed by hand.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.conf import settings
from django.db import connections
from django.db.backends.signals import connection_created

from .state import Transaction, carry_out, may_write

# As MySQL's backend spells it, and as psycopg numbers it.
_READ_COMMITTED = ("read committed", 2)


def _is_in_transaction(connection: Any) -> bool:
    if connection.in_atomic_block:
        # A TestCase's own never commits, and the code under test must behave as outside one.
        return not all(getattr(it, "_from_testcase", False) for it in connection.atomic_blocks)
    return connection.connection is not None and not connection.autocommit


class _Transaction(Transaction):
    def __init__(self, connection: Any) -> None:
        super().__init__()
        self._connection = connection
        self.undos = []
        self.savepoints: dict[str, int] = {}
        """How many undos there were at each."""

    @property
    def is_open(self) -> bool:
        return not self.has_ended and _is_in_transaction(self._connection)

    def undo(self, since: int = 0) -> None:
        if self.undos:
            undos, self.undos = self.undos[since:], self.undos[:since]
            carry_out(undos, set())


class _Watcher:
    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._transaction: _Transaction | None = None
        # In front, since `execute_wrapper` removes the last.
        connection.execute_wrappers.insert(0, self._execute)
        for name in ("commit", "rollback", "savepoint", "savepoint_rollback"):
            setattr(connection, name, partial(getattr(self, f"_{name}"), getattr(connection, name)))

    def current(self) -> _Transaction | None:
        if not _is_in_transaction(self._connection):
            self.end(may_be_committed=True)
        elif self._transaction is None:
            self._transaction = _Transaction(self._connection)
        return self._transaction

    def end(self, may_be_committed: bool, may_be_undone: bool = False) -> None:
        transaction, self._transaction = self._transaction, None
        if transaction:
            transaction.end(may_be_committed)
            if may_be_undone:
                transaction.undo()

    def _execute(self, execute: Callable[..., Any], sql: object, *rest: object) -> Any:
        if transaction := self.current():
            transaction.has_sent_a_write = transaction.has_sent_a_write or may_write(sql)
            # Django's default is READ COMMITTED, on MySQL too.
            options = self._connection.settings_dict["OPTIONS"]
            if options.get("isolation_level", _READ_COMMITTED[0]) not in _READ_COMMITTED:
                transaction.note_snapshot()
        return execute(sql, *rest)

    def _commit(self, commit: Callable[[], None]) -> None:
        try:
            commit()
        except BaseException:
            # Inside `atomic` it was only refused.
            if not self._connection.in_atomic_block:
                self.end(may_be_committed=True, may_be_undone=True)
            raise
        self.end(may_be_committed=True)

    def _rollback(self, rollback: Callable[[], None]) -> None:
        try:
            rollback()
        finally:
            if not self._connection.in_atomic_block:
                self.end(may_be_committed=False, may_be_undone=True)

    def _savepoint(self, savepoint: Callable[[], str]) -> str:
        id = savepoint()
        if (transaction := self._transaction) and transaction.undos:
            transaction.savepoints[id] = len(transaction.undos)
        return id

    def _savepoint_rollback(self, rollback: Callable[[str], None], sid: str) -> None:
        if transaction := self._transaction:
            transaction.undo(transaction.savepoints.get(sid, 0))
        rollback(sid)


def _watcher_of(connection: Any, is_new: bool = False) -> _Watcher:
    watcher: _Watcher | None = getattr(connection, "_guard_watcher", None)
    if watcher is None:
        watcher = connection._guard_watcher = _Watcher(connection)
        # What it has done so far is not known.
        if not is_new and (transaction := watcher.current()):
            transaction.has_sent_a_write = True
    return watcher


def _on_connection(connection: Any, **_: object) -> None:
    _watcher_of(connection, is_new=True).end(may_be_committed=False, may_be_undone=True)


connection_created.connect(_on_connection)


def join_open_ones() -> None:
    for connection in connections.all(initialized_only=True) if settings.configured else ():
        if transaction := _watcher_of(connection).current():
            transaction.join()
