"""The caller's database transactions, in Django and SQLAlchemy.

A write to the cache inside one is made again after its commit, since another reader may store the
old row until then. A row that is loaded inside one that has written is neither stored nor shared.
"""

import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec

from .state import Repeat, Transaction, covers, seen

__all__ = ["Repeat", "Transaction", "covers", "current", "repeat_after_commit", "seen", "watch"]


@cache
def watch() -> None:
    """SQLAlchemy cannot be asked for its transactions later, so it is watched from the start."""
    if find_spec("sqlalchemy") and getattr(import_module("sqlalchemy"), "__version__", "") >= "2":
        from . import alchemy

        alchemy.watch()


def current() -> list[Transaction]:
    if "django.db" in sys.modules and sys.modules["django"].VERSION >= (4, 1):
        from . import django

        django.join_open_ones()
    return [it for it in seen() if it.is_open]


def repeat_after_commit(repeat: Repeat) -> bool:
    """False if no transaction is open."""
    transactions = current()
    for transaction in transactions:
        transaction.add(repeat)
    return bool(transactions)
