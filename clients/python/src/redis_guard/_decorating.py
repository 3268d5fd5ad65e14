"""Finds the id in a call of a cached function."""

import inspect
from collections.abc import Callable
from typing import Any

from ._checks import require


def id_finder(
    function: Callable[..., Any], id: Callable[..., Any] | None, has_filter: bool
) -> Callable[..., Any]:
    """The id is the one argument, or the tuple of them all, however they were passed."""
    if id is not None:
        return id
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    name = getattr(function, "__qualname__", repr(function))
    is_method = parameters and parameters[0].name in ("self", "cls")
    is_open = any(it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD) for it in parameters)
    # A filter holds rows' ids, so it would turn every tuple of arguments away.
    is_unclear = is_method or is_open or (has_filter and len(parameters) != 1)
    require(not is_unclear, f"say what the id of {name} is: cached(id=lambda ...: ...)")

    def find(*args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != len(parameters):
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        return args[0] if len(args) == 1 else args

    return find
