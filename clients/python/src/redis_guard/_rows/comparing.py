"""Finds where a decoded row differs from the one that was encoded. `==` overlooks too much."""

import dataclasses
from collections.abc import Iterable
from datetime import datetime, time
from decimal import Decimal
from functools import cached_property
from typing import Any
from uuid import UUID

Path = tuple[object, ...]
Parts = Iterable[tuple[Path, Any, Any]]

_MISSING = object()
_SIMPLE = {str, int, bool, bytes}


def difference(given: object, back: object) -> Path | None:
    """The names and indexes that lead to the first change, or None if there is none."""
    # It keeps what it has seen, so that no id is used again.
    seen: dict[tuple[int, int], object] = {}
    left: list[tuple[Path, Any, Any]] = [((), given, back)]
    while left:
        path, a, b = left.pop()
        if a is b or (type(a) is type(b) and type(a) in _SIMPLE and a == b):
            continue
        if (pair := (id(a), id(b))) not in seen:
            seen[pair] = (a, b)
            parts = _compare(a, b)
            if parts is False:
                return path
            if parts is not True:
                left += reversed([(path + step, *values) for step, *values in parts])  # type: ignore[misc]
    return None


def _compare(a: Any, b: Any) -> bool | Parts:
    """A verdict, or the parts that decide it."""
    kind = type(b)
    if kind is dict and isinstance(a, dict):
        return _entries(dict(dict.items(a)), b)
    if (kind is list and isinstance(a, list)) or (kind in (list, tuple) and type(a) is tuple):
        return len(a) == len(b) and (((n,), it, b[n]) for n, it in enumerate(a))
    if type(a) is not kind or kind is UUID:
        is_bytes = kind is bytes and isinstance(a, bytearray | memoryview)
        is_uuid = kind is UUID and isinstance(a, UUID)
        return (is_bytes or is_uuid or (kind is float and type(a) is int)) and bool(a == b)
    if kind in (float, complex, Decimal):
        # It tells 1.10 from 1.1 and -0.0 from 0.0, and NaN equals NaN.
        return repr(a) == repr(b)
    if kind in (datetime, time):
        # A zone with summer time is more than its offset today.
        return a.isoformat() == b.isoformat() and (a.tzinfo == b.tzinfo or _has_one_offset(a))
    if kind in (set, frozenset):
        members = {it: it for it in b}
        return len(a) == len(b) and (((), it, members.get(it, _MISSING)) for it in a)
    if kind in _SIMPLE:
        return False
    if hasattr(kind, "__pydantic_private__") or dataclasses.is_dataclass(kind):
        return _entries(_fields(a), _fields(b))
    try:
        return _states(a, b)
    except Exception:
        return (a == b) is True


def _has_one_offset(moment: datetime | time) -> bool:
    if isinstance(moment, time):
        return moment.utcoffset() is not None
    return len({moment.replace(month=it, day=1).utcoffset() for it in range(1, 13)}) == 1


def _entries(a: dict[Any, Any], b: dict[Any, Any]) -> Parts:
    keys = {key: key for key in b}
    for key, value in a.items():
        yield (key,), key, keys.pop(key, _MISSING)
        yield (key,), value, b.get(key, _MISSING)
    yield from (((key,), _MISSING, None) for key in keys)


def _fields(row: Any) -> dict[str, Any]:
    """Of a dataclass or a Pydantic model."""
    kind = type(row)
    if not dataclasses.is_dataclass(kind):
        declared = {name: vars(row).get(name, _MISSING) for name in kind.model_fields}
        return declared | (row.__pydantic_extra__ or {}) | (row.__pydantic_private__ or {})
    names = [it.name for it in dataclasses.fields(kind)] + list(getattr(row, "__dict__", ()))
    return {
        name: getattr(row, name, _MISSING)
        for name in names
        if not isinstance(getattr(kind, name, None), cached_property)
    }


def _states(a: Any, b: Any) -> Parts:
    """Any other object is what it says a copy of it needs."""

    def state(value: Any) -> list[Any]:
        _make, arguments, attributes, items, entries = (*value.__reduce_ex__(4), *[None] * 3)[:5]
        return [arguments, attributes, list(items or ()), dict(entries or ())]

    return [((), x, y) for x, y in zip(state(a), state(b), strict=True)]
