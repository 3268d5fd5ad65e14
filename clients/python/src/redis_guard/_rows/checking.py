"""Encodes a row, and refuses it unless it decodes to the same."""

import json
import marshal
from contextlib import suppress
from typing import Any

from .._checks import require
from ..errors import LossyValueError
from ..values import JSON, Codec
from .comparing import Path, difference

_ADVICE = "convert it in the loader, or give the cache another Codec"
_OR_TYPE = ", or annotate the loader or give the cache a type (both need redis-guard[typed])"


def round_trip(codec: Codec[Any], row: object, compares: bool = True) -> tuple[bytes, Any]:
    """The bytes to store, and the row that a hit will give."""
    try:
        data = codec.encode(row)
    except Exception as error:
        raise _refusal(
            codec, _not_json(row) if codec is JSON else (), "cannot be encoded", error
        ) from None
    require(isinstance(data, str | bytes), "a codec must encode to bytes or str")
    try:
        data = data.encode() if isinstance(data, str) else data
        back = codec.decode(data)
    except Exception as error:
        raise _refusal(codec, _invalid_field(error), "cannot be decoded again", error) from None
    if compares and codec is JSON and _is_same_plain_data(row, back):
        return data, back
    if compares and (path := difference(row, back)) is not None:
        raise _refusal(codec, path, "would not come back as it went in")
    return data, back


def _is_same_plain_data(row: Any, back: Any) -> bool:
    """The usual case, at C's speed. marshal refuses subclasses, and in version 2 ignores identity."""
    try:
        return marshal.dumps(row, 2) == marshal.dumps(back, 2)
    except ValueError:
        return False


def _refusal(
    codec: Codec[Any], path: Path, problem: str, cause: Exception | None = None
) -> LossyValueError:
    """Of its cause it has only the class, since a codec's message may quote the value."""
    name = "row" + "".join(map(_spell, path))
    why = f" ({type(cause).__name__})" if cause else ""
    advice = _ADVICE + (_OR_TYPE if codec is JSON else "")
    return LossyValueError(f"{name} {problem}{why}: {advice}", name)


def _spell(step: object) -> str:
    if isinstance(step, str):
        return f".{step}"
    return f"[{step}]" if type(step) is int else f"[{type(step).__name__}]"


def _not_json(row: object) -> Path:
    """Leaves out what JSON cannot hold, and looks for the gap."""
    with suppress(ValueError, RecursionError):
        text = json.dumps(row, skipkeys=True, default=lambda _: None)
        return difference(row, json.loads(text, parse_constant=lambda _: None)) or ()
    return ()


def _invalid_field(error: Any) -> Path:
    """Pydantic's errors say where."""
    with suppress(Exception):
        return tuple(error.errors()[0]["loc"])
    return ()
