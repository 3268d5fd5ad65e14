"""All that differs between threads and asyncio.

The client's logic is written once, as coroutines that await only a Runtime. Under asyncio those
suspend. Under threads they block and never suspend, so one `send` runs a whole call.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextvars import Context
from typing import Any, Protocol, TypeAlias, TypeVar

T = TypeVar("T")

Command: TypeAlias = tuple[str | bytes | int, ...]
Work: TypeAlias = Coroutine[Any, Any, T]
OnLateReplies: TypeAlias = Callable[[Sequence[Command], list[Any]], None]


class Signal(Protocol):
    def set(self) -> None: ...

    def clear(self) -> None: ...

    async def wait(self, timeout: float | None) -> bool: ...


class Permits(Protocol):
    """A semaphore."""

    async def take(self, timeout: float | None) -> bool: ...

    def give(self) -> None: ...


class Connection(Protocol):
    """One connection of redis-py's."""

    used_at: float

    async def exchange(
        self, commands: Sequence[Command], wait: float, on_late_replies: OnLateReplies | None = None
    ) -> list[Any]:
        """A reply or a ResponseError for each command. It connects first, and closes if it raises.

        `wait` is how long the server may block. Replies are late if their caller was cancelled.
        """

    async def send(self, command: Command) -> None:
        """On one that is open, for `receive`."""

    async def receive(self, timeout: float) -> Any:
        """The next reply or push, or None if none comes in time."""

    async def close(self) -> None: ...


class Runtime(Protocol):
    def scope(self) -> object:
        """The process or the event loop. Connections and tasks are good in only one."""

    def is_running(self, scope: object) -> bool: ...

    def leave(self, scope: object) -> None:
        """Drops what is left in a scope of this process that is no longer running."""

    def caller(self) -> object:
        """The thread or the task."""

    def has_gone(self, caller: Any, is_thread_local: bool) -> bool:
        """Whether it can no longer release a lock, nor have handed that to another."""

    def connection(
        self, connection_class: Any, settings: dict[str, Any], timeout: float
    ) -> Connection: ...

    def signal(self) -> Signal: ...

    def permits(self, count: int) -> Permits: ...

    def spawn(self, work: Work[object], context: Context | None = None) -> None: ...

    async def begin(self, work: Work[object]) -> None:
        """Spawns work that the caller will wait for. A thread saves time by doing it itself."""

    async def drain(self, timeout: float) -> None:
        """Waits for what `finish` is still running for callers who are gone."""

    async def stop(self) -> None:
        """Ends what was spawned, where that can be done."""

    async def sleep(self, seconds: float, /) -> None: ...

    async def finish(self, work: Work[T]) -> T:
        """Runs `work` to its end, even if the caller is cancelled."""

    def carry_out(
        self, work: Work[None], scope: object, suspend: Callable[[Awaitable[Any]], object] | None
    ) -> None:
        """Runs `work` for code that is no coroutine, and waits if it can. `scope` is the latest."""

    async def resolve(self, result: Any) -> Any:
        """What one of the application's functions came to."""

    def iterate(self, items: Any) -> AsyncIterator[Any]: ...
