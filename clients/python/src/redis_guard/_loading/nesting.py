"""What the loaders around the running code hold, so that a read inside one does not wait for
itself. It reaches the tasks that a loader starts, for as long as that loader runs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context

OUTAGE_PERMIT = object()

_frames: ContextVar[tuple[set[object], ...]] = ContextVar("redis_guard_loaders", default=())

frames = _frames.get


def holds(thing: object) -> bool:
    """`thing` is a key or OUTAGE_PERMIT."""
    return any(thing in frame for frame in frames())


@contextmanager
def holding(things: Iterable[object]) -> Iterator[None]:
    frame, outer = set(things), frames()
    _frames.set((*outer, frame))
    try:
        yield
    finally:
        frame.clear()
        _frames.set(outer)


def detached_context() -> Context:
    """The caller's context variables, for work that holds nothing of the caller's."""
    context = copy_context()
    context.run(_frames.set, ())
    return context
