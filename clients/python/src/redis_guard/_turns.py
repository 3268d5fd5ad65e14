"""Tells apart the threads or tasks that take turns with one lock object."""

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field

from ._commands.hold import Hold
from ._connection.runtime import Runtime

# Turns that lapse and are never released must not pile up.
_MOST = 64


@dataclass(eq=False)
class Turn:
    hold: Hold
    caller: object
    thread: threading.Thread = field(default_factory=threading.current_thread)
    depth: int = 1


class Turns:
    """It stands in for redis-py's `Lock.local`, whose `token` programs read and set."""

    def __init__(
        self, runtime: Runtime, is_thread_local: bool, adopt: Callable[[object], Hold]
    ) -> None:
        self._runtime, self._is_thread_local, self._adopt = runtime, is_thread_local, adopt
        self._all: list[Turn] = []
        self._contenders: weakref.WeakSet[object] = weakref.WeakSet()
        self._mutex = threading.Lock()

    def enrol(self) -> object:
        """The caller, who is about to acquire."""
        caller = self._runtime.caller()
        if self._is_thread_local and caller is not None:
            self._contenders.add(caller)
        return caller

    def add(self, hold: Hold, caller: object) -> Turn:
        turn = Turn(hold, caller)
        with self._mutex:
            self._all = [*self._all[1 - _MOST :], turn]
        return turn

    def remove(self, turn: Turn | None) -> None:
        with self._mutex:
            self._all = [other for other in self._all if other is not turn]

    def own(self, caller: object) -> Turn | None:
        return next((turn for turn in reversed(self._all) if turn.caller is caller), None)

    def of(self, caller: object) -> Turn | None:
        """One who never acquires may act for another: the oldest, so as never to end a later turn."""
        if (own := self.own(caller)) or caller in self._contenders:
            return own
        thread = threading.current_thread()
        return next(
            (it for it in self._all if it.thread is thread or not self._is_thread_local), None
        )

    def with_token(self, token: bytes, caller: object) -> Turn | None:
        turns = (self.of(caller), *self._all)
        return next((turn for turn in turns if turn and turn.hold.token == token), None)

    @property
    def token(self) -> bytes | None:
        turn = self.of(self._runtime.caller())
        return turn.hold.token if turn else None

    @token.setter
    def token(self, token: object) -> None:
        caller = self._runtime.caller()
        self.remove(self.own(caller))
        if token is not None:
            self.add(self._adopt(token), caller)
