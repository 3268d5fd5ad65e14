"""Tells apart the threads or tasks that take turns with one lock object."""

import threading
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
        self._mutex = threading.Lock()

    def add(self, hold: Hold) -> Turn:
        turn = Turn(hold, self._runtime.caller())
        with self._mutex:
            self._all = [*self._all[1 - _MOST :], turn]
        return turn

    def remove(self, turn: Turn | None) -> None:
        with self._mutex:
            self._all = [other for other in self._all if other is not turn]

    def own(self) -> Turn | None:
        caller = self._runtime.caller()
        return next((turn for turn in reversed(self._all) if turn.caller is caller), None)

    def current(self) -> Turn | None:
        """The caller's own, or else the oldest: one who has overrun must not end a later turn."""
        return self.own() or next(iter(self._visible()), None)

    def with_token(self, token: bytes) -> Turn | None:
        turns = (self.current(), *self._all)
        return next((turn for turn in turns if turn and turn.hold.token == token), None)

    def _visible(self) -> list[Turn]:
        thread = threading.current_thread()
        return [turn for turn in self._all if turn.thread is thread or not self._is_thread_local]

    @property
    def token(self) -> bytes | None:
        turn = self.current()
        return turn.hold.token if turn else None

    @token.setter
    def token(self, token: object) -> None:
        self.remove(self.own())
        if token is not None:
            self.add(self._adopt(token))
