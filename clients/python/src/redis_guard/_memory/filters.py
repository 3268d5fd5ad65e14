"""Filters, as exact sets."""

import math
from dataclasses import dataclass, field

from .call import Call


@dataclass
class _Generation:
    token: bytes | None
    ids: set[bytes] = field(default_factory=set)
    committed_at: float = 0
    trust: float = math.inf


class Filters:
    def __init__(self) -> None:
        self._live: dict[bytes, _Generation] = {}
        self._builds: dict[bytes, _Generation] = {}

    def lacks(self, name: bytes, id: bytes, now: int) -> bool:
        live = self._live.get(name)
        return live is not None and now - live.committed_at < live.trust and id not in live.ids

    def add(self, name: bytes, id: bytes) -> None:
        for generation in filter(None, (self._live.get(name), self._builds.get(name))):
            generation.ids.add(id)

    def reserve(self, call: Call) -> bytes | None:
        token = call.word(b"TOKEN")
        return (
            token if self._builds.setdefault(call.key, _Generation(token)).token == token else None
        )

    def claim(self, call: Call) -> list[object]:
        if (live := self._live.get(call.key)) and b"FORCE" not in call.options:
            left = live.committed_at + min(live.trust, call.number(b"EVERY")) - call.now
            if left > 0:
                return [b"CURRENT", None, left]
        token = self.reserve(call)
        return [b"BUILD" if token else b"BUSY", token, 1000]

    def load(self, call: Call) -> int:
        if build := self._build_of(call):
            build.ids.update(call.words[2:])
        return 0

    def commit(self, call: Call) -> int:
        if build := self._build_of(call):
            build.committed_at, build.trust = call.now, call.number(b"TRUST", math.inf)
            self._live[call.key] = build
        return self.abort(call)

    def abort(self, call: Call) -> int:
        return int(bool(self._build_of(call) and self._builds.pop(call.key)))

    def _build_of(self, call: Call) -> _Generation | None:
        build = self._builds.get(call.key)
        return build if build and build.token == call.words[1] else None
