"""The codec for a type, or for a loader's annotation. Classes never come from what Redis holds."""

import inspect
import sys
from collections import abc
from functools import lru_cache, partial
from types import FunctionType, NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from .._decorating import Call
from ..errors import ConfigError
from ..values import JSON, Codec, Row

_SCALARS = (str, int, float, bool, NoneType, Any, object, ...)
_LISTS = (list, tuple, abc.Sequence, abc.Collection, abc.Iterable)
_MAPS = (dict, abc.Mapping, abc.MutableMapping)
_UNIONS = (Union, UnionType)


def codec_of_type(kind: Any) -> Codec[Any]:
    """JSON, as Pydantic writes and reads that type."""
    try:
        from pydantic import ConfigDict, TypeAdapter
    except ImportError:
        raise ConfigError("a cache with a type needs Pydantic: redis-guard[typed]") from None
    try:
        # A model takes no settings from outside, but a union does.
        binary = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
        adapter: TypeAdapter[Any] = TypeAdapter(Union[kind, None], config=binary)  # noqa: UP007
        adapter.rebuild(raise_errors=True)
    except Exception as error:
        raise ConfigError(f"{kind!r} is neither a Codec nor a type that Pydantic knows") from error
    # What it cannot write becomes null, and the check then names the field.
    how: Any = {"round_trip": True, "warnings": False, "fallback": lambda _: None}
    return Codec(
        partial(adapter.dump_json, by_alias=False, **how),
        partial(adapter.validate_json, by_alias=False, by_name=True),
    )


def codec_of_loader(load: Any, is_batch: bool) -> Codec[Any]:
    """Plain JSON, unless it is declared to return more than that."""
    try:
        if type(load) is not FunctionType:
            while isinstance(load, partial | Call):
                load = load.func
        hints = getattr(load, "__annotations__", None)
        if not hints and not inspect.isroutine(load):
            load = load.__call__
            hints = getattr(load, "__annotations__", None)
        if not hints or "return" not in hints:
            return JSON
        hint, module = hints["return"], load.__module__
        try:
            return _codec_of_hint(hint, module, is_batch)
        except TypeError:
            # It has no hash.
            return _codec_of_hint.__wrapped__(hint, module, is_batch)
    except (NameError, AttributeError):
        return JSON


@lru_cache(1024)
def _codec_of_hint(hint: Any, module: str, is_batch: bool) -> Codec[Any]:
    try:
        holder = SimpleNamespace(__annotations__={"return": hint})
        names = vars(sys.modules[module])
        kind = _row_type(get_type_hints(holder, names, include_extras=True)["return"], is_batch)
        return JSON if _is_plain(kind, set()) else codec_of_type(kind)
    except Exception:
        # Such as a name that only a type checker imports. A row that is not plain is then refused.
        return JSON


def _row_type(hint: Any, is_batch: bool) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in _UNIONS:
        return Union[tuple(_row_type(it, is_batch) for it in arguments)]  # noqa: UP007
    if origin in (abc.Awaitable, abc.Coroutine, Row):
        return _row_type(arguments[-1], is_batch)
    if is_batch:
        return _row_type(arguments[1], False) if len(arguments) == 2 else Any
    return Any if hint is Row else hint


def _is_plain(hint: Any, seen: set[int]) -> bool:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in _SCALARS or id(hint) in seen:
        return True
    if origin is Literal:
        return all(type(it) in _SCALARS for it in arguments)
    if is_typeddict(hint):
        seen.add(id(hint))
        arguments = tuple(get_type_hints(hint).values())
    elif origin in _MAPS:
        if arguments and arguments[0] not in (str, Any):
            return False
    elif origin not in _LISTS + _UNIONS:
        return False
    return all(_is_plain(it, seen) for it in arguments)
