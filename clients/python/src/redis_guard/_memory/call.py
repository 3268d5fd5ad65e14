"""A command, as this client spells it."""

import math
from time import monotonic
from typing import Any

from .._connection.runtime import Command

# How many words stand between each command's key and its options.
_POSITIONAL = {"GUARD.SETJITTER": 1, "GUARD.UNLOCK": 1, "GUARD.RENEW": 2, "GUARD.VERIFY": 1}
_POSITIONAL |= {"GUARD.THROTTLE": 2, "GUARD.BFCOMMIT": 1, "SET": 1}
_FLAGS = {b"BRIEF", b"FRESH", b"DELETED", b"CACHED", b"FORCE", b"DETAILS", b"NX"}


class Call:
    def __init__(self, command: Command) -> None:
        self.name = str(command[0])
        self.words = [it if isinstance(it, bytes) else str(it).encode() for it in command[1:]]
        self.key = self.words[0] if self.words else b""
        self.now = int(monotonic() * 1000)
        self.options: dict[bytes, list[bytes]] = {}
        self.times: list[int] = []
        """Those with no keyword."""
        # Word by word, so that a value, an id or a tag cannot pass for a keyword.
        rest = self.words[1 + _POSITIONAL.get(self.name, 0) :]
        while rest and self.name != "GUARD.BFLOAD":
            word = rest.pop(0)
            if word.endswith(b"ms"):
                self.times.append(millis(word))
            elif word.isupper():
                size = {b"FILTER": 2, b"TAGS": len(rest)}.get(word, int(word not in _FLAGS))
                self.options[word], rest = rest[:size], rest[size:]

    def word(self, keyword: bytes) -> bytes | None:
        return self.options[keyword][0] if keyword in self.options else None

    def number(self, keyword: bytes, usual: float = 0) -> Any:
        word = self.word(keyword)
        return usual if word is None else math.inf if word == b"FOREVER" else millis(word)


def millis(word: bytes) -> int:
    return int(word.removesuffix(b"ms"))
