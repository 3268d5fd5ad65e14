"""Asks a database replica whether rows exist, while most recent loads have found none."""

from collections import deque
from collections.abc import Callable
from typing import Any

_RECENT = 32
_FEWEST_SEEN = 16


class Probe:
    def __init__(self, call: Callable[[list[Any]], Any]) -> None:
        self.call = call
        self._has_row: deque[bool] = deque(maxlen=_RECENT)
        self.record = self._has_row.append

    @property
    def is_needed(self) -> bool:
        recent = self._has_row.copy()
        return len(recent) >= _FEWEST_SEEN and recent.count(False) * 2 > len(recent)
