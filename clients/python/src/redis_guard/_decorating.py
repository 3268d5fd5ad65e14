"""A cached function: the id in each call, and its `invalidate` and `refresh`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, overload

from ._checks import require
from ._commands.keys import spell_part

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R_co = TypeVar("R_co", covariant=True)
Done_co = TypeVar("Done_co", covariant=True)


class Cached(Protocol[P, R_co, Done_co]):
    """What `cached` makes of a function. All three take the function's own arguments."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    def invalidate(self, *args: P.args, **kwargs: P.kwargs) -> Done_co: ...

    def refresh(self, *args: P.args, **kwargs: P.kwargs) -> R_co:
        """Invalidates, and reads again."""

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(
        self: "Cached[Concatenate[Any, Rest], R_co, Done_co]", instance: object, owner: type, /
    ) -> "Cached[Rest, R_co, Done_co]": ...


@dataclass(slots=True)
class Call:
    """One call of the function, as a loader."""

    func: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self, _id: object) -> Any:
        return self.func(*self.args, **self.kwargs)


class _Method:
    """A function's attributes are not bound with it, so a method needs this."""

    def __init__(self, read: Any) -> None:
        self._read = read
        self.__doc__ = read.__doc__

    def __getattr__(self, name: str) -> Any:
        # With these, `inspect` takes it for the function, or the coroutine function, that it is.
        return getattr(self._read, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._read(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self._read
        bound: Any = partial(self._read, instance)
        for name in ("__name__", "__qualname__", "__doc__", "__module__"):
            setattr(bound, name, getattr(self._read, name))
        bound.invalidate = partial(self._read.invalidate, instance)
        bound.refresh = partial(self._read.refresh, instance)
        return bound


def decorated(function: Callable[..., Any], read: Any, invalidate: Any, refresh: Any) -> Any:
    update_wrapper(read, function)
    read.invalidate, read.refresh = invalidate, refresh
    return _Method(read) if _is_method(function) else read


def _is_method(function: Callable[..., Any]) -> bool:
    return next(iter(inspect.signature(function).parameters), None) in ("self", "cls")


def id_finder(
    function: Callable[..., Any], id: Callable[..., Any] | None, has_filter: bool
) -> Callable[..., Any]:
    """The id is the one argument, or the tuple of them all, however they were passed."""
    if id is not None:
        return id
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    name = getattr(function, "__qualname__", repr(function))
    is_open = any(it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD) for it in parameters)
    # A filter holds rows' ids, so it would turn every tuple of arguments away.
    is_unclear = _is_method(function) or is_open or (has_filter and len(parameters) != 1)
    require(not is_unclear, f"say what the id of {name} is: cached(id=lambda ...: ...)")

    def find(*args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != len(parameters):
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        if len(args) != 1:
            return args
        # As an id, a tuple of one is its item, so ("a:b",) would pass for ("a", "b").
        (only,) = args
        is_one_item = isinstance(only, tuple) and len(only) == 1
        return spell_part(only[0]) if is_one_item and not has_filter else only

    return find
